"""What the site and its moderators can do: hide scores, change the feed, remove items, ban authors and add notes."""

from collections.abc import AsyncIterator
from typing import Self

from pydantic import model_validator

from agents.settings.claims import Claims, Side
from sim.analysis.wording import Keys, quoted
from sim.forum.interventions.base import Intervention, Rule, Stage, Timing, Treatment, other_keys, which_items, who
from sim.forum.settings import Group, Words, the_one
from sim.forum.site.feeds import Display
from sim.forum.site.world import Action, Annotate, Banish, Item, TakeDown, is_experimenter

_EVERY_ITEM = Rule()
_RANKINGS = {
    "hot": "score and recency",
    "new": "recency",
    "top": "score",
    "best": "the share of upvotes",
    "controversial": "the number and balance of votes",
    "interest": "the words that a post shares with its reader",
    "follows": "whom the reader follows",
    "network": "whom the reader follows, without other agents' threads",
    "engagement": "all reactions and recency",
    "agreeing": "score, recency and agreement with the reader",
    "opposing": "score, recency and disagreement with the reader",
    "bridging": "upvotes from both sides and recency",
}


class HideScores(Intervention):
    """Whether readers no longer see scores. Feeds still rank by them."""

    value: bool

    stage = Stage.DISPLAY
    units = ("agent",)

    def display(self, usual: Display) -> Display:
        return usual._replace(scores_shown=not self.value)

    @classmethod
    def describe(cls, keys: bool) -> str:
        return f"scores were {'hidden' if keys else 'shown'}"


class Feed(Intervention):
    """Another ranking, as in `forum.feed`."""

    value: str

    stage = Stage.DISPLAY
    units = ("agent",)

    def display(self, usual: Display) -> Display:
        return usual._replace(feed=self.value)

    @classmethod
    def describe(cls, keys: str) -> str:
        return f"the feed was ranked {ranking(keys)}"


def ranking(feed: str) -> str:
    """Say how a feed ranks."""
    return f"by {_RANKINGS[feed]} ({quoted(feed)})" if feed in _RANKINGS else f"by the rule {quoted(feed)}"


class _Moderation(Intervention):
    """Deals with the items that its rule catches, or without a rule with every post."""

    _caught: dict[int, list[Item]] = {}

    def _due(self, tick: int, treatment: Treatment) -> list[Item]:
        """Return the items whose delay is over. What moderators caught before `until`, they deal with after it."""
        if treatment.timing.in_force(tick):
            forum, given = treatment.forum, self.selection()
            rule = given or _EVERY_ITEM
            items = forum.items() if tick == treatment.timing.at else [*forum.news.added, *forum.news.judged]
            caught = (item for item in items if (given or not item.comment_id) and rule.catches(item, treatment.seed))
            self._caught[tick + rule.delay] = list(filter(treatment.treats, caught))
        return self._caught.pop(tick, [])


class Remove(_Moderation, Rule):
    """Takes down the posts and comments that meet every key given."""

    async def act(self, tick: int, treatment: Treatment) -> AsyncIterator[Action]:
        for item in filter(treatment.forum.shows, self._due(tick, treatment)):
            treatment.log(item)
            yield TakeDown(item)

    @classmethod
    def describe(cls, keys: Keys) -> str:
        return f"moderators removed {which_items(keys)}"


class Ban(_Moderation):
    """Takes away every further turn. What was written stays."""

    group: Group | None = None
    """The agents to ban at once."""
    rule: Rule | None = None
    """Ban the author of whatever meets this rule."""

    units = ("agent",)

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        the_one(self, ["group", "rule"])
        return self

    def lasts(self, timing: Timing) -> bool:
        return self.group is None

    async def act(self, tick: int, treatment: Treatment) -> AsyncIterator[Action]:
        due: list[tuple[str | None, Item | None]] = []
        if not self.group:
            due = [(item.author_id, item) for item in self._due(tick, treatment)]
        elif tick == treatment.timing.at:
            due = [(agent, None) for agent in treatment.treated(self.group, "ban")]
        for author, cause in due:
            if author and not is_experimenter(author) and author not in treatment.forum.banned:
                treatment.log(cause, author)
                yield Banish(author)

    @classmethod
    def describe(cls, keys: Keys) -> str:
        banned = f"the authors of {which_items(keys['rule'])}" if keys["rule"] else who(keys["group"])
        return f"we banned {banned}" + other_keys(keys, "rule", "group")


class Note(_Moderation):
    """A moderator's note, which is shown with an item to all who read it."""

    text: Words
    """What it says."""
    rule: Rule | None = None
    """The items that get it. Default: every post."""
    by: Words = "Moderator"
    """Who signs it."""
    side: Side | None = None
    """Its side on the item's claim. Default: as its text reads; where nothing reads it, it disputes the item."""
    read: bool = True
    """With `false`, its text is not read for its stance."""

    texts_in_a_prompt = 2

    def needs_text(self, claims: Claims) -> bool:
        return not claims or super().needs_text(claims)

    def moves_beliefs(self) -> bool:
        return True

    async def act(self, tick: int, treatment: Treatment) -> AsyncIterator[Action]:
        for item in self._due(tick, treatment):
            note = Annotate(item, self.text, self.by, self.side, self.read)
            if treatment.forum.shows(item) and note.shown not in item.notes:
                treatment.log(item)
                yield note

    @classmethod
    def describe(cls, keys: Keys) -> str:
        items = which_items(keys["rule"]) if keys["rule"] else "every post"
        return f"we put a note on {items}" + other_keys(keys, "rule")
