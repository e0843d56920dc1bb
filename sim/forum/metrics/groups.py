"""Measures of the agents who share a label's value, such as a party."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product

import polars as pl

from agents.persona.cast import Cast
from sim.analysis.contrasts import ROUNDED, RUN
from sim.codes.metrics import code_measures
from sim.forum.metrics.arms import survey_measures
from sim.forum.metrics.beliefs import standing
from storage.errors import InputError, suggest
from storage.inputs.sheets import column_name
from storage.schemas.codes import CODES
from storage.schemas.forum import BELIEFS, COMMENTS, SURVEYS
from storage.schemas.run import METRICS
from storage.tables import Table

_MOST_LEVELS = 50


def levels_of(cast: Cast, labels: Sequence[str]) -> list[tuple[str, str]]:
    """Return each of some labels with each of its values, and refuse a label that no agent has."""
    known: dict[str, set[str]] = {}
    for label, _, level in {trait.partition("=") for persona in cast.originals for trait in persona.traits}:
        known.setdefault(label, set()).add(level)
    names = [label if label in known else column_name(label) for label in labels]
    for label, name in zip(labels, names, strict=True):
        if name not in known:
            hint = suggest(label, known) if known else "These agents have none."
            raise InputError(
                f"analysis.by: no agent has the label '{label}'. {hint} Labels are a card's `traits`, or the columns "
                "in population.labels."
            )
        if len(known[name]) > _MOST_LEVELS:
            raise InputError(f"analysis.by: '{label}' has over {_MOST_LEVELS} values. Group them in a new column.")
    return [(name, level) for name in dict.fromkeys(names) for level in sorted(known[name])]


def label_measures(
    tables: Mapping[Table, pl.LazyFrame],
    agents: pl.DataFrame,
    levels: Sequence[tuple[str, str]],
    whole: pl.DataFrame,
    options: Mapping[str, Sequence[str]],
    codes: Mapping[str, Sequence[str]],
) -> pl.DataFrame:
    """Return rows of `metrics` for each value of a label, in each arm and seed.

    Only what `whole` has for all agents is broken down. `options` are those of the surveys, and `codes` have labels.
    """
    grid = whole.filter(pl.col("group_by").is_null()).select("metric", *RUN, "instrument")
    runs, found = grid.select(RUN).unique(maintain_order=True), [METRICS.frame()]
    ends = tables[BELIEFS].filter(cause="end").collect()
    for label, level in levels:
        members = agents.filter(pl.col("traits").list.contains(f"{label}={level}"))["agent_id"].implode()
        own = pl.col("agent_id").is_in(members)
        comments = tables[COMMENTS].filter(pl.col("author_id").is_in(members), origin="agent")
        parts = [*_written(comments, runs), _believed(ends.filter(own), ends["claim"].unique(), runs, len(members[0]))]
        parts.append(survey_measures(tables[SURVEYS].filter(own), options))
        parts += [code_measures(tables[CODES], comments, codes, runs, 1)] if codes else []
        rows = pl.concat(map(METRICS.conform, parts)).filter(pl.col("group_by").is_null()).drop("instrument")
        kept = grid.join(rows, on=["metric", *RUN], maintain_order="left")
        found.append(METRICS.conform(kept.with_columns(ROUNDED, group_by=pl.lit(label), group=pl.lit(level))))
    return pl.concat(found)


def _written(comments: pl.LazyFrame, runs: pl.DataFrame) -> Iterator[pl.DataFrame]:
    score = pl.col("polarity_score")
    sums = comments.group_by(RUN).agg(pl.len(), value=score.mean(), n=score.count()).collect()
    sums = runs.join(sums, on=RUN, how="left").with_columns(pl.col("len", "n").fill_null(0))
    yield sums.with_columns(metric=pl.lit("comments"), value="len", n="len")
    yield sums.with_columns(metric=pl.lit("mean_polarity"))


def _believed(ends: pl.DataFrame, claims: pl.Series, runs: pl.DataFrame, size: int) -> pl.DataFrame:
    rows = []
    for run, claim in product(runs.iter_rows(named=True), claims):
        positions = ends.filter(claim=claim, **run)["position"].to_numpy()
        rows += [row | run | {"metric": f"{row['metric']}_{claim}"} for row in standing(positions, size)]
    return METRICS.frame(rows)
