"""Instruments that label a text as positive, neutral or negative."""

from dataclasses import dataclass

from agents.models.asking import Failure
from agents.models.caller import Caller
from agents.models.valence import valence
from agents.settings.instruments import PolaritySettings

POSITIVE, NEUTRAL, NEGATIVE = "positive", "neutral", "negative"


@dataclass(frozen=True)
class Reading:
    """A label, and a score from -1 to 1."""

    label: str
    score: float


class Vader:
    """VADER, with the thresholds that its authors give."""

    name = "vader"

    async def read(self, caller: Caller, text: str) -> Reading | Failure:
        """Label a text."""
        score = valence(text)
        return Reading(POSITIVE if score >= 0.05 else NEGATIVE if score <= -0.05 else NEUTRAL, score)


def open_instrument(settings: PolaritySettings) -> Vader:
    """Return the instrument that the settings name."""
    return {"vader": Vader}[settings.instrument]()
