"""The M and S layers: the part of a persona that events move."""

import math
from dataclasses import dataclass

LOW, HIGH = 0.0, 10.0

_AFFECT_WORDS = ("furious and miserable", "annoyed and unhappy", "calm", "cheerful", "happy and excited")


def clip(value: float, low: float, high: float) -> float:
    """Return the nearest value within a range."""
    return max(low, min(high, value))


@dataclass(frozen=True)
class Deltas:
    """What an appraisal makes of an event."""

    affect: float = 0.0
    meaning: float = 0.0
    strain: float = 0.0


@dataclass(frozen=True)
class State:
    """Affect (S), and meaning and strain (M), each from 0 to 10. Higher strain means more strained."""

    affect: float = 5.0
    meaning: float = 5.0
    strain: float = 5.0

    def moved(self, deltas: Deltas, limit: float) -> "State":
        """Add the deltas, each within ±`limit`, and stay in range."""
        return State(
            _step(self.affect, deltas.affect, limit),
            _step(self.meaning, deltas.meaning, limit),
            _step(self.strain, deltas.strain, limit),
        )

    def relaxed(self, baseline: "State", *, affect_kept: float, mid_term_kept: float) -> "State":
        """Keep only a share of each distance from the baseline."""
        return State(
            baseline.affect + (self.affect - baseline.affect) * affect_kept,
            baseline.meaning + (self.meaning - baseline.meaning) * mid_term_kept,
            baseline.strain + (self.strain - baseline.strain) * mid_term_kept,
        )

    def proximity(self, other: "State") -> float:
        """Return 1 for equal states, down to 0 for opposite corners."""
        distance = math.hypot(self.affect - other.affect, self.meaning - other.meaning, self.strain - other.strain)
        return 1 - distance / (HIGH * math.sqrt(3))

    def in_words(self) -> str:
        """Complete "Sound ...". Small models follow words, and ignore numbers."""
        words = [_AFFECT_WORDS[sum(self.affect >= edge for edge in (2.5, 4.25, 5.75, 7.5))]]
        if abs(self.strain - 5) >= 1:
            words.append("under strain" if self.strain > 5 else "at ease")
        if abs(self.meaning - 5) >= 1:
            words.append("full of purpose" if self.meaning > 5 else "unsure what the point is")
        return ", ".join(words)


def _step(value: float, delta: float, limit: float) -> float:
    return clip(value + clip(delta, -limit, limit), LOW, HIGH)
