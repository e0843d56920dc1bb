"""What the experimenter can do in an arm: the keys of each kind of intervention."""

from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import Field, StringConstraints, ValidatorFunctionWrapHandler, WrapValidator, model_validator

from sim.scenario.claims import Argued
from sim.scenario.forum import Group
from storage.config.base import Count, OneOrMore, Settings, Share, Whole

Text: TypeAlias = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


def the_one(section: Settings, keys: list[str]) -> str:
    """Return which of some keys a section has, if it has exactly one."""
    given = [key for key in keys if getattr(section, key) is not None]
    if len(given) != 1:
        raise ValueError(f"needs exactly one of {', '.join(keys)}; it has {' and '.join(given) or 'none'}")
    return given[0]


class Lots(Settings):
    """Gives an intervention to some units by chance, and keeps the others as their controls in the same forum."""

    by: Literal["thread", "item", "agent"]
    """What a lot is drawn for. An item is a post or a comment. By `agent`, an item has its author's lot."""
    share: Annotated[float, Field(gt=0, lt=1)] = 0.5
    """The chance of being treated."""
    name: Text | None = None
    """Lots of one name fall alike, in all interventions and arms. Default: the value of `by`."""

    @property
    def label(self) -> str:
        """What results call them."""
        return self.name or self.by

    @model_validator(mode="before")
    @classmethod
    def _from_unit(cls, data: Any) -> Any:
        return {"by": data} if isinstance(data, str) else data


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


By: TypeAlias = Annotated[Authors | Text | None, WrapValidator(_name_or_agents)]


class Rule(Settings):
    """The posts and comments that meet every key given."""

    words: Annotated[tuple[Text, ...], OneOrMore] = ()
    """It holds one of these words or phrases, in any case."""
    origin: Annotated[
        tuple[Literal["corpus", "topic", "agent", "noise", "placebo", "planted", "bot"], ...], OneOrMore
    ] = ()
    """Its origin is one of these. This stands for a detector, which `share` makes imperfect."""
    claim: Text | None = None
    """It is about this claim."""
    side: Literal["for", "against"] | None = None
    """It argues for its claim, with a side above 50, or against it, with one below."""
    code: Text | None = None
    """One of `codes` gave it `yes`, as in `insult`, or another label, as in `frame=cost`."""
    code_above: Annotated[float, Field(ge=-1, le=1)] | None = None
    """That code's score is higher than this. For a code of yes or no, this takes the label's place."""
    polarity_below: Annotated[float, Field(ge=-1, le=1)] | None = None
    """Its polarity score is lower than this."""
    score_below: int | None = None
    """Its score is lower than this."""
    reports: Count | None = None
    """At least this many agents have reported it, which needs `mind.policy: model`."""
    share: Share = 1
    """The share of such items that moderators catch, by a lot that all rules have in common.

    So two rules with one share catch the same items. To make them independent, give them `lots` of different names.
    """
    delay: Whole = 0
    """How many ticks they take. With 0, nobody sees a new item first."""

    @model_validator(mode="after")
    def _names_its_code(self) -> Self:
        if self.code_above is not None and not self.code:
            raise ValueError("has `code_above`, so it needs `code`, the name of the code whose score counts")
        return self


class PlantPost(Argued):
    """A post by the experimenter. An arm's are named `planted1`, `planted2` and so on."""

    title: Text
    """Its title."""
    text: Text | None = None
    """Its body."""
    community: Text | None = None
    """Its community. Default: every feed can show it."""
    by: By = None
    """A name to sign it with, or some agents, each of whom posts it. Default: a stranger."""


class PlantComment(Argued):
    """A comment by the experimenter, directly under posts. With a `side` and no `claim`, it is about its thread's."""

    text: Text
    """What it says."""
    post: Text | None = None
    """The id of one post. Default: every open thread."""
    share: Share = 1
    """The share of those threads, by lot. To compare them with the others, use `lots` in its place."""
    by: By = None
    """A name to sign it with, or some agents, among whom a lot picks each comment's author. Default: a stranger."""


class Sticky(Argued):
    """A comment that stays on top of each open thread, and of each later one. Every reader of the thread sees it."""

    text: Text
    """What it says."""
    post: Text | None = None
    """The id of one post. Default: every thread."""
    by: By = "Moderator"
    """The name that it is signed with."""


class FirstVote(Settings):
    """A vote on new items, before any agent has seen them."""

    value: Literal[1, -1] = 1
    """Up or down."""
    items: Literal["posts", "comments", "both"] = "both"
    """What gets one."""
    post: Text | None = None
    """The id of one thread. Default: every thread."""
    share: Share = 1
    """The share of those items, by a lot that is the same for every first vote and arm of a seed."""


class Ban(Settings):
    """Takes away every further turn. What was written stays."""

    group: Group | None = None
    """The agents to ban at once."""
    rule: Rule | None = None
    """Ban the author of whatever meets this rule."""

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        the_one(self, ["group", "rule"])
        return self


class Note(Settings):
    """A moderator's note, which is shown with an item to all who read it."""

    text: Text
    """What it says."""
    rule: Rule | None = None
    """The items that get it. Default: every post."""


class LifeEvent(Settings):
    """Something that happens to agents outside the forum. They appraise it at once, and remember it."""

    text: Text
    """The event, in the second person."""
    group: Group = Group()
    """Whom it happens to."""


class Prebunk(Settings):
    """A warning, outside the forum, of arguments that agents may meet. They remember it as they do a life event."""

    claim: Text
    """The claim that those arguments are about."""
    side: Literal["for", "against"] = "for"
    """The side that they argue for."""
    text: Text
    """The warning, in the second person."""
    group: Group = Group()
    """Who is warned."""


class Bots(Argued):
    """Scripted accounts. They are no agents: they have no beliefs, and nothing changes what they do."""

    kind: Text
    """Their script: `poster`, `astroturf`, `brigade`, `troll`, `fact_checker`, or one from `plugins`."""
    accounts: Annotated[Count, Field(le=10_000)] = 1
    """How many there are."""
    every: Count = 1
    """Each takes a turn once in this many ticks."""
    target: Rule = Rule()
    """The posts and comments that they may answer or vote on. Default: all."""
    texts: Annotated[tuple[Text, ...], OneOrMore] = ()
    """What they write, in turn. Default: the model of the role `attacker` writes each text."""
    brief: Text | None = None
    """How that model is to write, in place of the instruction for their kind."""
    vote: Literal[1, -1] | None = None
    """A brigade's vote on its targets, or the vote of a troll or a fact-checker on what it answers."""
    name: Text | None = None
    """A name that all their texts are signed with. Default: each looks like any other member."""

    @model_validator(mode="after")
    def _one_writer(self) -> Self:
        if self.texts and self.brief:
            raise ValueError("has both `texts` and `brief`. Keep the fixed texts, or the brief for the model")
        return self
