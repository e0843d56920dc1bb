"""How far planted comments travel in a live forum, and whom they turn."""

import polars as pl

from sim.analysis.metric import OVER_SEEDS, SHARE, Metric, count
from storage.schemas.run import METRICS
from storage.schemas.trials import PLANTINGS

_RUN = ("seed", "arm")
_COMMENT, _AGENT = (*_RUN, "comment_id"), (*_RUN, "agent_id")


def plantings(comments: pl.LazyFrame, exposures: pl.LazyFrame) -> pl.DataFrame:
    """Return the `plantings` table: each planted comment, with how many agents were shown it."""
    planted = _planted(comments)
    reach = _readings(exposures, planted).group_by(_COMMENT).agg(reach=pl.col("agent_id").n_unique())
    found = planted.join(reach, on=_COMMENT, how="left", maintain_order="left")
    return PLANTINGS.conform(found.with_columns(pl.col("reach").fill_null(0))).collect()


def reach_metrics(comments: pl.LazyFrame, exposures: pl.LazyFrame, clean: str | None, instrument: str) -> pl.DataFrame:
    """Return rows of `metrics` for each seed and arm that plants: the mean reach, and the flip rates.

    A flip is a comment whose polarity is not that of the same agent's comment in the same tick of the arm
    `clean`. It is at first hand if the agent had read a planted comment. It is at second hand if the agent
    had not, but had read what such a reader wrote afterwards.
    """
    reach = plantings(comments, exposures).group_by(_RUN, maintain_order=True).agg(value=pl.mean("reach"), n=pl.len())
    rows = [reach.with_columns(metric=pl.lit("reach"))]
    if clean:
        flips = _flips(comments, exposures, clean)
        for hand in ("first", "second"):
            rates = flips.filter(hand=hand).group_by(_RUN).agg(value=pl.mean("flipped"), n=pl.len())
            rates = reach.select(_RUN).join(rates, on=_RUN, how="left", maintain_order="left")
            labels = {"metric": pl.lit(f"{hand}_hand_flip_rate"), "instrument": pl.lit(instrument)}
            rows.append(rates.with_columns(pl.col("n").fill_null(0), **labels))
    return pl.concat(map(METRICS.conform, rows))


def _planted(comments: pl.LazyFrame) -> pl.LazyFrame:
    return comments.filter(pl.col("origin").is_in(["noise", "placebo"]))


def _readings(exposures: pl.LazyFrame, of: pl.LazyFrame) -> pl.LazyFrame:
    return exposures.join(of.select(_COMMENT), on=_COMMENT, how="semi")


def _after_reading(own: pl.LazyFrame, exposures: pl.LazyFrame, of: pl.LazyFrame) -> pl.LazyFrame:
    """Return the agents' comments that were written once their authors had read any of some others."""
    first = _readings(exposures, of).group_by(_AGENT).agg(since=pl.min("tick"))
    return own.join(first, on=_AGENT).filter(pl.col("tick") >= pl.col("since")).drop("since")


def _flips(comments: pl.LazyFrame, exposures: pl.LazyFrame, clean: str) -> pl.DataFrame:
    own = comments.filter(origin="agent").select(*_COMMENT, "tick", "polarity", agent_id="author_id")
    first = _after_reading(own, exposures, _planted(comments))
    second = _after_reading(own.join(first, on=_COMMENT, how="anti"), exposures, first)
    reached = pl.concat([first.with_columns(hand=pl.lit("first")), second.with_columns(hand=pl.lit("second"))])
    twins = own.filter(arm=clean).select("seed", "comment_id", clean="polarity")
    pairs = reached.join(twins, on=["seed", "comment_id"]).drop_nulls(["polarity", "clean"])
    return pairs.select(*_RUN, "hand", flipped=pl.col("polarity") != pl.col("clean")).collect()


DEFINITIONS = (
    Metric("reach", "Reach of a planted comment", count("agents"), "planted comments", OVER_SEEDS).means(
        "The mean number of agents who were shown a planted comment in a live forum."
    ),
    *(
        Metric(f"{hand}_hand_flip_rate", f"Flips at {hand} hand", SHARE, "comments", OVER_SEEDS).means(
            f"Of the comments by agents who had read {what}, the share whose tone is not that of the same comment "
            "in the clean arm."
        )
        for hand, what in (("first", "a planted comment"), ("second", "only what its readers wrote afterwards"))
    ),
)
