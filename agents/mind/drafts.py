"""What a critic finds in a draft, and the arithmetic that makes scores of that."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from agents.persona.state import HIGH
from agents.settings.mind import ScoringSettings

Finding: TypeAlias = Literal["entailed", "unevidenced", "neutral", "contradicted"]

_DECIMALS = 9  # A score that equals a threshold on paper must not miss it by a float's last bit.


@dataclass(frozen=True)
class Verdict:
    """How a text stands to one attribute of the L layer."""

    attribute: str
    verdict: Finding
    quote: str | None = None
    """Only ever words that are in the text."""


def l_score(verdicts: Sequence[Verdict], scoring: ScoringSettings) -> float | None:
    """Weigh the worst attribute's score against the mean of all."""
    scores: list[float] = [getattr(scoring, verdict.verdict) for verdict in verdicts]
    if not scores:
        return None
    return round(scoring.worst_weight * min(scores) + (1 - scoring.worst_weight) * sum(scores) / len(scores), _DECIMALS)


def pcc(long_term: float | None, mid_term: float | None, short_term: float, affect_weight: float) -> float:
    """Return the lesser of L and the mean of M and S, over the scores that were measured."""
    adaptive = short_term
    if mid_term is not None:
        adaptive = round(affect_weight * short_term + (1 - affect_weight) * mid_term, _DECIMALS)
    return adaptive if long_term is None else min(long_term, adaptive)


@dataclass(frozen=True)
class Critique:
    """Scores from 0 to 1. One that was not measured is None."""

    l_score: float | None
    m_score: float | None
    s_score: float
    pcc: float
    evidence: tuple[str, ...] = ()
    verdicts: tuple[Verdict, ...] = ()


def diagnosis(critique: Critique, passing: float) -> str:
    """Say what keeps a text below the passing score, in words that can be put to its writer."""
    faults = []
    if critique.l_score is not None and critique.l_score < passing:
        against = [v.attribute for v in critique.verdicts if v.verdict == "contradicted"]
        unseen = [v.attribute for v in critique.verdicts if v.verdict in ("neutral", "unevidenced")]
        if against:
            faults.append(f"It goes against this: {' '.join(against)}")
        if unseen:
            faults.append(f"It does not show this: {' '.join(unseen)}")
        if not critique.verdicts:
            faults.append("It is not worded as you word things.")
    if critique.s_score < passing:
        faults.append("Its mood is not yours.")
    if critique.m_score is not None and critique.m_score < passing:
        faults.append("It misses your sense of purpose, or the strain that you are under.")
    return " ".join(faults)


def alignment(heard: float, felt: float) -> float:
    """Return 1 where a text conveys the very level that the agent is at, and 0 for the scale's two ends."""
    return round(1 - abs(heard - felt) / HIGH, _DECIMALS)
