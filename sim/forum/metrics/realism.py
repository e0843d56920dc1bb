"""Simulated threads beside the real ones of the same time, and real threads beside real ones as the floor."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np
import polars as pl

from agents.draws import digest
from agents.instruments.polarity import readable, valence
from agents.prose import words
from sim.analysis.metric import OVER_SEEDS, Metric, Unit, scale
from sim.forum.people.habits import Numbers
from sim.forum.site.timeline import Clock
from storage.corpus import Corpus
from storage.schemas.forum import GIVEAWAYS, REALISM
from storage.schemas.run import METRICS
from storage.tables import Row, Table

_MEASURES = {
    "thread_size": ("fitted", "the number of comments in a thread"),
    "depth": ("emergent", "how deep in its thread a comment lies"),
    "reply_delay": ("fitted", "the ticks between an item and a reply to it"),
    "author_activity": ("fitted", "the number of comments that an author writes"),
    "branching": ("emergent", "the number of replies to a comment"),
    "virality": ("emergent", "the mean distance between two items of a thread"),
    "length": ("model", "the number of words in a comment"),
    "polarity": ("model", "the tone of a comment"),
    "repetition": ("model", "the share of a comment's word triples that another has too"),
}
"""What is compared: where it comes from in a simulation, and what it is."""
_FOLDS = 5
_FEWEST, _MOST = 25, 2000
"""Comments on each side."""
_SHOWN = 10
_HABITS = {
    "starts in lower case": r"^[a-z]",
    "ends without a stop": r"\w$",
    "asks a question": r"\?",
    "exclaims": r"!",
    "has a link": r"https?://",
    "has a number": r"\d",
    "has an emoji": r"[\U0001f300-\U0001faff]",
    "has a dash": r"—|–| - ",
    "has an ellipsis": r"\.\.\.|…",
    "has brackets": r"\(",
    "has emphasis": r"\*\w",
    "has several paragraphs": r"\n",
    "quotes": r"(?m)^>|\"",
}
_MOST_TEXTS = 2000
_AT = pl.col("created_at").dt.epoch("us")

Samples: TypeAlias = Mapping[str, Numbers]


def realism(
    corpus: Corpus, comments: pl.LazyFrame, clock: Clock, runs: pl.DataFrame
) -> tuple[pl.DataFrame, dict[Table, pl.LazyFrame]]:
    """Return rows of `metrics` for each seed, and the tables `realism` and `giveaways`, for one arm's comments."""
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
    for measure, (basis, _) in _MEASURES.items():
        ours, theirs, earlier = (side[measure] for side in sides)
        if count or basis != "model":
            means = {n: float(s.mean()) if len(s) else None for n, s in (("simulated", ours), ("real", theirs))}
            distances = {"ks": _ks_distance(ours, theirs), "floor": _ks_distance(earlier, theirs)}
            counts = {"n_simulated": len(ours), "n_real": len(theirs)}
            yield {"measure": measure, "basis": basis} | counts | means | distances


def _ks_distance(one: Numbers, other: Numbers) -> float | None:
    """Return the greatest gap between two samples' distribution functions; None if either is empty."""
    from scipy.stats import ks_2samp  # It takes half a second to import.

    if not len(one) or not len(other):
        return None
    with np.errstate(divide="ignore"):  # For the p-value of two single values, which is not used.
        return round(float(ks_2samp(one, other, method="asymp").statistic), 10)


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


def told_apart(one: pl.DataFrame, other: pl.DataFrame) -> tuple[float | None, int, list[Row]]:
    """Return the AUC of telling two sets of comments apart, how many it rests on, and the most telling signs.

    Each thread gives both sides equally many comments, so its topic tells nothing. The classifier is scored on
    threads that it did not learn from.
    """
    texts = _balanced(one, other)
    if len(texts) < 2 * _FEWEST or texts["post_id"].n_unique() < _FOLDS:
        return None, len(texts), []
    from sklearn.feature_extraction.text import CountVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import roc_auc_score
    from sklearn.model_selection import GroupKFold, cross_val_predict

    vectorizer = CountVectorizer(analyzer=_signs, binary=True, min_df=3)
    signs, sides = vectorizer.fit_transform(texts["text"]), texts["first"].to_numpy()
    model = LogisticRegression(C=0.3, max_iter=500)
    odds = cross_val_predict(
        model, signs, sides, groups=texts["post_id"], cv=GroupKFold(_FOLDS), method="predict_proba"
    )
    ours, theirs = (np.asarray(signs[side].sum(axis=0)).ravel() / side.sum() for side in (sides, ~sides))
    gaps, names = np.arcsin(np.sqrt(ours)) - np.arcsin(np.sqrt(theirs)), vectorizer.get_feature_names_out()
    order = np.argsort(-gaps.round(6), kind="stable")
    telling = [*(n for n in order[:_SHOWN] if gaps[n] > 0), *(n for n in order[: -_SHOWN - 1 : -1] if gaps[n] < 0)]
    rows = [{"sign": names[n], "simulated": round(ours[n], 4), "real": round(theirs[n], 4)} for n in telling]
    return round(float(roc_auc_score(sides, odds[:, 1])), 3), len(texts), rows


def halves(real: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Deal each thread's comments out to two sides, by lot."""
    second = pl.int_range(pl.len()).over("post_id") % 2 == 1
    return _shuffled(real).filter(~second), _shuffled(real).filter(second)


def _balanced(one: pl.DataFrame, other: pl.DataFrame) -> pl.DataFrame:
    place = pl.int_range(pl.len()).over("post_id")
    first, second = (_shuffled(side).select("post_id", "text", place=place) for side in (one, other))
    pairs = first.join(second, on=["post_id", "place"], maintain_order="left").head(_MOST)
    return pl.concat(pairs.select("post_id", text=name, first=name == "text") for name in ("text", "text_right"))


def _shuffled(comments: pl.DataFrame) -> pl.DataFrame:
    written = comments.drop_nulls("text")
    return written.sort(pl.Series([digest(name) for name in written["comment_id"]], dtype=pl.Int64))


def _signs(text: str) -> Iterator[str]:
    said = words(text)
    yield from (f'says "{word}"' for word in said)
    yield from (f'starts with "{word}"' for word in said[:1])
    yield from (habit for habit, pattern in _HABITS.items() if re.search(pattern, text.strip()))
    size = max(1, len(said)).bit_length()
    yield f"has {2 ** (size - 1)} to {2**size - 1} words"


_DISTANCE = Unit("Kolmogorov-Smirnov distance: 0 is alike, 1 is apart")

_distance = partial(Metric, unit=_DISTANCE, interval=OVER_SEEDS, bounded=True)
_KINDS = {
    "ks": ("Distance from real threads", "the simulated and the real distribution of {}.", "simulated"),
    "floor_ks": ("Distance between real threads", "real threads before the start and after it, in {}.", "real"),
}
DEFINITIONS = (
    *(
        _distance(f"{prefix}_{name}", f"{title} in {name.replace('_', ' ')}", counts=f"{side} observations").means(
            f"The greatest gap between {between.format(meaning)}"
        )
        for prefix, (title, between, side) in _KINDS.items()
        for name, (_, meaning) in _MEASURES.items()
    ),
    Metric("detectability", "Detectability", scale(0, 1), "comments", OVER_SEEDS).means(
        "How often a simple classifier, shown an agent's comment and a real one, picks the agent's (its AUC). At 0.5 "
        "it only guesses, and at 1 it is never fooled."
    ),
    Metric("floor_detectability", "Detectability, real against real", scale(0, 1), "comments", OVER_SEEDS).means(
        "The same for two random halves of the real comments. It shows how far from 0.5 chance alone leads."
    ),
)
