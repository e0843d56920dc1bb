"""Who takes part in a forum, and measures of the agents who share a label's value, such as a party."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import polars as pl

from agents.persona.cast import Cast
from sim.analysis.contrasts import ROUNDED, RUN
from sim.analysis.metric import DIFFERENCE, OVER_SEEDS, SHARE, Metric
from sim.analysis.weights import WEIGHT, weighted_mean, with_weights
from sim.codes.metrics import READ, code_measures
from sim.forum.metrics.arms import survey_measures
from sim.forum.metrics.beliefs_and_rumours import Gaps, having, mean_position, standing, weights_of
from sim.forum.people.beliefs import starting_positions
from sim.forum.scenario import ForumScenario
from sim.forum.settings import check_known
from sim.forum.setup import ForumSetup
from storage.errors import InputError
from storage.inputs.sheets import column_name
from storage.schemas.codes import CODES
from storage.schemas.forum import ACTIONS, ASSIGNMENTS, BELIEFS, COMMENTS, EXPOSURES, POSTS, SURVEYS
from storage.schemas.mind import STATES
from storage.schemas.run import METRICS
from storage.tables import Table

_MOST_LEVELS = 50
_WHOSE = {COMMENTS: "author_id", **dict.fromkeys((SURVEYS, STATES, EXPOSURES, ASSIGNMENTS), "agent_id")}


def weighed(tables: Mapping[Table, pl.LazyFrame], agents: pl.DataFrame) -> dict[Table, pl.LazyFrame]:
    """Give what agents wrote, read, felt and answered their `weight`."""
    return {**tables, **{table: with_weights(tables[table], agents, column) for table, column in _WHOSE.items()}}


def groups_of(cast: Cast, names: Sequence[str]) -> list[str]:
    """Return the traits that some labels stand for, or values such as `party=Green`. Refuse one that no agent has."""
    known: dict[str, set[str]] = {}
    for trait in {trait for persona in cast.originals for trait in persona.traits}:
        known.setdefault(trait.partition("=")[0], set()).add(trait)
    groups = []
    for given, _, level in (name.partition("=") for name in names):
        label = given if given in known else column_name(given)
        problem = f"analysis.by: no agent has the label '{given}'. Labels are a card's `traits`, or population.labels."
        check_known(label, known, problem, "These agents have none.")
        if level:
            check_known(f"{label}={level}", known[label], f"analysis.by: no agent has '{given}={level}'.")
        elif len(known[label]) > _MOST_LEVELS:
            raise InputError(f"analysis.by: '{given}' has over {_MOST_LEVELS} values. Group them in a new column.")
        groups += [f"{label}={level}"] if level else sorted(known[label])
    return list(dict.fromkeys(groups))


def gaps_of(scenario: ForumScenario, cast: Cast) -> Gaps:
    """Return the two groups with which `analysis.by` begins, for each claim. The one that starts higher comes first."""
    by, primary = scenario.analysis.by, scenario.analysis.primary or ""
    pair = groups_of(cast, by[:2] if by and "=" in by[0] else by[:1])
    if len(pair) != 2:
        if primary.removeprefix(DIFFERENCE).startswith("gap_"):
            raise InputError(
                f"analysis.primary: {primary} needs two groups. Begin analysis.by with a label that has two values, or "
                f"with two values, as in [{', '.join(pair[:2] if pair[1:] else ('party=Left', 'party=Right'))}]."
            )
        return {}
    agents, gaps = cast.table(), {}
    for name, claim in scenario.claims.items():
        starts = starting_positions(name, claim, cast, 0)
        first, second = (mean_position(starts, weights_of(agents) * having(agents, trait)) for trait in pair)
        gaps[name] = (pair[1], pair[0]) if second > first else (pair[0], pair[1])
    return gaps


def group_notes(gaps: Gaps, agents: pl.DataFrame) -> Iterator[str]:
    """Say which way each gap is taken, and what weights have done."""
    for claim, (higher, lower) in gaps.items():
        yield f"gap_{claim} is the mean position of '{higher}' less that of '{lower}'."
    if agents["weight"].count():
        weights = weights_of(agents)
        yield (
            f"Means and shares over agents use the survey's weights, by which {len(weights):,} agents are worth "
            f"{weights.sum() ** 2 / (weights @ weights):,.0f} of equal weight. Counts, correlations and trials do not."
        )


def asked_measures(
    tables: Mapping[Table, pl.LazyFrame], runs: pl.DataFrame, setup: ForumSetup, ticks: int
) -> pl.DataFrame:
    """Return rows of `metrics` on what the scenario asks about: its surveys, and its codes as written and as read."""
    options = {name: q.options for s in setup.scenario.surveys for name, q in s.questions.items() if q.choice}
    found = [survey_measures(tables[SURVEYS], options)]
    if labels := {name: coder.labels for name, coder in setup.codebook.coders.items()}:
        found.append(code_measures(tables[CODES], tables[COMMENTS].filter(origin="agent"), labels, runs, ticks))
        read = tables[EXPOSURES].filter(pl.col("via") != "feed")  # A title that was scrolled past is not read.
        shares = code_measures(tables[CODES], read, labels, runs, ticks)
        found.append(shares.with_columns(metric=READ + pl.col("metric")))
    return pl.concat(found)


def label_measures(
    tables: Mapping[Table, pl.LazyFrame], setup: ForumSetup, groups: Sequence[str], whole: pl.DataFrame
) -> pl.DataFrame:
    """Return rows of `metrics` for each group, in each arm and seed. Only what `whole` has for all is broken down."""
    agents = setup.crowd.table()
    grid = whole.filter(pl.col("group_by").is_null()).select("metric", *RUN, "instrument")
    runs, found = grid.select(RUN).unique(maintain_order=True), [METRICS.frame()]
    ends = _final_positions(tables[BELIEFS], runs, len(agents))
    for trait in groups:
        label, _, level = trait.partition("=")
        inside = having(agents, trait)
        members, weights = agents["agent_id"].filter(inside).implode(), weights_of(agents)[inside]
        own = {**tables, **{table: tables[table].filter(pl.col(who).is_in(members)) for table, who in _WHOSE.items()}}
        believed = [
            row | {"arm": arm, "seed": seed, "metric": f"{row['metric']}_{claim}"}
            for (arm, seed, claim), positions in ends.items()
            for row in standing(positions[inside], weights)
        ]
        parts = [
            *_written(own[COMMENTS].filter(origin="agent"), runs),
            participation(own, agents.filter(inside), runs),
            METRICS.frame(believed),
            asked_measures(own, runs, setup, ticks=1),
        ]
        rows = pl.concat(map(METRICS.conform, parts)).filter(pl.col("group_by").is_null()).drop("instrument")
        kept = grid.join(rows, on=["metric", *RUN], maintain_order="left")
        found.append(METRICS.conform(kept.with_columns(ROUNDED, group_by=pl.lit(label), group=pl.lit(level))))
    return pl.concat(found)


def participation(tables: Mapping[Table, pl.LazyFrame], agents: pl.DataFrame, runs: pl.DataFrame) -> pl.DataFrame:
    """Return the shares of some agents who wrote nothing and who left, as rows of `metrics`."""
    weights = agents.select("agent_id", WEIGHT.fill_null(1))

    def share(events: pl.LazyFrame) -> pl.DataFrame:
        people = events.select(*RUN, "agent_id").unique().collect().join(weights, on="agent_id")
        found = runs.join(people.group_by(RUN).agg(WEIGHT.sum()), on=RUN, how="left", maintain_order="left")
        return found.with_columns(value=WEIGHT.fill_null(0) / weights["weight"].sum(), n=len(agents))

    written = (tables[kind].filter(origin="agent").select(*RUN, agent_id="author_id") for kind in (POSTS, COMMENTS))
    silent = share(pl.concat(written)).with_columns(metric=pl.lit("silent_share"), value=1 - pl.col("value"))
    left = share(tables[ACTIONS].filter(action="leave")).with_columns(metric=pl.lit("left_share"))
    return METRICS.conform(pl.concat([silent, left])).with_columns(ROUNDED)


def _written(comments: pl.LazyFrame, runs: pl.DataFrame) -> Iterator[pl.DataFrame]:
    score = pl.col("polarity_score")
    sums = comments.group_by(RUN).agg(pl.len(), value=weighted_mean(score), n=score.count()).collect()
    sums = runs.join(sums, on=RUN, how="left").with_columns(pl.col("len", "n").fill_null(0))
    yield sums.with_columns(metric=pl.lit("comments"), value="len", n="len")
    yield sums.with_columns(metric=pl.lit("mean_polarity"))


def _final_positions(beliefs: pl.LazyFrame, runs: pl.DataFrame, size: int) -> dict[tuple[object, ...], np.ndarray]:
    """Return each agent's last position by its number, for each arm, seed and claim; NaN where it has none."""
    ends = beliefs.filter(cause="end").with_columns(number=pl.col("agent_id").str.slice(1).cast(pl.Int64)).collect()
    found = {(*run, claim): np.full(size, np.nan) for run in runs.rows() for claim in ends["claim"].unique()}
    for key, rows in ends.group_by(*RUN, "claim"):
        found[key][rows["number"].to_numpy()] = rows["position"]
    return found


DEFINITIONS = (
    Metric("silent_share", "Share who never wrote", SHARE, "agents", OVER_SEEDS, bounded=True).means(
        "The share of all agents who wrote no post and no comment."
    ),
    Metric("left_share", "Share who left", SHARE, "agents", OVER_SEEDS, bounded=True).means(
        "The share of all agents who left for good, as `forum.experience` assumes that some do. A ban is not counted."
    ),
)
