"""Appraisal: what events do to an agent's state."""

from collections.abc import Awaitable, Callable, Sequence
from typing import TypeAlias

from agents.kit import Kit
from agents.models.asking import Failure
from agents.models.caller import Caller
from agents.models.valence import valence
from agents.persona import Persona
from agents.state import Deltas
from agents.view import Event

Appraiser: TypeAlias = Callable[[Kit, Caller, Persona, Sequence[Event]], Awaitable[Deltas | Failure]]

_ROUTINE = 0.2
_READ_WEIGHT = 0.5
_AFFECT, _MID_TERM = 2.0, 0.5


async def appraise_lexically(kit: Kit, caller: Caller, persona: Persona, events: Sequence[Event]) -> Deltas:
    """Move the state by the events' valence. What is merely read counts half; mild events count nothing."""
    personal = _mean_valence([event for event in events if event.personal])
    read = _mean_valence([event for event in events if not event.personal])
    felt = persona.reactivity * (personal + _READ_WEIGHT * read)
    return Deltas(_AFFECT * felt, _MID_TERM * persona.reactivity * personal, -_MID_TERM * felt)


def _mean_valence(events: Sequence[Event]) -> float:
    scores = [valence(event.text) for event in events]
    return sum(score for score in scores if abs(score) >= _ROUTINE) / max(1, len(scores))


APPRAISERS: dict[str, Appraiser] = {"lexical": appraise_lexically}
