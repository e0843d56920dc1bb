"""How many seeds an effect needs, judged from how much a pilot's seeds differ."""

from bisect import bisect_left
from collections.abc import Sequence

import numpy as np
from scipy import special, stats

from sim.analysis.intervals import LEAST_CLUSTERS

MOST_SEEDS = 10_000
_QUANTILES = (np.arange(200) + 0.5) / 200


def seeds_for(pilot: Sequence[float], effect: float, power: float, comparisons: int = 1) -> int | None:
    """Return the fewest seeds whose interval leaves out 0, on the effect's side, with some probability.

    A few seeds often differ less than many will. So the power is averaged over all the standard deviations that
    could have given the pilot's, and not computed at that one alone.
    """
    if not effect:
        return None
    if (spread := float(np.std(pilot, ddof=1))) <= abs(effect) * 1e-6:
        return LEAST_CLUSTERS
    sizes = abs(effect) / spread * np.sqrt(special.chdtri(len(pilot) - 1, _QUANTILES) / (len(pilot) - 1))

    def enough(seeds: int) -> bool:
        bound = special.stdtrit(seeds - 1, 1 - 0.025 / comparisons)
        return bool(stats.nct.sf(bound, seeds - 1, np.minimum(sizes * np.sqrt(seeds), 30 + 3 * bound)).mean() >= power)

    seeds = LEAST_CLUSTERS + bisect_left(range(LEAST_CLUSTERS, MOST_SEEDS + 1), True, key=enough)
    return seeds if seeds <= MOST_SEEDS else None
