"""Characters from books, as a judge sees them.

Intervals are over conversations, since one conversation's turns hang together. Frames come with a column `sitting`,
which all copies of a character share, so that their conversations on one script count once.
"""

from collections.abc import Iterator, Mapping
from functools import partial

import polars as pl

from sim.analysis.intervals import LEAST_CLUSTERS, clustered_mean
from sim.analysis.metric import SHARE, Metric, bootstrap, count, gap, scale
from storage.schemas.mind import STAGES
from storage.schemas.run import CALLS, METRICS
from storage.schemas.studies import COMPARISONS, LINEUPS, REPLIES
from storage.tables import Row, Table

_CRITERIA = {
    "persona_consistency": "how well manner and conduct fit the character",
    "knowledge_accuracy": "how well what is said fits what the character knows",
    "conversation_quality": "how fluent and engaging the conversation is",
}
HEADLINE = (*_CRITERIA, "detection_rate", "calls_per_reply")

_SITTING = ["seed", "agent_id", "sitting"]


def character_metrics(tables: Mapping[Table, pl.DataFrame], writers: Mapping[str, str], judge: str) -> pl.DataFrame:
    """Return each method's scores, its lead over each other method, how often it is found out, and its cost."""
    scores, costs = _both_orders(tables[COMPARISONS]), _costs(tables[REPLIES], tables[CALLS])
    found = pl.col("picked") == pl.col("generated")
    rows = []
    for method, model in writers.items():
        found_out = _estimate("detection_rate", tables[LINEUPS].filter(arm=method), found)
        judged = [{**row, "instrument": judge} for row in (*_scores(scores, method), found_out)]
        cost = _estimate("calls_per_reply", costs.filter(arm=method), pl.col("calls"))
        rows += [{**row, "method": method, "model": model} for row in (*judged, cost)]
    rows.append({**_estimate("order_bias", scores, pl.col("order_bias")), "instrument": judge})
    return METRICS.frame(rows)


def character_notes(tables: Mapping[Table, pl.DataFrame]) -> Iterator[str]:
    """Say what failed or was left out, and what chance would give."""
    for table, what in (
        (REPLIES, "replies failed, and their conversations were not compared"),
        (COMPARISONS, "rows of the judge's scores are missing, and their pairs are left out in both orders"),
        (LINEUPS, "line-ups got no answer"),
    ):
        if failed := (tables[table]["outcome"] != "ok").sum():
            yield f"{failed:,} of {len(tables[table]):,} {what}."
    if len(lineups := tables[LINEUPS]):
        yield f"A judge that guesses has a detection rate of 1 in {len(lineups['lines'][0])}."
    skipped = tables[STAGES].filter(pl.col("note").str.starts_with("skipped: the character"))
    for agent, stage, note in skipped.select("agent_id", "stage", "note").unique().sort(pl.all()).head(5).iter_rows():
        yield f"For agent {agent}, the stage '{stage}' was {note}."
    if tables[REPLIES]["sitting"].n_unique() < LEAST_CLUSTERS:
        yield f"Intervals need at least {LEAST_CLUSTERS} conversations."


def _both_orders(comparisons: pl.DataFrame) -> pl.DataFrame:
    """Return one row per method, opponent and conversation: its mean over the two orders."""
    pair = (*_SITTING, "method", "against")
    overall = pl.mean_horizontal(*_CRITERIA)
    return (
        comparisons.filter(outcome="ok")
        .filter(pl.len().over(pair) == 2)
        .group_by(pair)
        .agg(pl.col(*_CRITERIA).mean(), order_bias=pl.when("shown_first").then(overall).otherwise(-overall).sum())
    )


def _scores(scores: pl.DataFrame, method: str) -> Iterator[Row]:
    own = scores.filter(method=method)
    paired = own.join(scores, left_on=[*_SITTING, "method", "against"], right_on=[*_SITTING, "against", "method"])
    for criterion in _CRITERIA:
        yield _estimate(criterion, own, pl.col(criterion))
        for other in sorted(own["against"].unique()):
            lead = pl.col(criterion) - pl.col(f"{criterion}_right")
            estimate = _estimate(f"{criterion}_lead", paired.filter(against=other), lead)
            yield {**estimate, "group_by": "against", "group": other}


def _costs(replies: pl.DataFrame, calls: pl.DataFrame) -> pl.DataFrame:
    turn = ["seed", "arm", "tick", "agent_id"]
    made = calls.filter(~pl.col("purpose").str.starts_with("lineup")).group_by(turn).agg(calls=pl.len())
    return replies.join(made, on=turn, how="left").with_columns(pl.col("calls").fill_null(0))


def _estimate(metric: str, frame: pl.DataFrame, value: pl.Expr) -> Row:
    return {"metric": metric, **vars(clustered_mean(frame, value, cluster="sitting"))}


_of_talks = partial(Metric, counts="comparisons", interval=bootstrap("conversations"), study="character")
DEFINITIONS = (
    *(
        _of_talks(name, name.replace("_", " ").capitalize(), scale(0, 10)).means(
            f"The judge's score for {what}, as the mean of both orders of showing."
        )
        for name, what in _CRITERIA.items()
    ),
    *(
        _of_talks(f"{name}_lead", f"Lead in {name.replace('_', ' ')}", gap(0, 10, decimals=2), kind="effect").means(
            "A method's score less that of the method shown beside it."
        )
        for name in _CRITERIA
    ),
    _of_talks("detection_rate", "Generated lines found out", SHARE, counts="line-ups").means(
        "How often the judge picks the generated line from among real ones. Lower is better."
    ),
    _of_talks("calls_per_reply", "Calls for a reply", count("calls"), counts="replies").means(
        "The mean number of model calls."
    ),
    _of_talks("order_bias", "The judge's bias for the first shown", gap(0, 10, decimals=2), kind="effect").means(
        "A conversation's score when it is shown first, less its score when it is shown second."
    ),
)
