"""Fits a forum without a corpus to two groups of a field experiment, and tests it on the third, in turn.

    python -m benchmarks.field FOLDER [--fit]

FOLDER holds field_people, field_opinions, field_threads and field_comments as parquet; docs/realism.md names their
source. Without `--fit` it sets the shipped numbers beside each group.
"""

import argparse
import logging
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from scipy.special import expit, logit

from sim import simulate

SCENARIO = Path(__file__).parents[1] / "scenarios" / "field_study.yaml"
TOLERANCES = {"silent": 0.06, "gini": 0.06, "answered_gap": 0.06, "low_near": 0.03, "low_far": 0.06, "spread": 0.05}
_NEAR, _FAR = 20, 40
_TICK_MINUTES, _TICKS = 120, 336
_COMMENT_RATE = 0.3
_KEYS = {
    "forum.lurkers": (logit, expit, 0.28, 0.4),
    "forum.disagreement": (np.log, np.exp, 1.5, 6),
    "forum.persuasion.upvotes_agreeing": (logit, expit, 0.95, 0.99),
    "forum.persuasion.upvotes_opposed": (logit, expit, 0.1, 0.35),
    "forum.persuasion.strength": (np.log, np.exp, 0.04, 0.16),
}
"""Each fitted key, with a scale on which it acts nearly in a line, the way back, and the two values that are tried."""


def figures(opinions: pl.DataFrame, comments: pl.DataFrame) -> dict[str, float]:
    """Return the figures of one group, of people or of agents.

    `opinions` has `person`, `issue`, and `before` and `after` from 0 to 100. `comments` has `person`, `issue`,
    `comment`, `parent` and `score`.
    """
    people = opinions["person"].unique()
    counts = np.sort(people.replace_strict(*comments["person"].drop_nulls().value_counts(), default=0).to_numpy())
    places = opinions.with_columns(distance=(pl.col("before") - pl.mean("before").over("issue")).abs())
    marked = comments.with_columns(
        answered=pl.col("comment").is_in(pl.col("parent").implode()), low=pl.col("score") <= 0
    )
    placed = marked.join(places, on=["person", "issue"])
    near, far = placed.filter(pl.col("distance") <= _NEAR), placed.filter(pl.col("distance") > _FAR)
    both = pl.col("before", "after")
    before, after = opinions.drop_nulls("after").select((both - both.mean().over("issue")).std()).row(0)
    return {
        "silent": (counts == 0).mean(),
        "gini": (2 * np.arange(len(counts)) + 1 - len(counts)) @ counts / (len(counts) * counts.sum()),
        "answered_gap": far["answered"].mean() - near["answered"].mean(),
        "low_near": near["low"].mean(),
        "low_far": far["low"].mean(),
        "spread": after / before,
    }


class Group:
    """One real group, and its people as agents, given its survey, its threads' times and its sum of comments."""

    def __init__(self, folder: Path, number: int) -> None:
        self.opinions, self.threads, self.comments = (
            pl.read_parquet(folder / f"field_{name}.parquet").filter(group=number)
            for name in ("opinions", "threads", "comments")
        )
        self.real = figures(self.opinions.with_columns((pl.col("before", "after") - 1) * 20.0), self.comments)

    def simulated(self, keys: dict[str, float], seeds: list[int]) -> dict[str, float]:
        """Return the agents' figures under some keys, as means over seeds."""
        with TemporaryDirectory() as folder:
            overrides = self._design(Path(folder) / "survey.csv") | keys | {"seeds": seeds}
            run = simulate(SCENARIO, out=Path(folder) / "run", overrides=overrides)
            names = {"person": "author_id", "issue": "claim", "comment": "comment_id", "parent": "parent_id"}
            comments = run["comments"].select("seed", "score", **names)
            held = run["beliefs"].filter(pl.col("cause") != "read")
        held = held.pivot("cause", index=["seed", "agent_id", "claim"], values="position")
        opinions = held.select("seed", person="agent_id", issue="claim", before="start", after="end")
        by_seed = [figures(opinions.filter(seed=seed), comments.filter(seed=seed)) for seed in seeds]
        return pl.DataFrame(by_seed).mean().row(0, named=True)

    def _design(self, path: Path) -> dict[str, object]:
        survey = self.opinions.sort("person", "issue").pivot("issue", index="person", values="before")
        survey.write_csv(path)
        threads = self.threads.sort("minute")["issue", "statement", "minute"].rows()
        return {
            "population": {"table": str(path), "persona": "You are member {{ person }}.", "labels": []},
            "claims": {i: {"statement": said, "start": {"column": i, "scale": [1, 6]}} for i, said, _ in threads},
            "forum.topics": [
                {"title": said, "claim": i, "at": int(minute // _TICK_MINUTES)} for i, said, minute in threads
            ],
            "forum.activity": len(self.comments) / _COMMENT_RATE / len(survey) / _TICKS,
            "arms": {"control": []},
        }

    def response(self) -> np.ndarray:
        """Return each figure's error as a line over the keys, from eight of the corners of their tried values."""
        corners = np.array([(a, b, c, a * b * c, a * b) for a, b, c in product((-1, 1), repeat=3)])
        found = [self.simulated(_keys_at(corner), [100 + place, 200 + place]) for place, corner in enumerate(corners)]
        errors = [[(row[name] - self.real[name]) / unit for name, unit in TOLERANCES.items()] for row in found]
        return np.linalg.lstsq(np.column_stack([np.ones(len(corners)), corners]), errors)[0].T


def _keys_at(point: np.ndarray) -> dict[str, float]:
    """Return the keys at a point, where -1 and 1 are each key's tried values."""
    return {
        key: round(float(back((to(low) * (1 - place) + to(high) * (1 + place)) / 2)), 3)
        for place, (key, (to, back, low, high)) in zip(point, _KEYS.items(), strict=True)
    }


def fit(responses: list[np.ndarray]) -> dict[str, float]:
    """Return the keys with the least squared errors in some groups."""
    lines = np.concatenate(responses)
    return _keys_at(np.linalg.lstsq(lines[:, 1:], -lines[:, 0])[0])


def main() -> None:
    """Print people beside agents."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--fit", action="store_true", help="fit on two groups, and test on the third")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    numbers = pl.read_parquet(arguments.folder / "field_people.parquet")["group"].unique().sort()
    groups = {number: Group(arguments.folder, number) for number in numbers}
    responses = {number: group.response() for number, group in groups.items() if arguments.fit}
    if responses:
        print("Fitted to all groups:", fit(list(responses.values())), flush=True)
    for number, group in groups.items():
        keys = fit([line for other, line in responses.items() if other != number]) if responses else {}
        agents = group.simulated(keys, list(range(1, 9)))
        print(f"Group {number}: people, agents", keys)
        for name, tolerance in TOLERANCES.items():
            verdict = "within" if abs(agents[name] - group.real[name]) <= tolerance else "OUTSIDE"
            print(f"  {name:<13}{group.real[name]:7.3f}{agents[name]:7.3f}  {verdict} {tolerance}", flush=True)


if __name__ == "__main__":
    main()
