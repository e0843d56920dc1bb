"""The L layer: who an agent is, and for a character its style and its memory. Nothing in a run changes it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import ConfigDict, Field, model_validator

from agents.models.chat import Adapter
from agents.persona.state import State
from storage.config.base import OneOrMore, Settings, Share

_Words = Annotated[tuple[str, ...], OneOrMore]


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
