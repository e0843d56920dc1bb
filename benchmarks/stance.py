"""Scores a stance instrument on labelled texts, or fits how much its readings pull, for docs/beliefs.md.

    python -m benchmarks.stance FOLDER JOURNAL [--pull] [--rows N] [--set KEY=VALUE ...]

FOLDER holds the sets that the page names, as parquet. JOURNAL keeps the readings, so that it can be stopped and go on.
`--set forum.stance=model`, with keys of `model`, scores a chat model in place of the classifier.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from scipy.optimize import minimize
from sklearn.metrics import f1_score

from agents.instruments.codes import thread_of
from sim.engine.inputs import StudyInputs
from sim.engine.jobs import Work
from sim.engine.start import run_one_off
from sim.forum.people.beliefs import worth_of
from sim.forum.settings import PersuasionSettings
from sim.forum.stances import Stances
from sim.scenario.loading import load_scenario, parse_assignments

SIDES = {"favor": "for"}


def read(rows: pl.DataFrame, journal: Path, overrides: dict) -> pl.DataFrame:
    """Add each text's `side` and `confidence`. The rows have `target`, `text` and perhaps `parent_text`."""
    names = {target: f"claim{number}" for number, target in enumerate(rows["target"].unique(maintain_order=True))}
    scenario = load_scenario({"claims": {name: target for target, name in names.items()}}, overrides)
    stances = Stances(scenario, StudyInputs(scenario).prompts)

    async def one(row: dict, _, caller) -> dict:
        name, parent = names[row["target"]], row.get("parent_text")
        return (await stances.read(caller, [name], row["text"], parent and thread_of(row["target"], parent)))[name]

    jobs = [Work("", partial(one, row)) for row in rows.to_dicts()]
    found = run_one_off(scenario, journal, lambda engine: engine.perform(jobs))
    return rows.hstack(pl.DataFrame(found, infer_schema_length=None).select("side", "confidence"))


def score(folder: Path, size: int, reader) -> None:
    """Print the scores. An argument on one motion is off the subject of another."""

    def sample(name: str, count: int, **part) -> pl.DataFrame:
        rows = pl.read_parquet(next(folder.rglob(f"stance_{name}.parquet"))).filter(True, **part)
        return rows.sample(count, seed=0, shuffle=True).with_columns(pl.col("stance").replace(SIDES))

    arguments = sample("arguments", 2 * size, split="dev")
    found = reader(arguments)
    print(f"arguments: {(found['side'] == found['stance']).mean():.2f} of {len(found)} right", flush=True)
    elsewhere = arguments.head(size).with_columns(target=sample("arguments", size, split="train")["target"])
    print(f"off the subject: {(reader(elsewhere)['side'] != 'none').mean():.2f} of {size} sided", flush=True)
    for name, part in (("reddit", {"split": "test"}), ("vast", {})):
        found = reader(sample(name, size, **part))
        macro = f1_score(found["stance"], found["side"].fill_null("none"), average="macro")
        print(f"{name}: macro-F1 {macro:.2f} on {size}", flush=True)


def pulls(messages: pl.DataFrame, powers: np.ndarray) -> np.ndarray:
    """Return each message's worth, signed by its side."""
    rule = PersuasionSettings(confidence_power=powers[0], length_power=powers[1])
    signs = {"for": 1, "against": -1}
    rows = messages.select("side", "confidence", "words").iter_rows()
    return np.array([signs[side] * worth_of(rule, sure, words) if sure else 0 for side, sure, words in rows])


def within_issue(messages: pl.DataFrame, predicted: np.ndarray) -> float:
    """Return the correlation of predictions with the real effects, both less their issue's mean."""
    both = messages.with_columns(predicted=predicted)
    centred = both.select(pl.col("predicted", "effect") - pl.col("predicted", "effect").mean().over("issue"))
    return float(centred.select(pl.corr("predicted", "effect")).item())


def fitted(messages: pl.DataFrame) -> np.ndarray:
    """Return the two powers that correlate best."""
    misfit = lambda powers: -within_issue(messages, pulls(messages, powers))  # noqa: E731
    return minimize(misfit, (0.5, 0.5), method="Nelder-Mead", bounds=[(0, 2)] * 2, tol=0.005).x


def fit_pull(folder: Path, reader) -> None:
    """Print the powers, and how well each issue's effects are predicted by a fit to the other issues."""
    messages = pl.read_parquet(next(folder.rglob("messages.parquet"))).rename({"statement": "target"})
    messages = reader(messages.sort("issue")).with_columns(words=pl.col("text").str.count_matches(r"\S+"))
    held_out = []
    for issue in messages["issue"].unique(maintain_order=True):
        others = messages.filter(pl.col("issue") != issue)
        powers = fitted(others)
        held_out += list(pulls(messages.filter(issue=issue), powers) / pulls(others, powers).std())
    print("confidence_power {:.2f}, length_power {:.2f}".format(*fitted(messages)))
    print(f"held out: {within_issue(messages, np.array(held_out)):.3f}")
    shipped = PersuasionSettings()
    as_shipped = pulls(messages, np.array([shipped.confidence_power, shipped.length_power]))
    print(f"the default powers: {within_issue(messages, as_shipped):.3f}")
    print(f"length alone: {within_issue(messages, np.log(messages['words'].to_numpy())):.3f}")


def main() -> None:
    """Read the arguments, and print."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("journal", type=Path)
    parser.add_argument("--pull", action="store_true")
    parser.add_argument("--rows", type=int, default=50)
    parser.add_argument("--set", action="append", default=[])
    given = parser.parse_args()
    reader = partial(read, journal=given.journal, overrides=parse_assignments(given.set))
    if given.pull:
        fit_pull(given.folder, reader)
    else:
        score(given.folder, given.rows, reader)


if __name__ == "__main__":
    main()
