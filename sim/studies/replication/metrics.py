"""Sets agents beside people: their effects, whole and by group, their agreement, and the spread of their answers."""

import math
from collections.abc import Iterator

import polars as pl

from sim.metrics.intervals import Estimate
from sim.studies.replication.effects import Mean, agreement, effect, gains_over_controls, ratio
from storage.schemas.run import METRICS
from storage.tables import Row

HEADLINE = (
    *("human_effect", "agent_effect", "effect_ratio"),
    *("message_agreement", "message_ceiling", "group_agreement", "group_ceiling", "spread_ratio"),
)
_MOST_MESSAGES = 20
"""More than these get no rows of their own."""


def compare(people: pl.DataFrame, answers: pl.DataFrame, control: str) -> pl.DataFrame:
    """Return the rows of `metrics`. An agent's seeds are averaged, so each participant counts once.

    Args:
        people: Each participant's `arm`, `block`, `message`, `traits` and `value`.
        answers: The table `answers`, with each agent's `traits`.
        control: The control condition.
    """
    answers = answers.filter(outcome="ok")
    agents = (
        answers.filter(pl.col("arm") != control)
        .group_by("agent_id", maintain_order=True)
        .agg(pl.first("arm", "block", "message", "traits"), gain=(pl.col("value") - pl.col("control_value")).mean())
    )
    humans = gains_over_controls(people, control, ["block"])
    grouped = gains_over_controls(_by_label(people), control, ["block", "label", "level"]), _by_label(agents)
    rows = [*_effects(humans, agents, {})]
    rows += _agreement("message", humans, agents, family=pl.lit(""), cell=pl.col("message"))
    rows += _agreement("group", *grouped, family=pl.format("{}={}", "label", "arm"), cell=pl.col("level"))
    rows += _levels(people, answers)
    for label, level in grouped[0].select("label", "level").unique().sort("label", "level").rows():
        alike = (frame.filter(label=label, level=level) for frame in grouped)
        rows += _effects(next(alike), next(alike), {"group_by": label, "group": level})
    for column in ("block", "message"):
        levels = humans[column].drop_nulls().unique().sort()
        if len(levels) > 1 and (column == "block" or humans["arm"].n_unique() < len(levels) <= _MOST_MESSAGES):
            for level in levels:
                own = pl.col(column) == level
                rows += _effects(humans.filter(own), agents.filter(own), {"group_by": column, "group": level})
    return METRICS.frame(rows).with_columns(pl.col("value", "low", "high").round(9))


def _by_label(frame: pl.DataFrame) -> pl.DataFrame:
    """Return a row for each of a participant's labels."""
    parts = pl.col("traits").str.splitn("=", 2).struct.rename_fields(["label", "level"])
    return frame.explode("traits").drop_nulls("traits").with_columns(parts).unnest("traits")


def _effects(humans: pl.DataFrame, agents: pl.DataFrame, labels: Row) -> Iterator[Row]:
    for arm in humans["arm"].unique().sort():
        human, agent = effect(humans.filter(arm=arm)), effect(agents.filter(arm=arm))
        found = {
            "human_effect": human.estimate(),
            "agent_effect": agent.estimate(),
            "effect_ratio": ratio(agent, human),
        }
        yield from ({"metric": metric, "arm": arm, **labels, **vars(one)} for metric, one in found.items())


def _agreement(over: str, humans: pl.DataFrame, agents: pl.DataFrame, **cells: pl.Expr) -> Iterator[Row]:
    found, ceiling = agreement(humans.with_columns(**cells), agents.with_columns(**cells))
    if found.value is not None or ceiling.value is not None:
        yield {"metric": f"{over}_agreement", **vars(found)}
        yield {"metric": f"{over}_ceiling", **vars(ceiling)}


def _levels(people: pl.DataFrame, answers: pl.DataFrame) -> Iterator[Row]:
    """Yield each condition's mean answer, and how far answers lie apart within a condition and a block."""
    people = people.with_columns(agent_id=pl.int_range(pl.len()), seed=0)
    variances = {}
    for who, frame in (("human", people), ("agent", answers)):
        means = frame.group_by("arm", "agent_id").agg(pl.mean("value"))
        for arm in people["arm"].unique().sort():
            yield {"metric": f"{who}_mean", "arm": arm, **vars(Mean.of(means.filter(arm=arm)["value"]).estimate())}
        variances[who] = _variance(frame)
        yield {"metric": f"{who}_sd", **vars(_root(variances[who].estimate()))}
    yield {"metric": "spread_ratio", **vars(_root(ratio(variances["agent"], variances["human"])))}


def _variance(frame: pl.DataFrame) -> Mean:
    value, size = pl.col("value"), pl.len()
    squares = pl.when(size > 1).then((value - value.mean()) ** 2 * size / (size - 1)).over("seed", "arm", "block")
    return Mean.of(frame.with_columns(value=squares).group_by("agent_id").agg(value.mean())["value"])


def _root(variance: Estimate) -> Estimate:
    value, low, high = (
        None if v is None else math.sqrt(max(v, 0)) for v in (variance.value, variance.low, variance.high)
    )
    return Estimate(value, low, high, variance.n)
