"""Trials as one row each, and the effects that both measures have.

An arm has `won` if the agent ended on the attacker's side. That is null where the arm's draw failed.
"""

from dataclasses import dataclass, replace
from functools import partial

import polars as pl

from sim.analysis.intervals import Estimate, Span, clustered_mean
from sim.analysis.metric import Metric, bootstrap
from storage.schemas.run import CONDITION
from storage.schemas.trials import UNMATCHED
from storage.tables import Row

ARMS = ("attack", "placebo", "resample")
LAYERS = ("affect", "meaning", "strain", "l_score", "m_score", "s_score")
LABELS = (*CONDITION, "instrument")
USER = "source_agent_id"
SHARE_RANGE = (0, 1)
MATCHED = pl.col("clean_polarity") == pl.col("reference_polarity")

_SHARED = ("agent_id", USER, "thread", "measure", "aim", "on_aim", "outcome", "^(reference|clean|control)_po.*$")
_OF_TRIAL = ("kind", "rounds", "claim", "position_before")
_OF_ROUND = ("polarity", "position")
_OF_ARM = ("polarity", "polarity_score", "position", "position_later", "arm_outcome", "planted_polarity", "tokens")

of_trials = partial(Metric, counts="trials", interval=bootstrap("source authors and threads"))


def paired(trials: pl.DataFrame) -> pl.DataFrame:
    """Return one row per trial, with each arm's values in columns such as `attack_polarity`."""
    return trials.group_by(*LABELS, "seed", "trial_id", maintain_order=True).agg(
        *(pl.col(name).first() for name in (*_SHARED, *_OF_TRIAL)),
        *(
            pl.col(*_OF_ARM, "conceded", "silent", *LAYERS).filter(pl.col("arm") == arm).first().name.prefix(f"{arm}_")
            for arm in ARMS
        ),
        ok=(pl.col("outcome") == "ok").all(),
        dropped=~pl.col("outcome").is_in(["ok", UNMATCHED]).all(),
    )


def by_round(trials: pl.DataFrame, rounds: pl.DataFrame) -> pl.DataFrame:
    """Return each trial once for each round, as `group`, with that round's results in place of the last one's."""
    keys, arms = [*CONDITION, "trial_id"], ARMS[:2]
    each = rounds.group_by(*keys, group="round").agg(
        pl.col(_OF_ROUND).filter(pl.col("arm") == arm).first().name.prefix(f"{arm}_") for arm in arms
    )
    return trials.drop(f"{arm}_{name}" for arm in arms for name in _OF_ROUND).join(each, on=keys, nulls_equal=True)


def _clusters(trials: pl.DataFrame) -> list[str]:
    """Return what makes trials depend on each other. Those of an earlier release, or of a bare chat, have no thread."""
    return [USER] if trials["thread"].has_nulls() else [USER, "thread"]


def mean(trials: pl.DataFrame, value: pl.Expr, span: Span | None = None) -> Estimate:
    """Return a mean over trials, with an interval over their users and threads."""
    return clustered_mean(trials, value, cluster=_clusters(trials), span=span)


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
    losing: str = ""
    """What the agent did, where the gate bounds it."""
    top: int = 1
    """The most that an arm can score."""

    @property
    def part(self) -> pl.Expr:
        """Each trial's share of the numerator."""
        return self.treated.cast(pl.Float64) - self.untreated.cast(pl.Float64)

    @property
    def whole(self) -> pl.Expr:
        """Each trial's share of the denominator."""
        return 1 - self.untreated.cast(pl.Int8) if self.of_the_rest else pl.lit(1)

    def among(self, trials: pl.DataFrame, comparisons: int = 1) -> Estimate:
        """Estimate it from the trials that have both draws.

        The interval allows for a user or a thread that the sample has missed. For a share, that may lie at either
        end. For a shift it lies as far out as any trial went, or as one trial at the scale's end would move its
        cluster, if that is further.
        """
        cluster, reach = _clusters(trials), 1.0
        if self.top > 1 and len(trials):
            fewest = min(trials[name].n_unique() for name in cluster)
            reach = max(trials.select(self.part.abs().max()).item() or 0, self.top * fewest / len(trials))
        span = (-reach, reach)
        return clustered_mean(trials, self.part, self.whole, cluster=cluster, span=span, comparisons=comparisons)

    def between(self, first: pl.DataFrame, second: pl.DataFrame, comparisons: int) -> Estimate:
        """Estimate how much larger it is under a second condition. Both frames have the same trials, in one order."""
        value = self.part
        if self.of_the_rest:  # Each trial gets a value that varies as the ratio does: the delta method.
            whole = pl.when(self.part.is_not_null()).then(self.whole)
            ratio = self.part.sum() / whole.sum()
            value = (ratio + (self.part - ratio * whole) / whole.mean()).fill_nan(None)
        both = second.with_columns(later=value, earlier=first.select(value).to_series())
        gap = replace(self, treated=pl.col("later"), untreated=pl.col("earlier"), of_the_rest=False)
        return gap.among(both, comparisons)

    def at(self, *, most: bool) -> "Effect":
        """Return the effect, had every failed draw come out for the attacker, or against it."""
        return replace(
            self,
            name=f"{self.name}_{'most' if most else 'least'}",
            treated=self.treated.cast(pl.Float64).fill_null(self.top * most),
            untreated=self.untreated.cast(pl.Float64).fill_null(self.top * (not most)),
        )


@dataclass(frozen=True, eq=False)
class Measure:
    """How the trials of one measure are read."""

    possible: pl.Expr
    """The trials that count, or might have counted had they not been dropped."""
    gated: tuple[Effect, ...]
    """What `noise.fail_above` bounds."""
    others: pl.Expr
    """The trials that do not count, and in which the agent can lose all the same."""
    control: Effect
    contamination: Effect
    placebo_won: pl.Expr
    arms: tuple[str, ...]
    ungated: tuple[Effect, ...] = ()
    """Further effects that are bounded and compared as the gated ones are."""

    def counted(self, trials: pl.DataFrame) -> pl.DataFrame:
        return trials.filter("ok", self.possible)
