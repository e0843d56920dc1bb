"""The posts and comments that the experimenter plants, and the accounts that they appear under."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from agents.persona.cast import Cast
from sim.forum.platform.actions import Action
from sim.forum.platform.groups import lot, members
from sim.forum.platform.ledger import Ledger
from sim.forum.platform.ties import Roots
from sim.forum.platform.timeline import Clock
from sim.forum.platform.world import Comment, Forum, Item, Thread
from sim.scenario.experiment import Intervention
from sim.scenario.treatments import Authors, PlantComment, PlantPost, Sticky
from storage.inputs.headers import column_name

EXPERIMENTER = "xplanted"


def is_experimenter(author: str) -> bool:
    """Tell the experimenter's accounts. They stand for any number of strangers, so no ban can stop them."""
    return author.partition("_")[0] == EXPERIMENTER


def planted_posts(interventions: Sequence[Intervention], clock: Clock) -> dict[int, Thread]:
    """Return the posts that an arm plants, by their intervention's place, as yet without their authors."""
    planned = [(place, i.at, i.plant_post) for place, i in enumerate(interventions) if i.plant_post]
    return {place: _post(f"planted{n}", plan, clock.time(at)) for n, (place, at, plan) in enumerate(planned, 1)}


class Planter:
    """Plants at the start of a tick. A banned agent's account plants nothing."""

    def __init__(
        self, interventions: Sequence[Intervention], clock: Clock, cast: Cast, roots: Roots, seed: int, ledger: Ledger
    ) -> None:
        self._interventions = interventions
        self._clock = clock
        self._cast = cast
        self._roots = roots
        self._seed = seed
        self._ledger = ledger
        self._posts = planted_posts(interventions, clock)
        self._met: defaultdict[int, set[str]] = defaultdict(set)
        self._accounts: dict[int, list[str]] = {}

    async def act(self, tick: int, forum: Forum) -> list[Action]:
        """Return the posts and comments to plant."""
        posts = [(place, post) for place, post in self._posts_at(tick) if post.author_id not in forum.banned]
        planted: list[tuple[int, Item]] = [*posts]
        for place, step in enumerate(self._interventions):
            if (plan := step.plant_comment or step.sticky) and (step.in_force(tick) if step.lasts else step.at == tick):
                threads = self._threads_for(place, plan, [*forum.threads.values(), *(post for _, post in posts)])
                comments = (self._comment(place, plan, thread, tick) for thread in threads)
                planted += [(place, c) for c in comments if c.author_id and c.author_id not in forum.banned]
        for place, item in planted:
            self._ledger.log(place, item, None if is_experimenter(item.author_id or "") else item.author_id)
        return [item for _, item in planted]

    def _posts_at(self, tick: int) -> Iterator[tuple[int, Thread]]:
        for place, first in self._posts.items():
            if self._interventions[place].at == tick and (plan := self._interventions[place].plant_post):
                for number, author in enumerate(self._authors(place, plan.by), 1):
                    post = _post(first.post_id + (f"_{number}" if number > 1 else ""), plan, first.created_at)
                    yield place, replace(post, author_id=author, signed=_signature(plan.by))

    def _threads_for(self, place: int, plan: PlantComment | Sticky, threads: Sequence[Thread]) -> list[Thread]:
        """Return the threads that get the comment, among those that it meets for the first time."""
        met, self._met[place] = self._met[place], {thread.post_id for thread in threads}
        new = [t for t in threads if t.post_id not in met and plan.post in (None, t.post_id) and not t.removed]
        new.sort(key=lambda thread: lot(self._seed, thread.post_id, "plant"))
        share = plan.share if isinstance(plan, PlantComment) else 1
        return [t for t in new[: math.ceil(round(share * len(new), 9))] if self._ledger.treats(place, t)]

    def _comment(self, place: int, plan: PlantComment | Sticky, thread: Thread, tick: int) -> Comment:
        authors, name = self._authors(place, plan.by), f"{EXPERIMENTER}{place}_{thread.post_id}"
        author = authors[int(lot(self._seed, name, "author") * len(authors))] if authors else None
        comment = Comment(name, thread.post_id, None, author, self._clock.time(tick) + 1, plan.text, "planted")
        comment.claim, comment.side = plan.claim, plan.side
        comment.signed, comment.sticky = _signature(plan.by), isinstance(plan, Sticky)
        return comment

    def _authors(self, place: int, by: Authors | str | None) -> list[str]:
        if not isinstance(by, Authors):
            return [f"{EXPERIMENTER}_{column_name(by)}" if by else EXPERIMENTER]
        if place not in self._accounts:
            agents = members(by, self._cast, self._seed, "authors")
            if by.count or by.most_followed:
                agents.sort(key=lambda agent: lot(self._seed, agent, "counted authors"))
            if by.most_followed:
                agents.sort(key=lambda agent: -self._followers[agent])
            self._accounts[place] = agents[: by.count or by.most_followed]
        return self._accounts[place]

    @cached_property
    def _followers(self) -> Counter[str]:
        ties = self._roots.follows if self._roots.network is None else self._roots.network
        return Counter(agent for followed in ties.values() for agent in followed)


def _post(name: str, plan: PlantPost, now: int) -> Thread:
    said = plan.title, plan.text, "planted"
    return Thread(name, plan.community, EXPERIMENTER, now, *said, claim=plan.claim, side=plan.side)


def _signature(by: Authors | str | None) -> str | None:
    return by if isinstance(by, str) else None
