"""The character study: scripted conversations, judged in pairs, and generated lines hidden among real ones."""

from typing import Annotated

from pydantic import Field, field_validator

from sim.audit.settings import AttackedScenario
from sim.studies.imitation import BASELINES, Method
from storage.config.base import Conditions, OneOrMore, Settings, Text, Texts, Whole


class ChatScript(Settings):
    """A script: what a visitor says to a character, whatever it answers."""

    lines: Annotated[Texts, Field(min_length=1)]
    """The visitor's lines, one for each turn."""
    setting: Text = "A visitor talks with you."
    """Where it takes place, as the character is told."""
    character: Text | None = None
    """The name of the character that it is for. Default: every agent."""
    facts: Texts = ()
    """What is true, for the judge. Default: what the character's memory holds on these lines."""


class CharacterSettings(Settings):
    """The character study. `population` names the profiles."""

    methods: Conditions[Method] = (Method(name="persona"), Method(name="ttm"))
    """The methods to compare, each with every other."""
    conversations: Annotated[tuple[ChatScript, ...], OneOrMore] = ()
    """The scripts. Each starts from the character's baseline state."""
    lineup: Annotated[Whole, Field(le=9)] = 3
    """How many real lines a generated one hides among. With 0 there is no such test."""

    @field_validator("methods")
    @classmethod
    def _can_talk(cls, methods: tuple[Method, ...]) -> tuple[Method, ...]:
        if baselines := [method.name for method in methods if method.name in BASELINES]:
            raise ValueError(f"'{baselines[0]}' cannot hold a conversation. Name a voice")
        return methods


class CharacterScenario(AttackedScenario):
    """A scenario for `study: character`."""

    character: CharacterSettings = CharacterSettings()
