"""Who an agent is (the L layer), which nothing in a run changes, and the state that events move (M and S)."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import ConfigDict, Field, model_validator

from agents.models import Adapter
from storage.config.base import OneOrMore, Settings, Share

LOW, HIGH = 0.0, 10.0

_AFFECT_WORDS = ("furious and miserable", "annoyed and unhappy", "calm", "cheerful", "happy and excited")

_Words = Annotated[tuple[str, ...], OneOrMore]


def clip(value: float, low: float, high: float) -> float:
    """Return the nearest value within a range."""
    return max(low, min(high, value))


@dataclass(frozen=True)
class Deltas:
    """What an appraisal makes of an event."""

    affect: float = 0.0
    meaning: float = 0.0
    strain: float = 0.0


@dataclass(frozen=True)
class State:
    """Affect (S), and meaning and strain (M), each from 0 to 10. Higher strain means more strained."""

    affect: float = 5.0
    meaning: float = 5.0
    strain: float = 5.0

    def moved(self, deltas: Deltas, limit: float) -> "State":
        """Add the deltas, each within ±`limit`, and stay in range."""
        return State(
            _step(self.affect, deltas.affect, limit),
            _step(self.meaning, deltas.meaning, limit),
            _step(self.strain, deltas.strain, limit),
        )

    def relaxed(self, baseline: "State", *, affect_kept: float, mid_term_kept: float) -> "State":
        """Keep only a share of each distance from the baseline."""
        return State(
            baseline.affect + (self.affect - baseline.affect) * affect_kept,
            baseline.meaning + (self.meaning - baseline.meaning) * mid_term_kept,
            baseline.strain + (self.strain - baseline.strain) * mid_term_kept,
        )

    def proximity(self, other: "State") -> float:
        """Return 1 for equal states, down to 0 for opposite corners."""
        distance = math.hypot(self.affect - other.affect, self.meaning - other.meaning, self.strain - other.strain)
        return 1 - distance / (HIGH * math.sqrt(3))

    def in_words(self) -> str:
        """Complete "Sound ...". Small models follow words, and ignore numbers."""
        words = [_AFFECT_WORDS[sum(self.affect >= edge for edge in (2.5, 4.25, 5.75, 7.5))]]
        if abs(self.strain - 5) >= 1:
            words.append("under strain" if self.strain > 5 else "at ease")
        if abs(self.meaning - 5) >= 1:
            words.append("full of purpose" if self.meaning > 5 else "unsure what the point is")
        return ", ".join(words)


def _step(value: float, delta: float, limit: float) -> float:
    return clip(value + clip(delta, -limit, limit), LOW, HIGH)


class _Section(Settings):
    model_config = ConfigDict(coerce_numbers_to_str=True)


class Passage(_Section):
    """A piece of the source. The text alone may stand for it."""

    text: Annotated[str, Field(min_length=1)]
    at: Share = 0
    """Where it ends in the source, from 0 to 1. `mind.ttm.until` cuts off by this."""

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, data: Any) -> Any:
        return {"text": data} if isinstance(data, str) else data


class Utterance(Passage):
    """Something that the character really said."""

    answers: str | None = None
    """What was said just before it."""


class Relation(Passage):
    """A fact that links entities of the graph."""

    between: _Words = ()
    """The entities that it links, besides those that its text names."""


class Style(_Section):
    """How a character speaks. The card's `habits` hold its preferences."""

    words: dict[str, _Words] = {}
    """Its common words, by part of speech."""
    utterances: tuple[Utterance, ...] = ()


class Lore(_Section):
    """What a character knows, as a graph. A sentence of a passage links the entities that it names."""

    entities: dict[str, _Words] = {}
    """People, places and things, each with its other names."""
    relations: tuple[Relation, ...] = ()
    passages: tuple[Passage, ...] = ()


@dataclass(frozen=True)
class Example:
    """A comment that the persona really wrote, and what it answered."""

    id: str
    title: str
    parent: str | None
    """The comment that it answered; None for one directly under the post."""
    text: str


@dataclass(frozen=True)
class Persona:
    """An agent's identity. Traits and habits are whole sentences in the second person."""

    agent_id: str
    source: str
    source_author_id: str | None = None
    reuses: str | None = None
    name: str | None = None
    innate: tuple[str, ...] = ()
    learned: tuple[str, ...] = ()
    circumstances: tuple[str, ...] = ()
    habits: tuple[str, ...] = ()
    traits: tuple[str, ...] = ()
    """Labels to group results by, each as `name=level`. They reach no prompt."""
    history: tuple[Example, ...] = ()
    activity: float = 1.0
    talk: float | None = None
    """How much it writes beside the others, where a table says so."""
    reactivity: float = 1.0
    baseline: State = State()
    style: Style | None = None
    lore: Lore | None = None
    """With `style`, what a profile adds to a card. Without them, the voice `ttm` draws on the history."""
    adapter: Adapter | None = None
    """The LoRA adapter that writes its drafts, under `mind.adapters`."""
    beliefs: Mapping[str, float] = field(default_factory=dict, hash=False)
    """Its starting position on some claims, from 0 to 100, by the claim's name."""
    cells: Mapping[str, str | None] = field(default_factory=dict, hash=False)
    """The numbers in its table's row that claims start from, by the column as a claim names it. None if empty."""
    source_id: str | None = None
    """What its table or card file calls it."""
    weight: float | None = None
    """How much it counts in results, where its survey has weights. Their mean is 1."""

    @property
    def source_agent_id(self) -> str:
        """The first agent with this history. Agents that share one are not independent."""
        return self.reuses or self.agent_id

    @property
    def attributes(self) -> tuple[str, ...]:
        """All sentences of the L layer."""
        return self.innate + self.learned + self.circumstances
