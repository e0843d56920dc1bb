"""What the experimenter can do in an arm: the keys of each kind of intervention.

The sections `arms` and `surveys`.
"""

from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import (
    BeforeValidator,
    Field,
    StringConstraints,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from agents.settings.claims import Argued
from sim.forum.settings import Group
from storage.config.base import Count, Label, OneOrMore, Settings, Share, Whole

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


AGREEMENT = ("strongly disagree", "disagree", "neither", "agree", "strongly agree")
_ONE_OFF = ("plant_post", "plant_comment", "life_event", "prebunk")
_UNITS = {
    "plant_post": (),
    **dict.fromkeys(("plant_comment", "sticky"), ("thread",)),
    **dict.fromkeys(("feed", "hide_scores", "ban", "life_event", "prebunk"), ("agent",)),
}
"""What lots can be drawn for, where that is not any unit."""


class Intervention(Settings):
    """One thing that the experimenter does: `at`, perhaps `until` and `lots`, and one other key."""

    at: Whole = 0
    """The tick before which it happens or begins."""
    until: Whole | None = None
    """The last tick of one that lasts. Default: the run's last."""
    lots: Lots | None = None
    """Treat only some threads, items or agents, by chance, and compare them with the rest. `thread` alone will do."""
    plant_post: PlantPost | None = None
    plant_comment: PlantComment | None = None
    first_vote: FirstVote | None = None
    hide_scores: bool | None = None
    """Whether readers no longer see scores. Feeds still rank by them."""
    feed: str | None = None
    """Another ranking, as in `forum.feed`."""
    remove: Rule | None = None
    ban: Ban | None = None
    note: Note | None = None
    life_event: LifeEvent | None = None
    prebunk: Prebunk | None = None
    sticky: Sticky | None = None
    bots: Bots | None = None

    @property
    def kind(self) -> str:
        """The key that says what is done."""
        return the_one(self, [key for key in type(self).model_fields if key not in ("at", "until", "lots")])

    @property
    def rule(self) -> Rule | None:
        """The rule by which moderators or bots act, if there is one."""
        ruled = self.ban or self.note
        return ruled.rule if ruled else self.bots.target if self.bots else self.remove

    @property
    def lasts(self) -> bool:
        """Whether it goes on after `at`. With `until` or `lots`, a planted comment reaches later threads too."""
        if self.plant_comment:
            return self.until is not None or self.lots is not None
        return not (self.kind in _ONE_OFF or (self.ban and self.ban.group))

    def in_force(self, tick: int) -> bool:
        """Say whether one that lasts holds in a tick."""
        return self.at <= tick and (self.until is None or tick <= self.until)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        kind = self.kind
        if self.lots and self.bots and self.bots.kind == "poster":
            raise ValueError("has lots, but a poster aims at no thread or agent. Compare it with an arm that lacks it")
        if self.lots and self.lots.by not in _UNITS.get(kind, (self.lots.by,)):
            mend = f"Write `by: {_UNITS[kind][0]}`" if _UNITS[kind] else "Compare it with an arm that lacks it"
            raise ValueError(f"has lots by {self.lots.by}, which {kind} cannot be given by. {mend}")
        if self.plant_comment and self.plant_comment.share < 1 and self.lasts:
            raise ValueError("has a `share` of the threads that are open at one time. For later ones too, use `lots`")
        if self.until is not None and not self.lasts:
            raise ValueError(f"has `until`, but this {kind} happens once. Leave it out")
        if self.until is not None and self.until < self.at:
            raise ValueError("has an `until` before its `at`")
        return self


class ArmSettings(Settings):
    """One arm. A list, or a single one, stands for its `interventions`; nothing at all for an arm without any."""

    noise: Literal["none", "placebo", "attack"] | None = None
    """What `noise` plants here. Default: nothing in `clean`, placebos in `placebo`, and else the attack."""
    interventions: tuple[Intervention, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _short_forms(cls, data: Any) -> Any:
        if isinstance(data, dict) and data.keys() & Intervention.model_fields.keys():
            data = [data]
        return {"interventions": data or []} if data is None or isinstance(data, list) else data


Arms: TypeAlias = dict[Label, ArmSettings]


class SurveyQuestion(Settings):
    """One question: `likert`, `choice` or `open`."""

    likert: Text | None = None
    """A statement to rate. The answer's value is its place on the scale, from 1."""
    choice: Text | None = None
    """A question with `options`."""
    open: Text | None = None
    """A question to answer in a sentence."""
    options: tuple[Label, ...] = ()
    """The answers to a choice, or a scale from low to high. The default scale is five steps of agreement."""

    @property
    def kind(self) -> str:
        """`likert`, `choice` or `open`."""
        return the_one(self, ["likert", "choice", "open"])

    @property
    def answers(self) -> tuple[str, ...]:
        """What can be answered; nothing for an open question."""
        return self.options or (AGREEMENT if self.likert else ())

    @model_validator(mode="after")
    def _answerable(self) -> Self:
        if self.kind == "open" and self.options:
            raise ValueError("is open, and so has no options. Make it a `choice`")
        if self.kind != "open" and not 2 <= len({answer.lower() for answer in self.answers}) == len(self.answers):
            raise ValueError("needs two or more options, all different")
        return self


def _survey_tick(given: Any) -> Any:
    if given not in ("start", "end") and (type(given) is not int or given < 0):
        raise ValueError(f"should be a tick from 0 up, `start` or `end`, not {given!r}")
    return given


SurveyTick: TypeAlias = Annotated[int | Literal["start", "end"], BeforeValidator(_survey_tick)]


class Survey(Settings):
    """Questions to agents. No agent remembers them, so they leave the run as it would have been."""

    at: Annotated[tuple[SurveyTick, ...], OneOrMore, Field(min_length=1)] = ("end",)
    """The ticks after which it is asked; `start` is before the first, and `end` after the last."""
    group: Group = Group()
    """Who is asked."""
    questions: Annotated[dict[Label, SurveyQuestion], Field(min_length=1)]
    """The questions, by name."""
