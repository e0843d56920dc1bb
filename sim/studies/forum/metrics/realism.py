"""Sets simulated threads beside the real ones of the same time, and real threads beside real ones as the floor."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import TypeAlias

import numpy as np
import polars as pl

from agents.instruments.valence import readable, valence
from sim.forum.behaviour.habits import Numbers
from sim.forum.platform.timeline import Clock
from sim.studies.forum.metrics.detectability import halves, told_apart
from storage.corpus import Corpus
from storage.schemas.forum import GIVEAWAYS, REALISM
from storage.schemas.run import METRICS
from storage.tables import Row, Table

BASIS = {
    "thread_size": "fitted",
    "depth": "emergent",
    "reply_delay": "fitted",
    "author_activity": "fitted",
    "branching": "emergent",
    "virality": "emergent",
    "length": "model",
    "polarity": "model",
    "repetition": "model",
}
_MOST_TEXTS = 2000
_AT = pl.col("created_at").dt.epoch("us")

Samples: TypeAlias = Mapping[str, Numbers]


def ks_distance(one: Numbers, other: Numbers) -> float | None:
    """Return the greatest gap between two samples' distribution functions; None if either is empty."""
    from scipy.stats import ks_2samp  # It takes half a second to import.

    if not len(one) or not len(other):
        return None
    with np.errstate(divide="ignore"):  # For the p-value of two single values, which is not used.
        return round(float(ks_2samp(one, other, method="asymp").statistic), 10)


def realism(
    corpus: Corpus, comments: pl.LazyFrame, clock: Clock, runs: pl.DataFrame
) -> tuple[pl.DataFrame, dict[Table, pl.LazyFrame]]:
    """Return rows of `metrics` for each seed, and the tables `realism` and `giveaways`.

    Args:
        corpus: The whole corpus.
        comments: One arm's comments.
        clock: The run's clock.
        runs: That arm with each of its seeds.
    """
    start, end = clock.start, clock.time(clock.ticks)
    real_comments = corpus.comments.drop_nulls("depth")
    # A run too short for its own posts to get comments is judged on the threads that it opened with too.
    posts = _posts(corpus, start, end)
    reach = 0 if len(_written(real_comments, posts, start, end)) else clock.life
    posts = _posts(corpus, start - reach, end)
    real = _Side(posts, real_comments, start, end, clock.step)
    before = _Side(_posts(corpus, 2 * start - end - reach, start), real_comments, 2 * start - end, start, clock.step)
    rows: list[Row] = []
    detected: list[Row] = []
    giveaways: list[Row] = []
    for run in runs.iter_rows(named=True):
        simulated = _Side(posts, comments.filter(seed=run["seed"]).collect(), start, end, clock.step)
        rows += [run | row for row in _compared(simulated, real, before)]
        if simulated.texts:
            auc, count, signs = told_apart(simulated.written, real.written)
            detected.append(run | {"metric": "detectability", "value": auc, "n": count})
            giveaways += [run | sign for sign in signs]
    if detected:
        auc, count, _ = told_apart(*halves(real.written))
        detected += [row | {"metric": "floor_detectability", "value": auc, "n": count} for row in detected]
    found = pl.DataFrame(rows, schema={**REALISM.schema, "seed": pl.Int64})
    metrics = (
        METRICS.conform(found.with_columns(metric=prefix + pl.col("measure"), value=column, n=count))
        for prefix, column, count in (("ks_", "ks", "n_simulated"), ("floor_ks_", "floor", "n_real"))
    )
    means = found.drop("seed", "variant").group_by("arm", "measure", "basis", maintain_order=True).mean()
    table = REALISM.conform(means.with_columns(pl.col(pl.Float64).round(10)))
    tables = {REALISM: table.lazy(), GIVEAWAYS: GIVEAWAYS.frame(giveaways).lazy()}
    return pl.concat([*metrics, METRICS.frame(detected)]), tables


class _Side:
    """The comments that some threads got in a span of time."""

    def __init__(self, posts: pl.DataFrame, comments: pl.DataFrame, start: int, end: int, step: int) -> None:
        written = _written(comments, posts, start, end)
        if "origin" in written.columns:
            written = written.filter(origin="agent")
        parents = comments.select(parent_id="comment_id", parent_at="created_at")
        written = written.join(parents, on="parent_id", how="left", maintain_order="left")
        waits = _AT - pl.coalesce("parent_at", "posted").dt.epoch("us")
        texts = written["text"].drop_nulls()
        self.written = written
        self.texts = _spread(texts.to_list(), _MOST_TEXTS)
        self.samples: Samples = {
            "thread_size": _counts(posts["post_id"], written["post_id"]),
            "depth": written["depth"].to_numpy(),
            "reply_delay": written.select(((waits + step - 1) // step).clip(1)).to_series().to_numpy(),
            "author_activity": written["author_id"].drop_nulls().unique_counts().to_numpy(),
            "branching": _counts(written["comment_id"], written["parent_id"]),
            "virality": np.array(list(viralities(written))),
            "length": texts.str.count_matches(r"\S+").to_numpy(),
        }


def _compared(simulated: _Side, real: _Side, before: _Side) -> Iterator[Row]:
    count = min(len(side.texts) for side in (simulated, real))
    sides = [
        {**s.samples, **_of_text(_spread(s.texts, count), s.texts if count else ())} for s in (simulated, real, before)
    ]
    for measure, basis in BASIS.items():
        ours, theirs, earlier = (side[measure] for side in sides)
        if count or basis != "model":
            means = {n: float(s.mean()) if len(s) else None for n, s in (("simulated", ours), ("real", theirs))}
            distances = {"ks": ks_distance(ours, theirs), "floor": ks_distance(earlier, theirs)}
            yield (
                {"measure": measure, "basis": basis, "n_simulated": len(ours), "n_real": len(theirs)}
                | means
                | distances
            )


def _posts(corpus: Corpus, start: int, end: int) -> pl.DataFrame:
    return corpus.posts.filter(_AT.is_between(start, end, closed="left")).select("post_id", posted="created_at")


def _written(comments: pl.DataFrame, posts: pl.DataFrame, start: int, end: int) -> pl.DataFrame:
    return comments.filter(_AT.is_between(start, end, closed="left")).join(posts, on="post_id", maintain_order="left")


def _counts(names: pl.Series, mentions: pl.Series) -> Numbers:
    return names.replace_strict(*mentions.drop_nulls().value_counts(), default=0, return_dtype=pl.Int64).to_numpy()


def viralities(comments: pl.DataFrame) -> Iterator[float]:
    """Yield each thread's structural virality: the mean distance between two of its items (Goel et al. 2016).

    The edge above a comment lies on the path between each item of its subtree and each item outside it.
    """
    deepest_first = comments.sort("depth", descending=True).group_by("post_id", maintain_order=True)
    for names, parents in deepest_first.agg("comment_id", "parent_id").drop("post_id").iter_rows():
        sizes, items = dict.fromkeys(names, 1), len(names) + 1
        for name, parent in zip(names, parents, strict=True):
            if parent in sizes:
                sizes[parent] += sizes[name]
        yield 2 * sum(size * (items - size) for size in sizes.values()) / (items * (items - 1))


def _of_text(equal_sample: Sequence[str], texts: Sequence[str]) -> Samples:
    """Repetition is the share of a comment's word triples that another has too, so its samples must be of one size."""
    words = [re.findall(r"\w+", text.lower()) for text in equal_sample]
    triples = [set(zip(w, w[1:], w[2:], strict=False)) for w in words if len(w) > 2]
    uses = Counter(triple for own in triples for triple in own)
    return {
        "polarity": np.array([valence(text) for text in texts if readable(text)]),
        "repetition": np.array([sum(uses[triple] > 1 for triple in own) / len(own) for own in triples]),
    }


def _spread(texts: Sequence[str], most: int) -> list[str]:
    count = min(most, len(texts))
    return [texts[place * len(texts) // count] for place in range(count)]
