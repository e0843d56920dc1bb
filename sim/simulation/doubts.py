"""What a finished run must say about its model's answers, since its figures would not show it."""

from collections import Counter
from collections.abc import Iterator, Mapping

import polars as pl

from agents.models.reasoning import markup_in
from storage.journal import Journal
from storage.schemas.forum import SURVEYS
from storage.schemas.run import CALLS
from storage.tables import Table

_MANY = 0.1
_MOST_NAMED = 5


def doubts(tables: Mapping[Table, pl.LazyFrame], journal: Journal) -> Iterator[str]:
    """Yield a note for each kind of answer that a reader should look into."""
    if tags := Counter(filter(None, map(markup_in, journal.texts_with("<[◁")))):
        yield (
            f"Markup that may be a model's reasoning, such as {tags.most_common(1)[0][0]}, is left in "
            f"{tags.total():,} of the answers. Read some, and turn reasoning off or have the server parse it."
        )
    if lost := _often(_last_attempts(tables[CALLS]), pl.col("outcome").is_in(["ok", "truncated"]).not_()):
        yield f"Many calls gave no usable answer: {lost}. The results leave them out. See `outcome` in `calls`."
    if SURVEYS in tables and (lost := _often(tables[SURVEYS].with_columns(what="question"), pl.col("outcome") != "ok")):
        yield f"Many survey answers could not be used: {lost}. The results leave them out. See `outcome` in `surveys`."


def _last_attempts(calls: pl.LazyFrame) -> pl.LazyFrame:
    place = ("variant", "seed", "arm", "tick", "agent_id", "purpose")
    last = calls.select(*place, "attempt", "outcome").filter(pl.col("attempt") == pl.col("attempt").max().over(place))
    # A purpose stands after the names of its forks, and before that of its question.
    return last.with_columns(what=pl.col("purpose").str.extract(r"([^/:]*)[^/]*$"))


def _often(rows: pl.LazyFrame, failed: pl.Expr) -> str:
    """Describe each `what` of which more than a tenth failed."""
    counts = rows.group_by("what").agg(
        lost=failed.sum(), count=pl.len(), how=pl.col("outcome").filter(failed).mode().min()
    )
    many = counts.filter(pl.col("lost") > _MANY * pl.col("count")).sort("lost", "what", descending=[True, False])
    found = many.head(_MOST_NAMED).collect().rows()
    return "; ".join(f"{lost:,} of {count:,} for '{what}', mostly {how}" for what, lost, count, how in found)
