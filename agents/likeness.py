"""How much a text sounds like its author's own history, with no model call."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from agents.persona import Persona

_BINS = 2**14
_PRIOR = 3000.0  # An author's counts are smoothed with this many trigrams of everyone's.
_LEAST_HISTORY = 3


class Likeness:
    """Compares letter trigrams: a text's likelihood under its author's history against under everyone's.

    The raw ratio is calibrated on the author's own comments, each scored without itself. Their median
    gets 0.9, and the score falls by 0.2 for each standard deviation below it.
    """

    def __init__(self, personas: Sequence[Persona]) -> None:
        self._histories = {p.agent_id: [example.text for example in p.history] for p in personas}
        counts = np.ones(_BINS)
        for texts in self._histories.values():
            np.add.at(counts, _trigrams(" ".join(texts)), 1)
        self._common = counts / counts.sum()
        self._profile = lru_cache(maxsize=1024)(self._build_profile)

    def score(self, persona: Persona, text: str) -> float | None:
        """Return a score from 0 to 1, or None when there is too little history or no one to compare with."""
        if len(persona.history) < _LEAST_HISTORY or len(self._histories) < 2:
            return None
        counts, median, spread = self._profile(persona.source_agent_id)
        grams = _trigrams(text)
        ratio = self._ratio(grams, counts[grams], int(counts.sum()))
        return float(np.clip(0.9 + 0.2 * (ratio - median) / spread, 0, 1))

    def _build_profile(self, agent_id: str) -> tuple[NDArray[np.int32], float, float]:
        each = [_trigrams(text) for text in self._histories[agent_id]]
        counts = np.bincount(np.concatenate(each), minlength=_BINS).astype(np.int32)
        total = int(counts.sum())
        own = [self._ratio(g, counts[g] - np.bincount(g)[g], total - len(g)) for g in each]
        return counts, float(np.median(own)), max(float(np.std(own)), 0.05)

    def _ratio(self, grams: NDArray[np.int64], seen: NDArray[np.integer], total: int) -> float:
        return float(np.log((seen / self._common[grams] + _PRIOR) / (total + _PRIOR)).mean())


def _trigrams(text: str) -> NDArray[np.int64]:
    codes = np.frombuffer(f"  {text} ".encode("utf-32-le"), np.uint32).astype(np.int64)
    return (codes[:-2] * 961_748_941 + codes[1:-1] * 65_599 + codes[2:] * 31) % _BINS
