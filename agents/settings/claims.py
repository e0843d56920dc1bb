"""The `claims` section: the statements on which agents hold a position, from 0 (against) to 100 (for)."""

import re
from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from agents.settings.population import Position
from storage.config.base import Assumed, Settings, Share, Text, Texts

_SIDES = {"for": 100, "against": 0, "neutral": 50}
_PASSED_ON = 0.2


def _side(given: Any) -> Any:
    if isinstance(given, bool) or (isinstance(given, str) and given.strip().lower() not in _SIDES):
        raise ValueError(f"should be `for`, `against`, `neutral` or a number from 0 to 100, not {given!r}")
    return _SIDES[given.strip().lower()] if isinstance(given, str) else given


Side: TypeAlias = Annotated[
    Position, BeforeValidator(_side, json_schema_input_type=Position | Literal["for", "against", "neutral"])
]
"""The position that an item argues for. The three words are read as 100, 0 and 50."""


class Start(Settings):
    """Where agents stand when a run begins. A card's own `beliefs` come first.

    `unaware` stands for `{aware: 0}`, `history` for `{history: true}`, and a number for that `mean` with no spread.
    """

    mean: Position = 50
    """The mean of the positions that are drawn. For an agent that has none, it is how plausible the claim seems."""
    sd: Annotated[float, Field(ge=0, le=50)] = 28
    """Their standard deviation. Above 29 around a mean of 50, they gather in two camps."""
    aware: Share = 1
    """The share of agents who have met the claim, by lot. The others have no position."""
    column: Text | None = None
    """The column of the population's table that holds each agent's position. An empty cell means that it has none."""
    scale: tuple[float, float] = (0, 100)
    """The column's values for fully against and fully for, such as `[1, 7]`, or `[7, 1]` where 1 agrees."""
    history: bool = False
    """Whether the model reads each position from the author's own comments on the subject, before the first tick."""

    @model_validator(mode="before")
    @classmethod
    def _short_forms(cls, data: Any) -> Any:
        if isinstance(data, str):
            if data not in ("unaware", "history"):
                raise ValueError(f"should be `unaware`, `history`, a number, or keys such as `mean`, not {data!r}")
            return {"history": True} if data == "history" else {"aware": 0}
        return {"mean": data, "sd": 0} if isinstance(data, int | float) else data

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        widest = (self.mean * (100 - self.mean)) ** 0.5
        if self.column and self.history:
            raise ValueError("has both `column` and `history`. Keep one")
        if self.scale[0] == self.scale[1]:
            raise ValueError("has a `scale` whose ends are the same. Give the values for against and for, as in [1, 7]")
        if "sd" in self.model_fields_set and self.sd > widest:
            raise ValueError(
                f"has an `sd` of {self.sd:g}, which no positions with that mean have. Give {widest // 1:g} or less"
            )
        return self


class Claim(Settings):
    """A statement that one can be for or against. The statement alone may stand for it."""

    statement: Text
    """The claim as a whole sentence, such as "Homework should be banned."."""
    start: Start = Start()
    words: Texts = ()
    """A real post or comment may be about this claim if it, or its thread's post, holds one of these words or phrases.
    Under `start: history`, an author whose comments hold none of them has no position."""
    pass_on: Annotated[Share | None, Assumed(0.05, 0.5)] = None
    """The share of a believer's comments and posts on other matters in which it brings this claim up.
    Default: 0.2 where `start.aware` is below 1, as for a rumour, and else 0."""

    @property
    def pass_on_share(self) -> float:
        """`pass_on`, or its default. Only believers pass a claim on, which would tilt a debate that all know of."""
        return _PASSED_ON * (self.start.aware < 1) if self.pass_on is None else self.pass_on

    @model_validator(mode="before")
    @classmethod
    def _from_statement(cls, data: Any) -> Any:
        return {"statement": data} if isinstance(data, str) else data


class Argued(Settings):
    """The keys by which something that the scenario writes is about a claim."""

    claim: Text | None = None
    """The claim that it is about, by its name in `claims`."""
    side: Side | None = None
    """What it argues for: `for`, `against`, `neutral`, or a position from 0 to 100. Default: as its text reads."""
    read: bool = True
    """With `false`, its text is not read for its stance, and `claim` and `side` count as they are declared."""


def _name(name: str) -> str:
    if not re.fullmatch(r"(?!sd_)[\w-]+", name):
        raise ValueError("is part of metrics' names. Use letters, digits, `_` and `-`, and do not begin with `sd_`")
    return name


ClaimName: TypeAlias = Annotated[Text, AfterValidator(_name)]
Claims: TypeAlias = dict[ClaimName, Claim]
