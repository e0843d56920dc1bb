"""A forum's arms. `diff_` before any of these names gives an arm's value less the control's, in the same seed.

To add a metric, write a function under `@_measure`. Its docstring is the metric's meaning.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Literal, TypeAlias

import polars as pl

from sim.analysis.contrasts import MOST_WINDOWS, ROUNDED, RUN, window_of_tick
from sim.analysis.metric import CORRELATION, OVER_SEEDS, SHARE, Metric, Unit, count, scale, tally
from sim.analysis.weights import WEIGHT, weighted_mean, weighted_sd
from sim.forum.site.timeline import Clock
from storage.schemas.forum import COMMENTS, EXPOSURES, POSTS
from storage.schemas.mind import STATES
from storage.schemas.run import METRICS
from storage.tables import Table

_KEYS = (*RUN, "window")


class _Windowed:
    """A run's tables, in which each row has its `window`. The whole run is measured as one window."""

    def __init__(self, tables: Mapping[Table, pl.LazyFrame], clock: Clock, windows: int) -> None:
        window = window_of_tick(clock.ticks, windows).alias("window")
        ticks = pl.DataFrame({"tick": range(clock.ticks)})
        self.clock = clock
        self.windows = ticks.group_by(window, maintain_order=True).agg(first=pl.min("tick"))
        self.posts = tables[POSTS]
        self.comments = tables[COMMENTS].with_columns(window)
        self.own = self.comments.filter(origin="agent")
        self.replies = replies(self.posts, self.comments)
        self.states = tables[STATES].with_columns(window)
        self.readings = tables[EXPOSURES].with_columns(window)
        """A row for each item that was read in a tick, with its readers as `len`, and the sum of their `weight`."""


_Compute: TypeAlias = Callable[[_Windowed], pl.LazyFrame]
"""Returns `value` and `n` for each arm, seed and window."""
_Needs: TypeAlias = Literal["text", "polarity"] | None
_MEASURES: list[tuple[Metric, _Compute, _Needs]] = []


def _measure(name: str, title: str, unit: Unit, counts: str, needs: _Needs = None) -> Callable[[_Compute], _Compute]:
    """Make a function a metric. One that `needs` anything is left out of a run without text."""

    def add(compute: _Compute) -> _Compute:
        meaning = " ".join(str(compute.__doc__).split())
        _MEASURES.append((Metric(name, title, unit, counts, OVER_SEEDS).means(meaning), compute, needs))
        return compute

    return add


def arm_measures(
    tables: Mapping[Table, pl.LazyFrame], runs: pl.DataFrame, clock: Clock, instrument: str | None
) -> pl.DataFrame:
    """Return rows of `metrics` for each arm and seed of `runs`. `instrument` is None in a run without text."""
    read = tables[EXPOSURES].filter(pl.col("via") != "feed")
    readings = read.group_by(*RUN, "tick", "via", "post_id", "comment_id").agg(pl.len(), WEIGHT.sum())
    tables = {**tables, EXPOSURES: readings.collect().lazy()}
    whole = _measured(_Windowed(tables, clock, 1), runs, instrument)
    windows = _measured(_Windowed(tables, clock, MOST_WINDOWS), runs, instrument)
    by_tick = windows.with_columns(group_by=pl.lit("tick"), group="window")
    return pl.concat(map(METRICS.conform, (whole, by_tick)))


def _measured(forum: _Windowed, runs: pl.DataFrame, instrument: str | None) -> pl.DataFrame:
    grid = runs.join(forum.windows.select("window"), how="cross", maintain_order="left_right")
    return pl.concat(
        grid.join(compute(forum).collect(), on=_KEYS, how="left", maintain_order="left").select(
            *_KEYS,
            metric=pl.lit(record.name),
            instrument=pl.lit(instrument if needs == "polarity" else None, pl.String),
            value=ROUNDED.fill_null(0) if record.unit.whole else ROUNDED,
            n=pl.col("n").fill_null(0).cast(pl.Int64),
        )
        for record, compute, needs in _MEASURES
        if instrument or not needs
    )


@_measure("comments", "Comments written", tally("comments"), "comments")
def _comments(forum: _Windowed) -> pl.LazyFrame:
    """How many comments the agents wrote."""
    return forum.own.group_by(_KEYS).agg(value=pl.len(), n=pl.len())


@_measure("cascade_size", "Thread size", count("comments"), "threads")
def _cascade_size(forum: _Windowed) -> pl.LazyFrame:
    """The mean number of agents' comments so far, in the threads that grew."""
    growth = forum.own.group_by(*_KEYS, "post_id").len().sort("window")
    return _mean(growth.with_columns(pl.col("len").cum_sum().over(*RUN, "post_id"), weight=1.0), "len")


@_measure("attention_gini", "Inequality of attention (Gini)", scale(0, 1), "open threads")
def _attention_gini(forum: _Windowed) -> pl.LazyFrame:
    """How unevenly readers spread over the open threads: 0 is evenly, and 1 is all in one thread."""
    opens = pl.col("tick") + ~pl.col("origin").is_in(["planted", "bot"])
    closes = (pl.col("created_at").dt.epoch("us") + forum.clock.life - forum.clock.start) // forum.clock.step
    lives = forum.posts.select(*RUN, opens=opens, closes=closes).join(forum.windows.lazy(), how="cross")
    overlap = (pl.col("opens") <= pl.col("window")) & (pl.col("closes") >= pl.col("first"))
    threads = lives.filter(overlap).group_by(_KEYS).agg(n=pl.len().cast(pl.Int64))
    readers = forum.readings.filter(via="opened").group_by(*_KEYS, "post_id").agg(pl.sum("len").cast(pl.Int64))
    behind = (pl.col("len").sort(descending=True) * pl.int_range(pl.len())).sum() / pl.sum("len")
    ranks = readers.group_by(_KEYS).agg(behind=behind).join(threads, on=_KEYS)
    return ranks.with_columns(value=1 - (2 * pl.col("behind") + 1) / pl.col("n"))


@_measure("degree_assortativity", "Assortativity by activity", CORRELATION, "replies")
def _degree_assortativity(forum: _Windowed) -> pl.LazyFrame:
    """Whether busy agents answer busy agents: the correlation, over replies, of the replies the two gave and got."""
    ends = pl.concat(forum.replies.select(*RUN, author_id=end) for end in ("author_id", "addressee"))
    return _correlated(forum, ends.group_by(*RUN, "author_id").agg(trait=pl.len().cast(pl.Float64)))


@_measure("planted_exposure", "Exposure to planted comments", SHARE, "readings")
def _planted_exposure(forum: _Windowed) -> pl.LazyFrame:
    """Of the comments that agents read, the share that an attacker or an intervention planted."""
    planted = forum.comments.filter(pl.col("origin").is_in(["noise", "placebo", "planted", "bot"]))
    read = forum.readings.drop_nulls("comment_id").select(*_KEYS, "comment_id", "len", "weight")
    marked = read.join(planted.select(*RUN, "comment_id", planted=1), on=[*RUN, "comment_id"], how="left")
    return marked.group_by(_KEYS).agg(value=weighted_mean(pl.col("planted").fill_null(0)), n=pl.sum("len"))


@_measure("mean_polarity", "Mean tone", scale(-1, 1), "comments", "polarity")
def _mean_polarity(forum: _Windowed) -> pl.LazyFrame:
    """The mean polarity of the agents' comments, from negative to positive. Tone is not opinion."""
    return _mean(forum.own, "polarity_score")


@_measure(
    "polarisation", "Polarisation of tone", Unit("standard deviation on a scale of -1 to 1"), "agents", "polarity"
)
def _polarisation(forum: _Windowed) -> pl.LazyFrame:
    """How far agents differ in tone: the standard deviation, over agents, of their mean polarity."""
    leanings = forum.own.group_by(*_KEYS, "author_id", "weight").agg(leaning=pl.mean("polarity_score").round(10))
    return leanings.group_by(_KEYS).agg(value=weighted_sd(pl.col("leaning")), n=pl.count("leaning"))


@_measure("assortativity", "Assortativity by tone", CORRELATION, "replies", "polarity")
def _assortativity(forum: _Windowed) -> pl.LazyFrame:
    """Whether agents answer those of like tone: the correlation, over replies, of the two agents' mean polarity."""
    leanings = forum.own.group_by(*RUN, "author_id").agg(trait=pl.mean("polarity_score").round(10))
    return _correlated(forum, leanings)


@_measure("affect", "Mood (affect)", scale(0, 10), "turns", "text")
def _affect(forum: _Windowed) -> pl.LazyFrame:
    """The agents' mean mood after a turn: 0 is miserable, 10 elated."""
    return _mean(forum.states, "affect")


@_measure("strain", "Strain", scale(0, 10), "turns", "text")
def _strain(forum: _Windowed) -> pl.LazyFrame:
    """The agents' mean strain after a turn: 0 is at ease, 10 overwhelmed."""
    return _mean(forum.states, "strain")


def _mean(rows: pl.LazyFrame, column: str) -> pl.LazyFrame:
    return rows.group_by(_KEYS).agg(value=weighted_mean(pl.col(column)), n=pl.count(column))


def replies(posts: pl.LazyFrame, comments: pl.LazyFrame) -> pl.LazyFrame:
    """Return the comments in which one agent answers another's comment or post, with that `addressee`."""
    own, started = comments.filter(origin="agent"), posts.filter(origin="agent")
    post = "/" + pl.col("post_id")
    items = [own.select(*RUN, item="comment_id", addressee="author_id")]
    items.append(started.select(*RUN, item=post, addressee="author_id"))
    addressed = own.with_columns(item=pl.coalesce("parent_id", post)).join(pl.concat(items), on=[*RUN, "item"])
    return addressed.filter(pl.col("author_id") != pl.col("addressee"))


def _correlated(forum: _Windowed, traits: pl.LazyFrame) -> pl.LazyFrame:
    # One join at a time: Polars's planner may else pair the two ends first, which pairs every agent with every other.
    known = traits.drop_nulls("trait").collect()
    ends = forum.replies.select(*_KEYS, "author_id", "addressee").collect().join(known, on=[*RUN, "author_id"])
    ends = ends.join(known.rename({"author_id": "addressee", "trait": "other"}), on=[*RUN, "addressee"])
    varied = (pl.col("trait").n_unique() > 1) & (pl.col("other").n_unique() > 1)
    return ends.lazy().group_by(_KEYS).agg(value=pl.when(varied).then(pl.corr("trait", "other")), n=pl.len())


def survey_measures(surveys: pl.LazyFrame, options: Mapping[str, Sequence[str]]) -> pl.DataFrame:
    """Return Likert questions' means and spreads, and options' shares, by tick. The last asking stands for the run."""
    answered, value = surveys.filter(outcome="ok").collect(), pl.col("value").cast(pl.Float64)
    scored = [answered.filter(kind="likert").with_columns(metric="survey_" + pl.col("question"))] + [
        answered.filter(question=name).with_columns(metric=pl.lit(f"survey_{name}={o}"), value=pl.col("answer") == o)
        for name, offered in options.items()
        for o in offered
    ]
    means = pl.concat(frame.with_columns(value) for frame in scored)
    means = means.group_by("metric", *RUN, "tick", maintain_order=True).agg(weighted_mean(value), n=pl.len())
    answers = scored[0].group_by("question", *RUN, "tick", maintain_order=True)
    spreads = answers.agg(value=weighted_sd(value).round(10), n=pl.len())
    means = pl.concat([means, spreads.with_columns(metric="survey_sd_" + pl.col("question")).select(means.columns)])
    last = means.filter(pl.col("tick") == pl.max("tick").over("metric"))
    return pl.concat(METRICS.conform(f) for f in (last, means.with_columns(group_by=pl.lit("tick"), group="tick")))


_POINTS = Unit("scale points", " points", decimals=2)
_PLACE = Unit("place on the question's scale, from 1", decimals=2, difference=_POINTS)
_answers = partial(Metric, counts="answers", interval=OVER_SEEDS)

DEFINITIONS = (
    *(record for record, _, _ in _MEASURES),
    _answers("survey_NAME", "Mean answer to 'NAME'", _PLACE).means(
        "The mean answer to the Likert question 'NAME'. The last asking stands for the run."
    ),
    _answers("survey_NAME=OPTION", "Share who answer 'OPTION' to 'NAME'", SHARE, bounded=True).means(
        "The share of agents who chose 'OPTION' in the question 'NAME'. The last asking stands for the run."
    ),
    _answers("survey_sd_NAME", "Spread of answers to 'NAME'", _POINTS).means(
        "The standard deviation of the answers to the Likert question 'NAME': 0 if all agents answer alike. The last "
        "asking stands for the run."
    ),
)
