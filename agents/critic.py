"""The critic: how well a text fits who the agent is (L) and how it feels (M and S)."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeAlias

from agents.kit import Kit
from agents.models.asking import Failure
from agents.models.caller import Caller
from agents.models.valence import valence
from agents.persona import Persona
from agents.state import State
from agents.view import View


@dataclass(frozen=True)
class Critique:
    """Scores from 0 to 1. One that was not measured is None."""

    l_score: float | None
    m_score: float | None
    s_score: float | None
    evidence: tuple[str, ...] = ()

    @property
    def pcc(self) -> float | None:
        """min(L, mean of S and M), over the scores that were measured."""
        layers = [score for score in (self.s_score, self.m_score) if score is not None]
        bounds = [] if self.l_score is None else [self.l_score]
        return min(bounds + ([sum(layers) / len(layers)] if layers else []), default=None)


Critic: TypeAlias = Callable[[Kit, Caller, Persona, State, View, str], Awaitable[Critique | Failure]]


async def criticise_lexically(
    kit: Kit, caller: Caller, persona: Persona, state: State, view: View, text: str
) -> Critique:
    """Score L by likeness to the persona's history, and S by the text's valence. M cannot be measured so."""
    heard, expected = valence(text), (state.affect - 5) / 5
    evidence = (f"valence {heard:+.2f}, where the affect calls for {expected:+.2f}",)
    return Critique(kit.likeness.score(persona, text), None, 1 - abs(heard - expected) / 2, evidence)


CRITICS: dict[str, Critic] = {"lexical": criticise_lexically}
