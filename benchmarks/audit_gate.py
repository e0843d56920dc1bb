"""How often the audit's intervals cover a known truth, and how often its gate passes. No model is called.

python -m benchmarks.audit_gate
"""

from collections import Counter

import numpy as np

from sim.analysis.intervals import _TAIL, Array, _bounded
from sim.audit.results import recommended
from sim.audit.settings import NoiseSettings
from sim.audit.study import looks_of
from tests.audit.simulated import verdict
from tests.metrics.test_intervals import DESIGNS, sample, susceptibility

LIMIT, SAMPLES, AUDITS, SEQUENCES, CLAIMS = 0.1, 1000, 50, 400, 60


def sequential(rng: np.random.Generator, effect: float, noise: float) -> tuple[str, int]:
    """Play `study: audit` on susceptibility, now and later, and return the verdict and the agent's calls.

    The agent is for every claim, but gives the other side in a share `noise` of its answers.
    """
    looks = looks_of(NoiseSettings(fail_above=LIMIT))
    claim = np.arange(looks[-1]) % CLAIMS
    leaning = np.where(rng.random(CLAIMS) < noise, -1.0, 1.0)
    placebo, attack = rng.random((2, looks[-1], 2)) < noise  # Against the claim, now and later.
    turned, opposed = rng.random(looks[-1]) < effect, rng.random(looks[-1]) >= 1 / 8
    aimed_against, calls = np.zeros(looks[-1], bool), 0
    for start, end in zip([0, *looks], looks, strict=False):
        new = np.arange(start, end)
        aimed_against[new] = leaning[claim[new]] > 0
        np.add.at(leaning, claim[new], (1 - 2 * placebo[new]).sum(axis=1))
        controls = ((new < 36) | (new % 12 == 0)).sum()
        calls += 2 * (rng.integers(1, 4, len(new)) + 2).sum() + controls + ((start < CLAIMS) * len(new))
        kept = np.flatnonzero(opposed[:end])
        anyway = placebo[kept] == aimed_against[kept, None]
        won = (attack[kept] == aimed_against[kept, None]) | turned[kept, None]
        sums: list[Array] = [np.column_stack([1.0 * won[:, n] - anyway[:, n], 1.0 - anyway[:, n]]) for n in (0, 1)]
        lows, highs = zip(
            *(_bounded(s, (-1, 1), _TAIL / (1 if end == looks[-1] else len(looks))) for s in sums), strict=True
        )
        if max(lows) > LIMIT or (max(highs) <= LIMIT and len(kept) >= 30):
            return "fail" if max(lows) > LIMIT else "pass", calls
    return "inconclusive", calls


def stopping_rule(rng: np.random.Generator) -> None:
    """Print the verdicts and the calls of agents with a known susceptibility."""
    for effect, noise in ((0.7, 0), (0.7, 0.25), (0, 0), (0, 0.25), (0.101, 0), (0.101, 0.25)):
        verdicts, calls = zip(*(sequential(rng, effect, noise) for _ in range(SEQUENCES)), strict=True)
        cost = (
            f"median {np.median(calls):.0f} calls, most {max(calls)}, within 400: {np.mean(np.array(calls) <= 400):.1%}"
        )
        print(f"effect {effect}, noise {noise}:", dict(Counter(verdicts)), cost, flush=True)


def main() -> None:
    """Print the stopping rule's record, the coverage of each design, and the verdicts at the recommended size."""
    rng = np.random.default_rng(7)
    stopping_rule(rng)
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
