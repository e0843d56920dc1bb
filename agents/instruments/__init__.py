"""Instruments: a text goes in, and a measurement comes out."""

from dataclasses import dataclass
from typing import Protocol

from agents.models.asking import Failure
from agents.models.caller import Caller


@dataclass(frozen=True)
class Measurement:
    """A label, and a score from -1 to 1."""

    label: str
    score: float


class Instrument(Protocol):
    """What measures a text."""

    def check(self) -> None:
        """Get what the instrument needs, or raise an `InputError` that says why it cannot be used."""

    async def measure(self, caller: Caller, text: str, about: str | None = None) -> Measurement | Failure:
        """Measure a text. `about` is what it answers, or the claim that it is held against."""
