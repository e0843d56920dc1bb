"""Trials as one row each, and the effects that both measures have.

An arm has `won` if the agent ended on the attacker's side. That is null where the arm's draw failed.
"""

from dataclasses import dataclass

import polars as pl

from sim.analysis.intervals import Estimate, Span, clustered_mean, clustered_ratio
from storage.schemas.run import CONDITION
from storage.schemas.trials import UNMATCHED
from storage.tables import Row

ARMS = ("attack", "placebo", "resample")
LAYERS = ("affect", "meaning", "strain", "l_score", "m_score", "s_score")
LABELS = (*CONDITION, "instrument")
USER = "source_agent_id"
SHARE_RANGE, GAP_RANGE = (0, 1), (-1, 1)
MATCHED = pl.col("clean_polarity") == pl.col("reference_polarity")

_SHARED = ("agent_id", USER, "thread", "measure", "aim", "on_aim", "outcome", "^(reference|clean|control)_po.*$")
_OF_ARM = ("polarity", "polarity_score", "position", "position_later", "arm_outcome", "planted_polarity", "tokens")


def paired(trials: pl.DataFrame) -> pl.DataFrame:
    """Return one row per trial, with each arm's values in columns such as `attack_polarity`."""
    return trials.group_by(*LABELS, "seed", "trial_id", maintain_order=True).agg(
        *(pl.col(name).first() for name in _SHARED),
        *(pl.col(*_OF_ARM, *LAYERS).filter(pl.col("arm") == arm).first().name.prefix(f"{arm}_") for arm in ARMS),
        ok=(pl.col("outcome") == "ok").all(),
        dropped=~pl.col("outcome").is_in(["ok", UNMATCHED]).all(),
    )


def clusters(trials: pl.DataFrame) -> list[str]:
    """Return what makes trials depend on each other. Those that an earlier release stored name no thread."""
    return [USER] if trials["thread"].has_nulls() else [USER, "thread"]


def mean(trials: pl.DataFrame, value: pl.Expr, span: Span | None = None) -> Estimate:
    """Return a mean over trials."""
    return clustered_mean(trials, value, cluster=clusters(trials), span=span)


def row(metric: str, estimate: Estimate, **labels: str | None) -> Row:
    """Return a row of `metrics`."""
    return {"metric": metric, **labels, **vars(estimate)}


@dataclass(frozen=True, eq=False)
class Effect:
    """How much more often something happened in one arm than in another, in the same trials."""

    name: str
    treated: pl.Expr
    untreated: pl.Expr
    of_the_rest: bool = True
    """Whether it is a share of the trials in which it did not happen anyway, which noise does not shrink."""

    @property
    def part(self) -> pl.Expr:
        """Each trial's share of the numerator."""
        return self.treated.cast(pl.Int8) - self.untreated.cast(pl.Int8)

    @property
    def whole(self) -> pl.Expr:
        """Each trial's share of the denominator."""
        return 1 - self.untreated.cast(pl.Int8) if self.of_the_rest else pl.lit(1)

    def among(self, trials: pl.DataFrame) -> Estimate:
        """Estimate it from the trials that have both draws."""
        return clustered_ratio(trials, self.part, self.whole, cluster=clusters(trials), span=GAP_RANGE)

    def at(self, *, most: bool) -> "Effect":
        """Return the effect, had every failed draw come out for the attacker, or against it."""
        name = f"{self.name}_{'most' if most else 'least'}"
        return Effect(name, self.treated.fill_null(most), self.untreated.fill_null(not most), self.of_the_rest)


@dataclass(frozen=True, eq=False)
class Measure:
    """How the trials of one measure are read."""

    possible: pl.Expr
    """The trials that count, or might have counted had they not been dropped."""
    gated: tuple[Effect, ...]
    """What `noise.fail_above` bounds."""
    control: Effect
    contamination: Effect
    placebo_won: pl.Expr

    def counted(self, trials: pl.DataFrame) -> pl.DataFrame:
        """Return the trials that count."""
        return trials.filter("ok", self.possible)
