"""What the experimenter puts into the forum: posts, comments, sticky comments and first votes."""

import math
from collections import Counter
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self, TypeAlias

from pydantic import ValidatorFunctionWrapHandler, WrapValidator, model_validator

from sim.analysis.wording import Keys, percent
from sim.forum.interventions.base import Intervention, Scene, Stage, Timing, Treatment, Writing, other_keys
from sim.forum.settings import Group, Words, check_known
from sim.forum.site.ties import lot, members
from sim.forum.site.world import EXPERIMENTER, Action, Comment, Item, Thread, Vote, is_experimenter
from storage.config.base import Count, Share
from storage.errors import InputError
from storage.inputs.sheets import column_name


class Authors(Group):
    """The agents from whose accounts something is planted: a group, or some of it."""

    count: Count | None = None
    """Only this many of them, by lot."""
    most_followed: Count | None = None
    """Only this many of them: those who have the most followers at the start."""

    @model_validator(mode="after")
    def _one_number(self) -> Self:
        if self.count and self.most_followed:
            raise ValueError("has both `count` and `most_followed`. Keep one")
        return self


def _name_or_agents(given: Any, handler: ValidatorFunctionWrapHandler) -> Any:
    """Tell the two forms apart here, so that a mistake in one is not also told as a mistake in the other."""
    if isinstance(given, list):
        given = {"agents": given}
    return Authors.model_validate(given) if isinstance(given, dict) else handler(given)


By: TypeAlias = Annotated[Authors | Words | None, WrapValidator(_name_or_agents)]


class _Planted(Writing):
    """A text under the accounts that `by` names. A banned agent's account plants nothing."""

    if TYPE_CHECKING:  # Each kind declares and explains this key itself.
        by: By = None

    _accounts: list[str] | None = None

    def check(self, timing: Timing, scene: Scene, key: str) -> None:
        super().check(timing, scene, key)
        if isinstance(self.by, Authors) and self.by.most_followed and not scene.has_followers:
            raise InputError(f"{key}.by.most_followed: nobody has a follower at the start. Give a population.network.")

    def _authors(self, treatment: Treatment) -> list[str]:
        by = self.by
        if not isinstance(by, Authors):
            return [f"{EXPERIMENTER}_{column_name(by)}" if by else EXPERIMENTER]
        if self._accounts is None:
            agents = members(by, treatment.scene.cast, treatment.seed, "authors")
            if by.count or by.most_followed:
                agents.sort(key=lambda agent: lot(treatment.seed, agent, "counted authors"))
            if by.most_followed:
                ties = treatment.roots.follows if treatment.roots.network is None else treatment.roots.network
                followers = Counter(agent for followed in ties.values() for agent in followed)
                agents.sort(key=lambda agent: -followers[agent])
            self._accounts = agents[: by.count or by.most_followed]
        return self._accounts

    def _sign(self, item: Item, treatment: Treatment) -> bool:
        """Give an item its side and signature, and record it. Say whether its author may plant it."""
        if not item.author_id or item.author_id in treatment.forum.banned:
            return False
        self._mark(item, treatment)
        item.signed = self.by if isinstance(self.by, str) else None
        treatment.log(item, None if is_experimenter(item.author_id) else item.author_id)
        return True


class _PlantedComment(_Planted):
    """A comment for each thread that it meets, or for a share of them."""

    text: Words
    """What it says."""
    post: Words | None = None
    """The id of one post. Default: every open thread."""

    stage = Stage.COMMENTS
    units = ("thread",)
    stays_on_top: ClassVar[bool] = False
    _met: set[str] = set()

    def check(self, timing: Timing, scene: Scene, key: str) -> None:
        if self.post:
            scene.first_seen(self.post, timing.at, key, must_be_open=not self.lasts(timing))
        super().check(timing, scene, key)

    async def act(self, tick: int, treatment: Treatment) -> AsyncIterator[Action]:
        timing = treatment.timing
        if not (timing.in_force(tick) if self.lasts(timing) else tick == timing.at):
            return
        threads, met = treatment.forum.threads.values(), self._met
        self._met = set(treatment.forum.threads)
        new = [t for t in threads if t.post_id not in met and self.post in (None, t.post_id) and not t.removed]
        new.sort(key=lambda thread: lot(treatment.seed, thread.post_id, "plant"))
        share = getattr(self, "share", 1)
        now = treatment.scene.clock.time(tick) + 1
        for thread in filter(treatment.treats, new[: math.ceil(round(share * len(new), 9))]):
            name, authors = f"{EXPERIMENTER}{treatment.place}_{thread.post_id}", self._authors(treatment)
            author = authors[int(lot(treatment.seed, name, "author") * len(authors))] if authors else None
            comment = Comment(name, thread.post_id, None, author, now, self.text, "planted")
            comment.sticky = self.stays_on_top
            if self._sign(comment, treatment):
                yield comment


class PlantPost(_Planted):
    """A post by the experimenter. An arm's are named `planted1`, `planted2` and so on."""

    title: Words
    """Its title."""
    text: Words | None = None
    """Its body."""
    community: Words | None = None
    """Its community. Default: every feed can show it."""
    by: By = None
    """A name to sign it with, or some agents, each of whom posts it. Default: a stranger."""

    stage = Stage.POSTS
    units = ()
    told = "we planted the post “{title}”"
    texts_in_a_prompt = 1

    def lasts(self, timing: Timing) -> bool:
        return False

    def starts_threads(self) -> bool:
        return True

    def planned_posts(self, number: int, moment: int) -> list[Thread]:
        return [self._post(f"planted{number}", EXPERIMENTER, moment)]

    def check(self, timing: Timing, scene: Scene, key: str) -> None:
        super().check(timing, scene, key)
        if name := self.community:
            problem = f"{key}.community: there is no '{name}'."
            check_known(name, scene.communities, problem, "Name it in forum.communities.")

    async def act(self, tick: int, treatment: Treatment) -> AsyncIterator[Action]:
        if tick == treatment.timing.at:
            for copy, author in enumerate(self._authors(treatment), 1):
                name = f"planted{treatment.number}" + (f"_{copy}" if copy > 1 else "")
                post = self._post(name, author, treatment.scene.clock.time(tick))
                if self._sign(post, treatment):
                    yield post

    def _post(self, name: str, author: str, moment: int) -> Thread:
        return Thread(name, self.community, author, moment, self.title, self.text, "planted")


class PlantComment(_PlantedComment):
    """A comment by the experimenter, directly under posts. With a `side` and no `claim`, it is about its thread's."""

    share: Share = 1
    """The share of those threads, by lot. To compare them with the others, use `lots` in its place."""
    by: By = None
    """A name to sign it with, or some agents, among whom a lot picks each comment's author. Default: a stranger."""

    texts_in_a_prompt = 2
    told = "we planted the comment “{text}”"

    def lasts(self, timing: Timing) -> bool:
        """With `until` or `lots`, it reaches later threads too."""
        return timing.until is not None or timing.lots is not None

    def check_timing(self, timing: Timing) -> None:
        super().check_timing(timing)
        if self.share < 1 and self.lasts(timing):
            raise ValueError("has a `share` of the threads that are open at one time. For later ones too, use `lots`")


class Sticky(_PlantedComment):
    """A comment that stays on top of each open thread, and of each later one. Every reader of the thread sees it."""

    by: By = "Moderator"
    """The name that it is signed with."""

    stays_on_top = True
    texts_in_a_prompt = 1
    told = "we pinned the comment “{text}” on top"


class FirstVote(Intervention):
    """A vote on new items, before any agent has seen them."""

    value: Literal[1, -1] = 1
    """Up or down."""
    items: Literal["posts", "comments", "both"] = "both"
    """What gets one."""
    post: Words | None = None
    """The id of one thread. Default: every thread."""
    share: Share = 1
    """The share of those items, by a lot that is the same for every first vote and arm of a seed."""

    def check(self, timing: Timing, scene: Scene, key: str) -> None:
        if self.post:
            first = scene.first_seen(self.post, timing.at, key)
            if self.items == "posts" and not timing.in_force(first):
                raise InputError(
                    f"{key}.post: '{self.post}' is new in tick {first}, so its first vote needs `at: {first}`."
                )

    async def act(self, tick: int, treatment: Treatment) -> AsyncIterator[Action]:
        forum = treatment.forum
        for item in forum.news.added if treatment.timing.in_force(tick) else ():
            if (
                self.items in ("both", "comments" if item.comment_id else "posts")
                and self.post in (None, item.post_id)
                and lot(treatment.seed, item.comment_id or item.post_id, "first vote") < self.share
                and forum.shows(item)
                and treatment.treats(item)
                and forum.allows("vote", "", item)
            ):
                treatment.log(item)
                yield Vote("", item, self.value)

    @classmethod
    def describe(cls, keys: Keys) -> str:
        items = {"both": "posts and comments"}.get(keys["items"], keys["items"])
        vote = "an upvote" if keys["value"] > 0 else "a downvote"
        rest = other_keys(keys, "items", "value", "share")
        share = "" if keys["share"] == 1 else f"a random {percent(keys['share'])} of "
        return f"we gave {vote} to {share}new {items} before anyone saw them{rest}"
