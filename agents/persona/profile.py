"""The two sections that make a persona card a character's profile: its style and its memory."""

from typing import Annotated, Any

from pydantic import ConfigDict, Field, model_validator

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
