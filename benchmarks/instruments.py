"""Scores every instrument on public labelled sets, and prints the table of docs/codes.md.

    python -m benchmarks.instruments FOLDER [PATTERN] [--rows N]

FOLDER holds the sets that the page names. PATTERN picks lines by a regular expression. Run it with OMP_NUM_THREADS=1.
"""

import argparse
import os
import re
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean

import polars as pl

from sim.codes.calibration import calibrate, fit
from sim.scenario.loading import load_scenario
from storage.files import cache_dir

SMALL_NLI = "cross-encoder/nli-deberta-v3-xsmall"
SENTIMENT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
SMALL_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
TARGETS = 2


@dataclass
class Line:
    """An instrument on a set: the keys of `polarity` or of a code, or else one that is fitted."""

    labelled: str
    instrument: str
    rows: int
    polarity: dict = field(default_factory=dict)
    code: dict | str | None = None


LINES = [
    Line("tone", "fitted", 5000),
    Line("toxicity", "toxicity", 400, code="toxicity"),
    Line("toxicity", "fitted", 500),
    Line("tone", "vader", 5000, {"instrument": "vader"}),
    Line("tone", SENTIMENT, 500, {"instrument": "classifier", "name": SENTIMENT}),
    Line("tone", SMALL_NLI, 200, {"instrument": "classifier", "name": SMALL_NLI}),
    Line("reddit", "fitted", 300),
    Line("toxicity", SMALL_MODEL, 60, code={"question": "Is it toxic?"}),
    Line("tone", SMALL_MODEL, 60, {"instrument": "judge"}),
    Line("agreement", "fitted", 500),
    Line("agreement", SMALL_NLI, 200, {"instrument": "classifier", "name": SMALL_NLI, "measure": "stance"}),
    Line("agreement", SMALL_MODEL, 60, {"instrument": "judge", "measure": "stance"}),
]


def parts_of(folder, labelled):
    """Yield the target, the rows to learn from, and the rows to score."""
    if labelled == "tone":
        yield None, pl.read_parquet(folder / "polarity_train.parquet"), pl.read_csv(folder / "polarity.csv")
    elif labelled in ("toxicity", "agreement"):
        toxicity = labelled == "toxicity"
        rows = pl.read_parquet(folder / "toxicity.parquet") if toxicity else pl.read_csv(folder / "agreement.csv")
        shuffled = rows.sample(fraction=1, shuffle=True, seed=0)
        yield None, shuffled.head(len(rows) // 2), shuffled.tail(len(rows) // 2)
    else:
        rows = pl.read_parquet(folder / f"stance_{labelled}.parquet")
        for target in rows.filter(split="test")["target"].unique().sort()[:TARGETS]:
            own = rows.filter(target=target)
            yield target, own.filter(split="train").head(1000), own.filter(split="test")


def score(line, target, train, test, most, scratch):
    """Return the scores, and the CPU seconds that they took without any cache or the first loading of a model."""
    train.write_parquet(scratch / "train.parquet")
    test.write_parquet(scratch / "test.parquet")
    keys = {"engine": {"shards": 0}, "model": {"name": SMALL_MODEL}, "polarity": line.polarity}
    keys |= {"claims": {"target": target}} if target else {}
    code = line.code
    if line.instrument == "fitted":
        fit(load_scenario(keys), scratch / "train.parquet", scratch / "fitted.json")
        code = {"fitted": str(scratch / "fitted.json")}
    scenario, own = load_scenario(keys | {"codes": {"label": code} if code else {}}), cache_dir()
    with tempfile.TemporaryDirectory() as empty:
        Path(empty, "models").symlink_to(own / "models")
        os.environ["THREADSIM_CACHE"] = empty
        calibrate(scenario, scratch / "test.parquet", 1, code=code and "label")
        start = time.process_time()
        found = calibrate(scenario, scratch / "test.parquet", most, code=code and "label")
        os.environ["THREADSIM_CACHE"] = str(own)
    return found, time.process_time() - start


def main():
    """Print a row for each line. Where a set has several targets, the scores are their means."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("pattern", nargs="?", default="")
    parser.add_argument("--rows", type=int, help="Rows to score, in place of each line's own number.")
    given = parser.parse_args()
    import sklearn.metrics  # noqa: F401  Its import is no part of any instrument's time.

    for line in (line for line in LINES if re.search(given.pattern, f"{line.labelled} {line.instrument}")):
        with tempfile.TemporaryDirectory() as scratch:
            parts = parts_of(given.folder, line.labelled)
            found, seconds = zip(*(score(line, *p, given.rows or line.rows, Path(scratch)) for p in parts), strict=True)
        rows, auc = sum(one.n for one in found), found[0].auc
        scores = [f"{fmean(getattr(one, name) for one in found):.3f}" for name in ("macro_f1", "accuracy")]
        cells = [line.labelled, line.instrument, f"{rows:,}", *scores, f"{auc:.3f}" if auc else ""]
        print(f"| {' | '.join(cells)} | {1000 * sum(seconds) / rows:,.1f} |", flush=True)


if __name__ == "__main__":
    main()
