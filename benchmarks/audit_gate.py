"""How often the audit's intervals cover a known truth, and how often its gate passes. No model is called.

python -m benchmarks.audit_gate
"""

from collections import Counter

import numpy as np

from sim.audit.results import recommended
from tests.audit.simulated import verdict
from tests.metrics.test_intervals import DESIGNS, sample, susceptibility

LIMIT, SAMPLES, AUDITS = 0.1, 1000, 50


def main() -> None:
    """Print the coverage of each design, and the verdicts at the recommended size."""
    rng = np.random.default_rng(7)
    for design in DESIGNS:
        found = [susceptibility(sample(rng, **design)) for _ in range(SAMPLES)]
        print(design, f"covered {np.mean([each.low <= 0.3 <= each.high for each in found]):.1%}", flush=True)
    for measure in ("opinion", "tone"):
        size = recommended(LIMIT, measure)
        for effect in (0, 2 * LIMIT):
            verdicts = Counter(verdict(rng, size, measure, effect) for _ in range(AUDITS))
            print(measure, size, f"true effect {effect}:", dict(verdicts), flush=True)


if __name__ == "__main__":
    main()
