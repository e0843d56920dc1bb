"""How well agents imitate real users. Each is a mean for each user, and then over users."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import polars as pl

from sim.analysis.intervals import clustered_mean
from sim.analysis.metric import SHARE, Metric, bootstrap, count, minus, scale
from storage.schemas.run import METRICS
from storage.tables import Row

_ENTRANT = ("model", "method", "defence")
_LENGTHS = {10: "1 to 10 words", 30: "11 to 30 words", 100: "31 to 100 words", 2**62: "over 100 words"}


def imitation_metrics(imitations: pl.DataFrame, scores: pl.DataFrame) -> pl.DataFrame:
    """Return `metrics` rows: pooled, by seed, by the true comment's length, and paired with the first entrant."""
    costs = [
        imitations.with_columns(metric=pl.lit(name), value=value.cast(pl.Float64))
        for name, value in (("tokens_per_comment", pl.col("tokens")), ("failure_rate", pl.col("outcome") != "ok"))
    ]
    lengths = imitations.unique("sample_id").select("sample_id", words=pl.col("true_text").str.count_matches(r"\S+"))
    values = pl.concat([scores, *costs], how="diagonal").join(lengths, on="sample_id", maintain_order="left")
    rows: list[Row] = []
    for (metric, instrument), measured in values.group_by("metric", "instrument", maintain_order=True):
        parts = measured.partition_by(_ENTRANT, maintain_order=True)
        for part in parts:
            labels = {"metric": metric, "instrument": instrument, **part.select(_ENTRANT).row(0, named=True)}
            rows += [labels | row for row in (*_breakdown(part), *_against(parts[0], part))]
    return METRICS.frame(rows)


def _over_users(scores: pl.DataFrame) -> Row:
    known = scores.drop_nulls("value")
    users = known.sort("value").group_by("agent_id").agg(pl.mean("value").round(12))
    return vars(replace(clustered_mean(users, pl.col("value"), cluster="agent_id"), n=len(known)))


def _breakdown(scores: pl.DataFrame) -> Iterator[Row]:
    yield _over_users(scores)
    for (seed,), part in scores.group_by("seed", maintain_order=True):
        yield {"seed": seed, **_over_users(part)}
    for least, (most, group) in zip((-1, *_LENGTHS), _LENGTHS.items(), strict=False):
        if len(part := scores.filter(pl.col("words").is_between(least, most, closed="right"))):
            yield {"group_by": "length", "group": group, **_over_users(part)}


def _against(first: pl.DataFrame, scores: pl.DataFrame) -> Iterator[Row]:
    """Yield the paired difference from the first entrant, on the samples that both have a score for."""
    if scores is not first:
        pairs = scores.join(first.select("seed", "sample_id", baseline="value"), on=["seed", "sample_id"])
        differences = pairs.with_columns(pl.col("value") - pl.col("baseline"))
        yield {"group_by": "difference", "group": minus(first, scores), **_over_users(differences)}


_of_samples = partial(Metric, counts="comments", interval=bootstrap("users"))
_OVERLAPS = {"1": "words", "2": "pairs of words", "l": "the longest common sequence of words"}
_JUDGED = {
    "ss": ("meaning and stance", "how close the comment is to the real one in meaning and stance"),
    "ci": ("fit to the thread", "how well the comment fits its thread"),
    "ls": ("style", "how close the comment is to the real one in style"),
    "mean": ("mean", "meaning and stance, fit to the thread and style, as their mean"),
}

DEFINITIONS = (
    *(
        _of_samples(f"rouge_{kind}", f"ROUGE-{kind.upper()}", scale(0, 1)).means(
            f"The overlap of the agent's comment with the real one, in {what}, as an F-measure."
        )
        for kind, what in _OVERLAPS.items()
    ),
    _of_samples("bertscore", "BERTScore", scale(0, 1)).means(
        "How close the agent's comment is to the real one in an encoder's token vectors, as an F-measure."
    ),
    *(
        _of_samples(f"judge_{name}", f"Judge's score for {title}", scale(1, 5)).means(f"A model's score for {what}.")
        for name, (title, what) in _JUDGED.items()
    ),
    _of_samples("polarity_match", "Same tone", SHARE).means("The share of comments that have the real one's polarity."),
    _of_samples("tokens_per_comment", "Tokens for a comment", count("tokens")).means(
        "The mean number of tokens read and written for a comment."
    ),
    _of_samples("failure_rate", "Failed comments", SHARE).means(
        "The share of comments that the model failed to write."
    ),
)
