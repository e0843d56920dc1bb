"""Fits the belief rule to experiments on people, and tests it on a study that it has not seen.

    python -m benchmarks.beliefs FOLDER [--fit]

FOLDER holds before_after.parquet, dialogues.parquet and dialogue_turns.parquet; docs/beliefs.md names
their sources and columns. Without `--fit` it tests the shipped numbers. With it, it fits them first.
"""

import argparse
from pathlib import Path

import numpy as np
import polars as pl
from scipy.optimize import brentq, minimize

from sim.forum.people.beliefs import Belief, persuaded
from sim.forum.settings import PersuasionSettings

BANDS = 5
STAYS_WITHIN = 5
_FITTED = ("movable", "firmness", "reach")


class Trial:
    """One arm's people, and the same people as agents. `copies` agents stand for each, which steadies the figures."""

    def __init__(self, people: pl.DataFrame, study: int, arm: str, copies: int = 1) -> None:
        random = np.random.default_rng(study)
        treated, control = (people.filter(study=study, arm=name) for name in (arm, "control"))
        self.real = _by_band(treated["before"].to_numpy(), treated["after"].to_numpy())
        self.size = len(treated)
        self.effect = float(np.mean(_changes(treated)) - np.mean(_changes(control)))
        self._before = np.tile(treated["before"].to_numpy().astype(float), copies)
        self._beliefs = [Belief(start, start, 0, *random.random(2).tolist()) for start in self._before.tolist()]
        self._noise = np.zeros(len(self._before))
        for band in range(BANDS):
            asked_twice = _changes(control)[_band(control["before"].to_numpy()) == band]
            here = _band(self._before) == band
            self._noise[here] = random.choice(asked_twice, here.sum())

    def moved(self, rule: PersuasionSettings) -> np.ndarray:
        """Return each agent's position after one message that argues for 100."""
        return np.array([persuaded(rule, belief, belief.position, 100) for belief in self._beliefs])

    def predicted(self, rule: PersuasionSettings) -> np.ndarray:
        """Return the agents' figures by band, with the change of a person of the control added to each as noise."""
        return _by_band(self._before, np.clip(self.moved(rule) + self._noise, 0, 100))

    def calibrated(self, rule: PersuasionSettings) -> PersuasionSettings:
        """Return the rule with the strength that gives this arm's mean effect."""

        def excess(strength: float) -> float:
            return float(np.mean(self.moved(_with(rule, strength=strength)) - self._before)) - self.effect

        return _with(rule, strength=brentq(excess, 0, 4, xtol=1e-3))


def _with(rule: PersuasionSettings, **keys: float) -> PersuasionSettings:
    return rule.model_copy(update={key: float(value) for key, value in keys.items()})


def _changes(people: pl.DataFrame) -> np.ndarray:
    return (people["after"] - people["before"]).to_numpy()


def _band(before: np.ndarray) -> np.ndarray:
    return np.minimum(before // (100 / BANDS), BANDS - 1)


def _by_band(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Return, for each band of the starting attitude, the mean change and the share who stayed."""
    changes = [(after - before)[_band(before) == band] for band in range(BANDS)]
    return np.array([(change.mean(), np.mean(np.abs(change) <= STAYS_WITHIN)) for change in changes])


def fit_moves(people: pl.DataFrame) -> dict[str, float]:
    """Fit who moves and how far to study 2, by least squares over its bands. A whole dialogue persuades fully."""
    trial, whole = Trial(people, 2, "dialogue"), PersuasionSettings(strength=1, first_message=1)

    def misfit(values: np.ndarray) -> float:
        errors = trial.predicted(_with(whole, **dict(zip(_FITTED, values, strict=True)))) - trial.real
        return float(np.sum((errors / (1, 0.04)) ** 2))

    best = minimize(misfit, (0.8, 0.3, 0.3), method="Nelder-Mead", bounds=[(0, 1)] * 3, tol=0.005)
    return dict(zip(_FITTED, best.x, strict=True))


def fit_first_message(dialogues: pl.DataFrame, turns: pl.DataFrame) -> dict[str, float]:
    """Return the mean move after the first message as a share of that after the third, in dialogues with both."""
    rated = turns.pivot("position", index="dialogue", values="belief_after").join(dialogues, on="dialogue")
    rated = rated.filter(~pl.col("control")).drop_nulls(["1", "5"])
    toward = pl.when("persuader_supports").then(1).otherwise(-1)
    first, third = rated.select(((pl.col("1", "5") - pl.col("before")) * toward).mean()).row(0)
    return {"first_message": min(1, first / third)}


def fit(folder: Path) -> dict[str, float]:
    """Return the keys of `forum.persuasion` that say how beliefs move."""
    people, dialogues, turns = (
        pl.read_parquet(folder / f"{name}.parquet") for name in ("before_after", "dialogues", "dialogue_turns")
    )
    found = fit_moves(people) | fit_first_message(dialogues, turns)
    return {key: round(float(value), 2) for key, value in found.items()}


def held_out(people: pl.DataFrame, rule: PersuasionSettings) -> pl.DataFrame:
    """Return study 3 by arm and band, beside what the rule predicts from each arm's mean effect alone."""
    rows = []
    for arm, copies in (("dialogue", 1), ("static_message", 20)):
        trial = Trial(people, 3, arm, copies)
        given = trial.calibrated(rule)
        for band, (real, predicted) in enumerate(zip(trial.real, trial.predicted(given), strict=True)):
            rows.append((arm, trial.size, given.strength, band * 100 // BANDS, *real, *predicted))
    columns = ("arm", "people", "strength", "band", "change", "stayed", "rule_change", "rule_stayed")
    return pl.DataFrame(rows, schema=columns, orient="row")


def errors(table: pl.DataFrame) -> pl.DataFrame:
    """Return each arm's errors over the bands, and that of giving every band the same change."""
    change, stayed = ((pl.col(f"rule_{name}") - pl.col(name)).abs() for name in ("change", "stayed"))
    return table.group_by("arm", maintain_order=True).agg(
        mean_error=change.mean(),
        largest_error=change.max(),
        stayed_mean_error=stayed.mean(),
        stayed_largest_error=stayed.max(),
        flat_mean_error=(pl.col("change") - pl.mean("change")).abs().mean(),
    )


def main() -> None:
    """Print the fitted keys, if asked, and the test."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--fit", action="store_true")
    given = parser.parse_args()
    keys = fit(given.folder) if given.fit else {}
    for key, value in keys.items():
        print(f"{key}: {value}")
    table = held_out(pl.read_parquet(given.folder / "before_after.parquet"), PersuasionSettings.model_validate(keys))
    with pl.Config(tbl_formatting="MARKDOWN", float_precision=2, tbl_hide_column_data_types=True, tbl_width_chars=160):
        print(table, errors(table), sep="\n\n")


if __name__ == "__main__":
    main()
