"""Instruments: a text goes in, and a measurement comes out."""

from dataclasses import dataclass

from agents.models.asking import Failure, Question, ask, sampling
from agents.models.caller import Caller
from agents.settings.model import Role

CHARACTERS_A_TOKEN = 3


@dataclass(frozen=True)
class Measurement:
    """A label, and a score from -1 to 1."""

    label: str
    score: float


async def ask_label(
    caller: Caller, role: Role, purpose: str, context: str, question: Question
) -> tuple[float, ...] | Failure:
    """Return the chance of each of a question's options, from a model at temperature 0."""
    found = await ask(caller, role, purpose, context, {"label": question}, **sampling(caller, role, temperature=0))
    return found if isinstance(found, Failure) else found["label"].weights
