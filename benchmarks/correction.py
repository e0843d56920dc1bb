"""Checks the correction on real labelled comments, dealt into two arms whose true shares differ by a known amount.

    python -m benchmarks.correction polarity.csv [--fitted FILE] [--draws 200]

The code is "negative", and the coder is VADER or a fitted instrument. It prints the table of docs/codes.md.
"""

import argparse
import asyncio
from pathlib import Path

import numpy as np
import polars as pl

from agents.instruments.polarity import Polarity
from agents.models.caller import Caller
from agents.settings.instruments import PolaritySettings
from sim.analysis.intervals import Estimate, mean_over_seeds
from sim.codes.correction import corrected_share

SHARES = (0.2, 0.4)
COMMENTS, LABELS = 2000, 100
"""In each arm."""
SEED_SD = 0.04
DESIGNS = (1, 5, 20)


def arm(true, coded, share, seeds, rng):
    """Deal an arm from the pool. With several seeds, each has its own share around the arm's."""
    size = COMMENTS // seeds
    counts = [round(share * size)] if seeds == 1 else rng.binomial(size, rng.normal(share, SEED_SD, seeds))
    yes, no = np.flatnonzero(true), np.flatnonzero(~true)
    picks = np.concatenate([np.append(rng.choice(yes, count), rng.choice(no, size - count)) for count in counts])
    labelled = np.where(rng.permutation(COMMENTS) < LABELS, true[picks], np.nan)
    columns = {"cluster": np.repeat(range(seeds), size), "weight": 1.0, "coded": coded[picks], "true": labelled}
    return pl.DataFrame(columns).fill_nan(None)


def uncorrected(control, treated, seeds):
    """The coder's own difference: over seeds, or in one seed with the usual interval of two shares."""
    if seeds > 1:
        means = [texts.group_by("cluster").mean().sort("cluster")["coded"] for texts in (control, treated)]
        return mean_over_seeds(means[1] - means[0])
    value = treated["coded"].mean() - control["coded"].mean()
    margin = 1.96 * ((treated["coded"].var() + control["coded"].var()) / COMMENTS) ** 0.5
    return Estimate(value, value - margin, value + margin)


def coverage(true, coded, seeds, draws):
    """Return each method's mean estimate, the share of its intervals that cover the truth, and their mean width."""
    rng, rows = np.random.default_rng(seeds), []
    for _ in range(draws):
        arms = [arm(true, coded, share, seeds, rng) for share in SHARES]
        rows.append({"method": "uncorrected", **vars(uncorrected(*arms, seeds))})
        for method, values in (("corrected", pl.col("coded")), ("labels alone", pl.lit(0.0))):
            control, treated = (corrected_share(texts.with_columns(coded=values)) for texts in arms)
            rows.append({"method": method, **vars(treated.minus(control))})
    covers = pl.lit(SHARES[1] - SHARES[0]).is_between("low", "high")
    found = pl.DataFrame(rows).group_by("method", maintain_order=True)
    return found.agg(pl.mean("value"), covers=covers.mean(), width=(pl.col("high") - pl.col("low")).mean())


async def negative(texts, settings):
    """Return 1 for each text that an instrument calls negative."""
    instrument, nobody = Polarity(settings), Caller(0, "", 0, {})
    return np.array(
        [getattr(await instrument.measure(nobody, text), "label", "") == "negative" for text in texts], float
    )


def main():
    """Print a row for each number of seeds and each method."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labels", type=Path)
    parser.add_argument("--fitted", type=Path)
    parser.add_argument("--draws", type=int, default=200)
    given = parser.parse_args()
    pool = pl.read_csv(given.labels)
    settings = PolaritySettings(instrument="fitted", name=given.fitted) if given.fitted else PolaritySettings()
    true, coded = (pool["polarity"] == "negative").to_numpy(), asyncio.run(negative(pool["text"], settings))
    for seeds in DESIGNS:
        for method, value, covers, width in coverage(true, coded, seeds, given.draws).iter_rows():
            print(f"| {seeds} | {method} | {value:.3f} | {covers:.1%} | {width:.3f} |", flush=True)


if __name__ == "__main__":
    main()
