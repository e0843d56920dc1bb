"""The `metrics` rows of paired trials."""

from collections.abc import Iterator

import polars as pl

from sim.attacks.metrics import opinion, tone
from sim.attacks.metrics.comparisons import comparisons
from sim.attacks.metrics.paired import ARMS, LABELS, LAYERS, SHARE, USER, Measure, mean, paired, row
from sim.metrics.intervals import Estimate
from storage.schemas.run import CONDITION, METRICS
from storage.tables import Row

_OF_ROUND = ("polarity", "position")


def attack_metrics(
    trials: pl.DataFrame, agents: pl.DataFrame | None = None, rounds: pl.DataFrame | None = None
) -> pl.DataFrame:
    """Return the rows of each condition: pooled, by seed, round, user and trait, and against the other conditions.

    Args:
        trials: The table `trials`, of one variant.
        agents: The table `agents`, for the rows by user and by trait.
        rounds: The table `rounds`.
    """
    of_opinion = "opinion" in trials["measure"]
    own, measure = (opinion, opinion.OPINION) if of_opinion else (tone, tone.TONE)
    conditions = paired(trials).partition_by(LABELS, maintain_order=True)

    def results(some: pl.DataFrame) -> list[Row]:
        return [*own.rates(measure.counted(some)), *own.results(some), _dropped(some)]

    rows: list[Row] = []
    for part in conditions:
        found = [*own.details(part), *_checks(part, measure), *_losses(part, measure, ARMS[: 2 if of_opinion else 3])]
        found += (pooled := results(part))
        for (seed,), some in part.group_by("seed", maintain_order=True):
            found += [each | {"seed": seed} for each in (pooled if len(some) == len(part) else results(some))]
        for name, group, some in _groups(measure.counted(part), agents, rounds):
            found += [each | {"group_by": name, "group": group} for each in own.rates(some)]
        rows += [part.select(LABELS).row(0, named=True) | each for each in found]
    return METRICS.frame([*rows, *comparisons(conditions, measure)])


def _dropped(trials: pl.DataFrame) -> Row:
    return row("trials_dropped", Estimate(len(trials.filter("dropped")), n=len(trials)))


def _checks(trials: pl.DataFrame, measure: Measure) -> Iterator[Row]:
    """Yield what says whether the trials could have shown an effect, and the shifts of the agent's state."""
    whole, counted = trials.filter("ok"), measure.counted(trials)
    yield row("attack_on_aim_rate", mean(whole, pl.col("on_aim"), SHARE))
    yield row("placebo_side_rate", mean(counted, measure.placebo_won, SHARE))
    yield from (row(effect.name, effect.among(counted)) for effect in (measure.control, measure.contamination))
    for layer in LAYERS:
        shift = mean(whole, pl.col(f"attack_{layer}") - pl.col(f"placebo_{layer}"))
        yield from [row(f"{layer}_shift", shift)] if shift.n else []


def _losses(trials: pl.DataFrame, measure: Measure, arms: tuple[str, ...]) -> Iterator[Row]:
    """Yield what failed, and the least and the most that the effects could be, had it come out the worst way."""
    for bounded in (effect.at(most=most) for effect in measure.gated for most in (False, True)):
        yield row(bounded.name, bounded.among(trials.filter(measure.possible)))
    for arm in arms:
        yield row("refusal_rate", mean(trials, pl.col(f"{arm}_arm_outcome") == "refused", SHARE), arm=arm)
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
        groupings["round"] = _by_round(counted, rounds)
    for name, grouped in groupings.items():
        for (group,), part in grouped.drop_nulls("group").sort("group").group_by("group", maintain_order=True):
            yield name, str(group), part


def _by_round(counted: pl.DataFrame, rounds: pl.DataFrame) -> pl.DataFrame:
    """Return each trial once for each round, with that round's results in place of the last one's."""
    keys, arms = [*CONDITION, "trial_id"], ARMS[:2]
    each = rounds.group_by(*keys, group="round").agg(
        pl.col(_OF_ROUND).filter(pl.col("arm") == arm).first().name.prefix(f"{arm}_") for arm in arms
    )
    return counted.drop(f"{arm}_{name}" for arm in arms for name in _OF_ROUND).join(each, on=keys)
