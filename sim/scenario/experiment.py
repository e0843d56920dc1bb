"""The sections `arms` and `surveys`."""

from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import BeforeValidator, Field, model_validator

from sim.scenario.forum import Group
from sim.scenario.treatments import (
    Ban,
    Bots,
    FirstVote,
    LifeEvent,
    Lots,
    Note,
    PlantComment,
    PlantPost,
    Prebunk,
    Rule,
    Sticky,
    Text,
    the_one,
)
from storage.config.base import OneOrMore, Settings, Whole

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


def _label(given: Any) -> Any:
    if isinstance(given, bool):
        raise ValueError('is read by YAML as true or false. Put it in quotes, as in "yes"')
    return str(given) if isinstance(given, int | float) else given


Label: TypeAlias = Annotated[Text, BeforeValidator(_label)]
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
