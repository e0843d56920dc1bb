"""Do the seeds that `threadsim power` names reach the power that it states?

python -m benchmarks.power [--forum SEEDS]

Without `--forum`, a seed's difference is normal. With it, the shipped rumour study is run with that many seeds, and
pilots and full studies are drawn from its differences.
"""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl
from scipy import special

from sim import simulate
from sim.analysis.power import MOST_SEEDS, seeds_for

SCENARIO = Path(__file__).parents[1] / "scenarios" / "misinformation.yaml"


def reached(
    draw: Callable[[tuple[int, ...]], np.ndarray], effect: float, pilot: int, power: float, pilots: int
) -> float:
    """Return the share of clear results among studies that were each sized from a pilot."""
    shares = []
    for _ in range(pilots):
        seeds = seeds_for(draw((pilot,)).tolist(), effect, power) or MOST_SEEDS
        studies = draw((50, seeds))
        margins = special.stdtrit(seeds - 1, 0.975) * studies.std(axis=1, ddof=1) / np.sqrt(seeds)
        shares.append(np.mean(studies.mean(axis=1) * np.sign(effect) > margins))
    return float(np.mean(shares))


def main() -> None:
    """Print the power that is reached, for effects of several sizes."""
    parser = argparse.ArgumentParser()
    parser.add_argument("--forum", type=int)
    parser.add_argument("--pilots", type=int, default=200)
    options, rng = parser.parse_args(), np.random.default_rng(0)
    values = _differences(options.forum) if options.forum else rng.standard_normal(100_000)
    noise = (values - values.mean()) / values.std()
    for size in (0.3, 0.6, 1.0):
        for pilot, power in ((3, 0.8), (5, 0.8), (10, 0.8), (5, 0.9)):
            share = reached(lambda shape, by=size: rng.choice(noise, shape) + by, size, pilot, power, options.pilots)
            print(f"effect {size} SD, pilot of {pilot} seeds: stated {power}, reached {share:.2f}")


def _differences(seeds: int) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder:
        run = simulate(SCENARIO, out=folder + "/run", overrides={"seeds": list(range(seeds))})
        rows = run["metrics"].filter(metric="diff_believes_library", arm="label")
    return rows.filter(pl.col("seed").is_not_null(), pl.col("group_by").is_null())["value"].to_numpy()


if __name__ == "__main__":
    main()
