"""One arm's interventions, at work on its forum.

The experimenter's book: whom the lots gave a treatment, and what each intervention touched.

Which posts and comments a moderator's or a bot's rule takes.

The posts and comments that the experimenter plants, and the accounts that they appear under.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from agents.instruments.codes import any_of
from agents.persona.cast import Cast
from sim.forum.interventions.keys import (
    Authors,
    FirstVote,
    Intervention,
    PlantComment,
    PlantPost,
    Prebunk,
    Rule,
    Sticky,
)
from sim.forum.settings import Group
from sim.forum.site.ties import Roots, is_agent, lot, members
from sim.forum.site.timeline import Clock
from sim.forum.site.world import Action, Annotate, Banish, Comment, Forum, Item, Remove, Thread, Vote, wording
from storage.inputs.sheets import column_name
from storage.schemas.forum import ASSIGNMENTS, INTERVENTIONS
from storage.tables import Row, Table


class Ledger:
    """One arm's record. Interventions are named by their place in the arm's list."""

    def __init__(self, interventions: Sequence[Intervention], cast: Cast, seed: int) -> None:
        self._interventions = interventions
        self._cast = cast
        self._seed = seed
        self._drawn: dict[tuple[str, ...], bool] = {}
        self._rows: list[tuple[Table, Row]] = []

    def treats(self, place: int, subject: Item | str) -> bool:
        """Say whether an intervention's lots let it touch an item or an agent that qualifies for it.

        A unit enters the experiment the first time that this is asked. Nothing has been done to it by then, so the
        treated and their controls are alike but for chance.
        """
        if (lots := self._interventions[place].lots) is None:
            return True
        if isinstance(subject, str) or lots.by == "agent":
            agent = subject if isinstance(subject, str) else subject.author_id
            if not (agent and is_agent(self._cast, agent)):
                return False
            unit = {"agent_id": agent}
        else:
            comment = subject.comment_id if lots.by == "item" else None
            unit = {"post_id": subject.post_id} | ({"comment_id": comment} if comment else {})
        key = lots.label, *unit.values()
        if key not in self._drawn:
            self._drawn[key] = treated = lot(self._seed, " ".join(key[1:]), f"lots {lots.label}") < lots.share
            self._rows.append((ASSIGNMENTS, {"lots": lots.label, "unit": lots.by, **unit, "treated": treated}))
        return self._drawn[key]

    def log(self, place: int, item: Item | None, agent: str | None = None) -> None:
        """Note that an intervention has touched an item or an agent."""
        row: Row = {"kind": self._interventions[place].kind, "intervention": place, "agent_id": agent}
        touched = {"post_id": item.post_id, "comment_id": item.comment_id} if item else {}
        self._rows.append((INTERVENTIONS, row | touched))

    def take_rows(self) -> list[tuple[Table, Row]]:
        """Return the rows since the last call."""
        rows, self._rows = self._rows, []
        return rows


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


def catches(rule: Rule, item: Item, seed: int) -> bool:
    """Say whether an item meets every key of a rule."""
    return (
        (not rule.origin or item.origin in rule.origin)
        and rule.claim in (None, item.claim)
        and rule.side in (None, item.leaning)
        and (rule.score_below is None or item.score < rule.score_below)
        and (rule.reports is None or item.reports >= rule.reports)
        and (rule.polarity_below is None or (item.polarity is not None and item.polarity < rule.polarity_below))
        and (not rule.code or item.has_code(rule.code, rule.code_above))
        and (not rule.words or bool(any_of(rule.words).search(wording(item))))
        and lot(seed, item.comment_id or item.post_id, "caught") < rule.share
    )


_EVERY_ITEM = Rule()


class Treatment:
    """Acts at the start of each tick. It draws only lots, so one that touches nothing changes nothing."""

    def __init__(self, interventions: Sequence[Intervention], forum: Forum, cast: Cast, seed: int) -> None:
        self.ledger = Ledger(interventions, cast, seed)
        self._interventions = interventions
        self._forum = forum
        self._cast = cast
        self._seed = seed
        self._caught: defaultdict[tuple[int, int], list[Item]] = defaultdict(list)
        displays = [(place, i) for place, i in enumerate(interventions) if i.kind in ("feed", "hide_scores")]
        self._displays = sorted(displays, key=lambda placed: placed[1].at)

    def display(self, tick: int, agent: str) -> tuple[str | None, bool]:
        """Return a visitor's feed, if one is set, and whether it sees scores. The latest to begin holds."""
        feed, hidden = None, False
        for place, step in self._displays:
            if step.in_force(tick) and self.ledger.treats(place, agent):
                feed = step.feed or feed
                hidden = hidden if step.hide_scores is None else step.hide_scores
        return feed, not hidden

    def life_events(self, tick: int) -> dict[str, list[str]]:
        """Return what happens to each agent."""
        events = defaultdict(list)
        for place, intervention in self._beginning(tick):
            if event := intervention.life_event or intervention.prebunk:
                for agent in self._treated(place, event.group, "life event"):
                    events[agent].append(event.text)
                    self.ledger.log(place, None, agent)
        return events

    def warnings(self, tick: int) -> Iterator[tuple[Prebunk, list[str]]]:
        """Yield each prebunk that is given in a tick, with the agents who get it."""
        for place, intervention in self._beginning(tick):
            if prebunk := intervention.prebunk:
                yield prebunk, self._treated(place, prebunk.group, "life event")

    def enforce(self, tick: int, added: Sequence[Item], judged: Sequence[Item]) -> Iterator[Action]:
        """Yield first votes and the moderators' acts. Each must be applied before the next is asked for.

        What moderators caught before `until`, they deal with after it.
        """
        for place, step in enumerate(self._interventions):
            if step.first_vote and step.in_force(tick):
                yield from self._vote_first(place, step.first_vote, added)
            elif step.ban and step.ban.group:
                if tick == step.at:
                    yield from self._ban(place, self._treated(place, step.ban.group, "ban"))
            elif step.remove or step.ban or step.note:
                if step.in_force(tick):
                    self._catch(place, tick, self._forum.items() if tick == step.at else [*added, *judged])
                yield from self._moderate(place, self._caught.pop((place, tick), ()))

    def _beginning(self, tick: int) -> list[tuple[int, Intervention]]:
        return [(place, i) for place, i in enumerate(self._interventions) if i.at == tick]

    def _treated(self, place: int, group: Group, purpose: str) -> list[str]:
        return [agent for agent in members(group, self._cast, self._seed, purpose) if self.ledger.treats(place, agent)]

    def _vote_first(self, place: int, vote: FirstVote, added: Iterable[Item]) -> Iterator[Action]:
        for item in added:
            if (
                vote.items in ("both", "comments" if item.comment_id else "posts")
                and vote.post in (None, item.post_id)
                and lot(self._seed, item.comment_id or item.post_id, "first vote") < vote.share
                and self._forum.shows(item)
                and self.ledger.treats(place, item)
                and self._forum.allows("vote", "", item)
            ):
                self.ledger.log(place, item)
                yield Vote("", item, vote.value)

    def _catch(self, place: int, tick: int, items: Iterable[Item]) -> None:
        given = self._interventions[place].rule
        rule = given or _EVERY_ITEM
        caught = (item for item in items if (given or not item.comment_id) and catches(rule, item, self._seed))
        self._caught[place, tick + rule.delay] += [item for item in caught if self.ledger.treats(place, item)]

    def _moderate(self, place: int, items: Iterable[Item]) -> Iterator[Action]:
        intervention = self._interventions[place]
        for item in items:
            if intervention.ban and item.author_id and not is_experimenter(item.author_id):
                yield from self._ban(place, [item.author_id], item)
            elif intervention.remove and self._forum.shows(item):
                yield Remove(item)
                self.ledger.log(place, item)
            elif intervention.note and self._forum.shows(item) and intervention.note.text not in item.notes:
                yield Annotate(item, intervention.note.text)
                self.ledger.log(place, item)

    def _ban(self, place: int, authors: Iterable[str], because: Item | None = None) -> Iterator[Action]:
        for author in authors:
            if author not in self._forum.banned:
                yield Banish(author)
                self.ledger.log(place, because, author)
