"""A replication: agents beside the people who took the same experiment.

It compares their effects, whole and by group, how well those agree, and the spread of their answers.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import special

from sim.analysis.intervals import LEAST_CLUSTERS, Estimate
from sim.analysis.metric import CORRELATION, RATIO, Metric, Unit
from sim.analysis.weights import WEIGHT, linearised, weighted_mean, weighted_squares
from storage.schemas.run import METRICS
from storage.tables import Row

_NORMAL = float(special.ndtri(0.975))
HEADLINE = (
    *("human_effect", "agent_effect", "effect_ratio"),
    *("message_agreement", "message_ceiling", "group_agreement", "group_ceiling", "spread_ratio"),
)
_VALUE, _GAIN = pl.col("value"), pl.col("gain")
_MOST_MESSAGES = 20
"""More than these get no rows of their own."""
_POINTS = Unit("points on the outcome's scale", " points", decimals=2)
_STUDENT = "Student's t over participants"
_WITH_CONTROLS = f"{_STUDENT}, with the error of the controls' means"
_FIELLER = "Fieller's method for a ratio"
_FISHER = "Fisher's z"
DEFINITIONS = (
    Metric("human_effect", "Effect on people", _POINTS, "participants", _WITH_CONTROLS, kind="effect").means(
        "How much higher the participants in a condition answered than the controls of their block."
    ),
    Metric("agent_effect", "Effect on agents", _POINTS, "agents", _STUDENT, kind="effect").means(
        "How much higher an agent answers in its participant's condition than when it is asked afresh as a control."
    ),
    Metric("effect_ratio", "Agents' effect over people's", RATIO, "agents", _FIELLER).means(
        "The effect on agents divided by that on people: 1 is the same, and 0 is none. It is undefined where the "
        "interval of the people's effect covers 0."
    ),
    Metric("message_agreement", "Agreement over messages", CORRELATION, "messages", _FISHER, kind="effect").means(
        "The correlation, over messages, of the effect on agents with that on people."
    ),
    Metric("message_ceiling", "Ceiling of the agreement over messages", CORRELATION, "messages").means(
        "The correlation that the true effects of those messages would have with the people's measured ones, which "
        "hold chance too."
    ),
    Metric("group_agreement", "Agreement over groups", CORRELATION, "groups", _FISHER, kind="effect").means(
        "The correlation of the effect on agents with that on people, over the groups of each label. Groups are "
        "compared within their label and condition."
    ),
    Metric("group_ceiling", "Ceiling of the agreement over groups", CORRELATION, "groups").means(
        "The correlation that the true effects in those groups would have with the people's measured ones. At 0, "
        "the people's groups differ no more than by chance."
    ),
    *(
        definition
        for name, who, counts in (("human", "People", "participants"), ("agent", "Agents", "agents"))
        for definition in (
            Metric(f"{name}_mean", f"{who}: mean answer", _POINTS, counts, _STUDENT).means("The mean in a condition."),
            Metric(f"{name}_sd", f"{who}: spread of answers", _POINTS, counts, f"{_STUDENT}, of the variance").means(
                "The standard deviation of answers, within a condition and a block."
            ),
        )
    ),
    Metric("spread_ratio", "Agents' spread over people's", RATIO, "agents", _FIELLER).means(
        "The standard deviation of the agents' answers divided by the people's. Below 1, agents are too much alike."
    ),
)


@dataclass(frozen=True)
class Mean:
    """A mean over participants, and its variance."""

    value: float | None
    variance: float
    n: int

    @classmethod
    def of(cls, rows: pl.DataFrame, value: pl.Expr, shared: float = 0) -> "Mean":
        """Average a value by weight. `shared` is the variance of an error that all rows have in common."""
        sample = np.sort(rows.select(linearised(value)).to_series().drop_nulls().to_numpy())
        variance = float(sample.var(ddof=1)) / len(sample) + shared if len(sample) > 1 else math.inf
        return cls(round(float(sample.mean()), 10) + 0.0 if len(sample) else None, variance, len(sample))

    @property
    def margin(self) -> float:
        """Half the width of Student's interval; infinite with too few participants."""
        enough = self.n >= LEAST_CLUSTERS
        return float(special.stdtrit(self.n - 1, 0.975)) * math.sqrt(self.variance) if enough else math.inf

    def estimate(self) -> Estimate:
        if self.value is None or math.isinf(self.margin):
            return Estimate(self.value, n=self.n)
        return Estimate(self.value, self.value - self.margin, self.value + self.margin, self.n)


def compare(people: pl.DataFrame, answers: pl.DataFrame, control: str) -> pl.DataFrame:
    """Return the rows of `metrics`. An agent's seeds are averaged, so each participant counts once.

    `people` has each participant's `arm`, `block`, `message`, `traits`, `weight` and `value`. `answers` is the table
    of that name, with each agent's `traits` and `weight`.
    """
    answers = answers.filter(outcome="ok")
    agents = (
        answers.filter(pl.col("arm") != control)
        .group_by("agent_id", maintain_order=True)
        .agg(pl.first("arm", "block", "message", "traits", "weight"), gain=(_VALUE - pl.col("control_value")).mean())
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
        yield {"metric": "human_effect", "arm": arm, **labels, **vars(human.estimate())}
        yield {"metric": "agent_effect", "arm": arm, **labels, **vars(agent.estimate())}
        yield {"metric": "effect_ratio", "arm": arm, **labels, **vars(ratio(agent, human))}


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
        means = frame.group_by("arm", "agent_id").agg(pl.mean("value", "weight"))
        for arm in people["arm"].unique().sort():
            yield {"metric": f"{who}_mean", "arm": arm, **vars(Mean.of(means.filter(arm=arm), _VALUE).estimate())}
        variances[who] = _variance(frame)
        yield {"metric": f"{who}_sd", **vars(_root(variances[who].estimate()))}
    yield {"metric": "spread_ratio", **vars(_root(ratio(variances["agent"], variances["human"])))}


def _variance(frame: pl.DataFrame) -> Mean:
    squares = frame.with_columns(value=weighted_squares(_VALUE).over("seed", "arm", "block"))
    return Mean.of(squares.group_by("agent_id").agg(pl.mean("value", "weight")), _VALUE)


def _root(variance: Estimate) -> Estimate:
    value, low, high = (
        None if v is None else math.sqrt(max(v, 0)) for v in (variance.value, variance.low, variance.high)
    )
    return Estimate(value, low, high, variance.n)


def gains_over_controls(people: pl.DataFrame, control: str, within: list[str]) -> pl.DataFrame:
    """Give each treated person a `gain` over the mean of the controls who are alike in some columns.

    `stratum` numbers those controls, and `shared` is the variance of their mean. Fewer than two are no basis.
    """
    controls = people.filter(arm=control).group_by(within, maintain_order=True)
    means = controls.agg(base=weighted_mean(_VALUE), shared=linearised(_VALUE).var() / pl.len()).drop_nulls("shared")
    treated = people.filter(pl.col("arm") != control)
    joined = treated.join(means.with_row_index("stratum"), on=within, nulls_equal=True, maintain_order="left")
    return joined.with_columns(gain=pl.col("value") - pl.col("base"))


def effect(gains: pl.DataFrame) -> Mean:
    """Return the mean gain. The error of the controls' means counts too, where there are any."""
    if "shared" not in gains.columns or gains.is_empty():
        return Mean.of(gains, _GAIN)
    strata = gains.with_columns(WEIGHT / WEIGHT.sum()).group_by("stratum")
    return Mean.of(gains, _GAIN, math.fsum(strata.agg(pl.sum("weight") ** 2 * pl.first("shared"))["weight"]))


def ratio(part: Mean, whole: Mean) -> Estimate:
    """Divide two independent means, with Fieller's interval. A divisor that may be 0 gives no ratio."""
    if part.value is None or whole.value is None or abs(whole.value) <= whole.margin:
        return Estimate(None, n=part.n)
    if math.isinf(part.margin):
        return Estimate(part.value / whole.value, n=part.n)
    clear = whole.value**2 - whole.margin**2
    reach = math.sqrt(part.value**2 * whole.margin**2 + clear * part.margin**2)
    middle = part.value * whole.value
    return Estimate(part.value / whole.value, (middle - reach) / clear, (middle + reach) / clear, part.n)


def agreement(people: pl.DataFrame, agents: pl.DataFrame) -> tuple[Estimate, Estimate]:
    """Return the correlation of the effects over cells, and the most that the people's noise lets anyone expect.

    Both frames have a `gain`, a `cell`, and the `family` of cells that it is compared within.
    """
    keys = ["family", "cell"]
    people = people.join(agents, on=keys, how="semi", maintain_order="left")
    human, agent = (gains.group_by(keys).agg(weighted_mean(_GAIN)) for gains in (people, agents))
    cells = human.join(agent, on=keys).sort(keys).filter(pl.len().over("family") > 1)
    # Each label divides the same participants again, and may divide them alike.
    divisions = max(1, agents["label"].n_unique()) if "label" in agents.columns else 1
    freedom = (len(cells) - cells["family"].n_unique()) // divisions
    if freedom + 1 < LEAST_CLUSTERS:
        return Estimate(None, n=len(cells)), Estimate(None, n=len(cells))
    gains = pl.col("gain", "gain_right")
    theirs, ours = cells.select((gains - gains.mean().over("family")).round(9)).to_numpy().T
    noise = _noise(people.join(cells, on=keys, how="semi", maintain_order="left"))
    ceiling = math.sqrt(max(0, 1 - noise / (theirs @ theirs))) if noise is not None and theirs.any() else None
    if not (theirs.any() and ours.any()):
        return Estimate(None, n=len(cells)), Estimate(ceiling, n=len(cells))
    value = float(np.clip(theirs @ ours / math.sqrt((theirs @ theirs) * (ours @ ours)), -1, 1))
    middle, margin = math.atanh(value * (1 - 1e-12)), _NORMAL / math.sqrt(freedom - 2)
    ends = math.tanh(middle - margin), max(math.tanh(middle + margin), value)
    return Estimate(value, *ends, len(cells)), Estimate(ceiling, n=len(cells))


def _noise(people: pl.DataFrame) -> float | None:
    """Return the sum of squares that chance alone would give the cells' effects, about their families' means."""
    keys = ["family", "cell"]
    people = people.with_columns(WEIGHT / WEIGHT.sum().over(keys), cells=pl.col("cell").n_unique().over("family"))
    freedom = len(people) - people.n_unique(keys)
    if not freedom:
        return None
    residuals = people.select((pl.col("gain") - pl.mean("gain").over(keys)) ** 2)["gain"]
    own = people.select((1 - 1 / pl.col("cells")) * WEIGHT**2).to_series()
    loadings = people.group_by(*keys, "stratum").agg(pl.first("shared", "cells"), WEIGHT.sum())
    unequal = (pl.col("weight") ** 2).sum() - pl.sum("weight") ** 2 / pl.first("cells")
    controls = loadings.group_by("family", "stratum").agg(part=unequal * pl.first("shared"))["part"]
    return math.fsum(residuals) / freedom * math.fsum(own) + math.fsum(controls)
