"""Voices: the ways in which a draft can be written."""

from collections.abc import Awaitable, Callable
from typing import TypeAlias

from agents.mind.drafts import Draft
from agents.mind.memory import Memory
from agents.models.asking import Failure
from agents.models.caller import Caller
from agents.persona import Persona
from agents.services import Services
from agents.view import View
from agents.voices import prompted, ttm

Voice: TypeAlias = Callable[[Services, Caller, Persona, Memory, View], Awaitable[str | Draft | Failure]]

VOICES: dict[str, Voice] = {
    "zero_shot": prompted.zero_shot,
    "persona": prompted.from_persona,
    "few_shot": prompted.few_shot,
    "rag": prompted.rag,
    "ttm": ttm.speak,
}
