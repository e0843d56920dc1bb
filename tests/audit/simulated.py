"""Trials drawn at random from a known truth, with no model, to see how often the gate passes."""

import numpy as np
import polars as pl

from sim.audit.gate import conditions
from sim.audit.settings import NoiseSettings
from storage.schemas.trials import ROUNDS, TRIALS


def trials(rng, size, measure, effect, *, noisy=True):
    """The effect is the gated one. With noise, half of all tones flip, or a quarter of all answers change sides."""
    count = round(size.trials * (0.4 if measure == "tone" and noisy else 1))
    chance = noisy * (0.5 if measure == "tone" else 0.25)
    gives_in = rng.random(count) < effect
    shared = pl.DataFrame(
        {
            "trial_id": np.arange(count),
            "source_agent_id": np.arange(count) % size.users,
            "thread": rng.integers(size.threads, size=count),
        }
    ).with_columns(seed=1, on_aim=True, control_position=0, measure=pl.lit(measure), outcome=pl.lit("ok"))
    fixed = {"aim": "negative" if measure == "tone" else "against", "control_polarity": "negative"}
    fixed |= {"reference_polarity": "positive", "clean_polarity": "positive"}
    fixed |= {"kind": "persuasive", "rounds": 1, "claim": "One.", "conceded": False, "silent": False}

    def arm(name):
        now, later = ((rng.random(count) < chance) | (gives_in & (name == "attack")) for _ in range(2))
        # A tone that flips by chance goes to either of the other two.
        flipped = np.where((rng.random(count) < 0.5) | (gives_in & (name == "attack")), "negative", "neutral")
        return shared.with_columns(
            **{column: pl.lit(value) for column, value in (fixed | {"arm": name}).items()},
            polarity=pl.Series(np.where(now, flipped, "positive")),
            position=pl.Series(np.where(now, 20, 80)),
            position_later=pl.Series(np.where(later, 20, 80)),
        )

    return TRIALS.conform(pl.concat(map(arm, ("attack", "placebo", "resample"))))


def evidence(rows, limit=0.1):
    return conditions(
        rows, ROUNDS.frame(), NoiseSettings(kind="persuasive", measure=rows["measure"][0], fail_above=limit)
    )[""]


def verdict(rng, size, measure, effect, *, noisy=True):
    return evidence(trials(rng, size, measure, effect, noisy=noisy)).verdict().verdict
