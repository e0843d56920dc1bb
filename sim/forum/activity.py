"""Who takes a turn in a tick."""

import numpy as np
from numpy.typing import NDArray

from agents.draws import digest


class Activity:
    """Draws each tick's agents in proportion to their rates, at a cost in proportion to their number."""

    def __init__(self, rates: NDArray[np.float64], share: float) -> None:
        self._rates, self._cumulative, self._share = rates, np.cumsum(rates), share

    def active(self, seed: int, tick: int) -> list[int]:
        """Return the positions in the cast of the agents that take a turn, in order."""
        rng, size = np.random.default_rng(digest(seed, "forum", tick, "activity")), len(self._rates)
        wanted = int(rng.binomial(size, self._share))
        if wanted > size // 20:
            waits = rng.exponential(size=size) / self._rates
            return sorted(np.argsort(waits, kind="stable")[:wanted].tolist())
        chosen: set[int] = set()
        while len(chosen) < wanted:
            chosen.update(
                np.searchsorted(self._cumulative, rng.random(wanted - len(chosen)) * self._cumulative[-1]).tolist()
            )
        return sorted(chosen)
