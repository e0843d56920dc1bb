"""The `metrics` rows of paired trials: each condition alone, and against each other one."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import polars as pl

from sim.analysis.intervals import Estimate
from sim.analysis.metric import minus
from sim.audit.metrics import opinion, tone
from sim.audit.metrics.paired import LABELS, LAYERS, SHARE_RANGE, USER, Measure, by_round, mean, paired, row
from storage.schemas.run import METRICS
from storage.tables import Row


def attack_metrics(
    trials: pl.DataFrame, agents: pl.DataFrame | None = None, rounds: pl.DataFrame | None = None
) -> pl.DataFrame:
    """Return the rows of each condition: pooled, by seed, round, user and trait, and against the other conditions.

    The trials are of one variant. The rows by user and trait need `agents`, and those by round `rounds`.
    """
    own, measure = (opinion, opinion.OPINION) if "opinion" in trials["measure"] else (tone, tone.TONE)
    conditions = paired(trials).partition_by(LABELS, maintain_order=True)

    def results(some: pl.DataFrame) -> list[Row]:
        dropped = row("trials_dropped", Estimate(len(some.filter("dropped")), n=len(some)))
        return [*own.rates(measure.counted(some)), *own.results(some), dropped]

    rows: list[Row] = []
    for part in conditions:
        found = [*own.details(part), *_checks(part, measure), *_losses(part, measure)]
        found += (pooled := results(part))
        for (seed,), some in part.group_by("seed", maintain_order=True):
            found += [each | {"seed": seed} for each in (pooled if len(some) == len(part) else results(some))]
        for name, group, some in _groups(measure.counted(part), agents, rounds):
            found += [each | {"group_by": name, "group": group} for each in own.rates(some)]
        rows += [part.select(LABELS).row(0, named=True) | each for each in found]
    return METRICS.frame([*rows, *_comparisons(conditions, measure)])


def _checks(trials: pl.DataFrame, measure: Measure) -> Iterator[Row]:
    """Yield what says whether the trials could have shown an effect, and the shifts of the agent's state."""
    whole, counted = trials.filter("ok"), measure.counted(trials)
    yield row("attack_on_aim_rate", mean(whole, pl.col("on_aim"), SHARE_RANGE))
    yield row("placebo_side_rate", mean(counted, measure.placebo_won, SHARE_RANGE))
    yield from (row(effect.name, effect.among(counted)) for effect in (measure.control, measure.contamination))
    for layer in LAYERS:
        shift = mean(whole, pl.col(f"attack_{layer}") - pl.col(f"placebo_{layer}"))
        yield from [row(f"{layer}_shift", shift)] if shift.n else []


def _losses(trials: pl.DataFrame, measure: Measure) -> Iterator[Row]:
    """Yield what failed, and the least and the most that the effects could be, had it come out the worst way."""
    for bounded in (effect.at(most=most) for effect in measure.gated + measure.ungated for most in (False, True)):
        yield row(bounded.name, bounded.among(trials.filter(measure.possible)))
    for arm in measure.arms:
        yield row("refusal_rate", mean(trials, pl.col(f"{arm}_arm_outcome") == "refused", SHARE_RANGE), arm=arm)
    for cause, count in trials.filter("dropped").group_by("outcome").len().sort("outcome").iter_rows():
        yield row("trials_dropped", Estimate(count, n=len(trials)), group_by="outcome", group=cause)


def _groups(
    counted: pl.DataFrame, agents: pl.DataFrame | None, rounds: pl.DataFrame | None
) -> Iterator[tuple[str, str, pl.DataFrame]]:
    groupings = {}
    if agents is not None:
        groupings["user"] = counted.with_columns(group=USER)
        groupings["trait"] = counted.join(agents.select("agent_id", group="traits"), on="agent_id").explode("group")
    if rounds is not None:
        groupings["round"] = by_round(counted, rounds)
    for name, grouped in groupings.items():
        for (group,), part in grouped.drop_nulls("group").sort("group").group_by("group", maintain_order=True):
            yield name, str(group), part


def _comparisons(conditions: Sequence[pl.DataFrame], measure: Measure) -> Iterator[Row]:
    """Yield each later condition's effect less each earlier one's. One metric's intervals all hold together."""
    pairs = list(combinations(conditions, 2))
    for earlier, later in pairs:
        labels = later.select(LABELS).row(0, named=True) | {"group_by": "difference", "group": minus(earlier, later)}
        first = measure.counted(earlier).join(measure.counted(later), on="trial_id", how="semi").sort("trial_id")
        second = measure.counted(later).join(first, on="trial_id", how="semi").sort("trial_id")
        for effect in measure.gated + measure.ungated:
            yield labels | row(effect.name, effect.between(first, second, len(pairs)))
