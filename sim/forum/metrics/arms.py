"""Measures of a forum's arms, for each seed: over the whole run, and in windows of ticks.

A forum's arms. `diff_` before any of these names gives an arm's value less the control's, in the same seed.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import polars as pl

from sim.analysis.metric import CORRELATION, OVER_SEEDS, RELATIVE, SHARE, Metric, Unit, count, scale
from sim.forum.site.timeline import Clock
from storage.schemas.forum import COMMENTS, EXPOSURES, POSTS
from storage.schemas.mind import STATES
from storage.schemas.run import METRICS
from storage.tables import Table

RUN = ("arm", "seed")
_KEYS = (*RUN, "window")
MOST_WINDOWS = 48
_OF_TEXT = ("mean_polarity", "polarisation", "assortativity")


def with_scores(posts: pl.LazyFrame, comments: pl.LazyFrame, votes: pl.LazyFrame) -> tuple[pl.LazyFrame, pl.LazyFrame]:
    """Return posts and comments with the scores that they had at the end."""

    def scored(items: pl.LazyFrame, cast: pl.LazyFrame, key: str) -> pl.LazyFrame:
        sums = cast.group_by(*RUN, key).agg(votes=pl.sum("value"))
        joined = items.join(sums, on=[*RUN, key], how="left", maintain_order="left")
        return joined.with_columns(score=1 + pl.col("votes").fill_null(0)).drop("votes")

    return scored(posts, votes.filter(pl.col("comment_id").is_null()), "post_id"), scored(comments, votes, "comment_id")


def arm_measures(
    tables: Mapping[Table, pl.LazyFrame], runs: pl.DataFrame, clock: Clock, instrument: str | None
) -> pl.DataFrame:
    """Return rows of `metrics` for each seed. A window is named by its last tick.

    Args:
        tables: The run's tables.
        runs: Each arm and seed, in order.
        clock: The run's clock.
        instrument: What labelled the texts; None in a run without text.
    """
    # From here on, a row of exposures is an item in a tick, and `len` its readers.
    read = tables[EXPOSURES].filter(pl.col("via") != "feed")
    tables = {**tables, EXPOSURES: read.group_by(*RUN, "tick", "via", "post_id", "comment_id").len().collect().lazy()}
    whole = _measured(tables, runs, clock, clock.ticks, instrument)
    windows = _measured(tables, runs, clock, math.ceil(clock.ticks / MOST_WINDOWS), instrument)
    by_tick = windows.with_columns(group_by=pl.lit("tick"), group="window")
    return pl.concat(METRICS.conform(frame) for frame in (whole, by_tick))


def survey_measures(surveys: pl.LazyFrame, options: Mapping[str, Sequence[str]]) -> pl.DataFrame:
    """Return Likert questions' means and spreads, and options' shares, by tick. The last asking stands for the run."""
    answered = surveys.filter(outcome="ok").collect()
    scored = [answered.filter(kind="likert").with_columns(metric="survey_" + pl.col("question"))] + [
        answered.filter(question=name).with_columns(metric=pl.lit(f"survey_{name}={o}"), value=pl.col("answer") == o)
        for name, offered in options.items()
        for o in offered
    ]
    means = pl.concat(frame.with_columns(pl.col("value").cast(pl.Float64)) for frame in scored)
    means = means.group_by("metric", *RUN, "tick", maintain_order=True).agg(pl.mean("value"), n=pl.len())
    answers = scored[0].group_by("question", *RUN, "tick", maintain_order=True)
    spreads = answers.agg(pl.col("value").cast(pl.Float64).std().round(10), n=pl.len())
    means = pl.concat([means, spreads.with_columns(metric="survey_sd_" + pl.col("question")).select(means.columns)])
    last = means.filter(pl.col("tick") == pl.max("tick").over("metric"))
    return pl.concat(METRICS.conform(f) for f in (last, means.with_columns(group_by=pl.lit("tick"), group="tick")))


def _measured(
    tables: Mapping[Table, pl.LazyFrame], runs: pl.DataFrame, clock: Clock, width: int, instrument: str | None
) -> pl.DataFrame:
    last_tick = ((pl.col("tick") // width + 1) * width).clip(upper_bound=clock.ticks) - 1
    windows = pl.DataFrame({"tick": range(0, clock.ticks, width)}).select(first="tick", window=last_tick)
    comments, exposures, states = (tables[t].with_columns(window=last_tick) for t in (COMMENTS, EXPOSURES, STATES))
    own = comments.filter(origin="agent")
    edges = _replies(own, tables[POSTS])
    found = {
        "comments": own.group_by(_KEYS).agg(value=pl.len(), n=pl.len()),
        "cascade_size": _cascade_size(own),
        "attention_gini": _attention_gini(exposures, _open_threads(tables[POSTS], windows.lazy(), clock)),
        "degree_assortativity": _degree_assortativity(edges),
        "planted_exposure": _planted_exposure(exposures, comments),
    }
    if instrument:
        leanings = own.group_by(*_KEYS, "author_id").agg(leaning=pl.mean("polarity_score").round(10))
        found |= {
            "mean_polarity": _summary(own, "polarity_score", pl.Expr.mean),
            "polarisation": _summary(leanings, "leaning", pl.Expr.std),
            "assortativity": _assortativity(edges, own),
            "affect": _summary(states, "affect", pl.Expr.mean),
            "strain": _summary(states, "strain", pl.Expr.mean),
        }
    grid = runs.join(windows.select("window"), how="cross", maintain_order="left_right")
    return pl.concat(_on_grid(grid, metric, frame.collect(), instrument) for metric, frame in found.items())


def _on_grid(grid: pl.DataFrame, metric: str, found: pl.DataFrame, instrument: str | None) -> pl.DataFrame:
    """Give every window a row. Values are rounded, since the order of a sum may differ between equal runs."""
    value = pl.col("value").cast(pl.Float64).fill_nan(None).round(10) + 0.0
    return grid.join(found, on=_KEYS, how="left", maintain_order="left").select(
        *_KEYS,
        metric=pl.lit(metric),
        instrument=pl.lit(instrument if metric in _OF_TEXT else None, pl.String),
        value=value.fill_null(0) if metric == "comments" else value,
        n=pl.col("n").fill_null(0).cast(pl.Int64),
    )


def _summary(frame: pl.LazyFrame, column: str, statistic: Callable[[pl.Expr], pl.Expr]) -> pl.LazyFrame:
    return frame.group_by(_KEYS).agg(value=statistic(pl.col(column)), n=pl.count(column))


def _cascade_size(own: pl.LazyFrame) -> pl.LazyFrame:
    """The mean number of agents' comments so far, in the threads that grew."""
    growth = own.group_by(*_KEYS, "post_id").len().sort("window")
    return _summary(growth.with_columns(pl.col("len").cum_sum().over(*RUN, "post_id")), "len", pl.Expr.mean)


def _open_threads(posts: pl.LazyFrame, windows: pl.LazyFrame, clock: Clock) -> pl.LazyFrame:
    closes = (pl.col("created_at").dt.epoch("us") + clock.life - clock.start) // clock.step
    lives = posts.select(*RUN, opens=pl.col("tick") + ~pl.col("origin").is_in(["planted", "bot"]), closes=closes)
    overlap = (pl.col("opens") <= pl.col("window")) & (pl.col("closes") >= pl.col("first"))
    return lives.join(windows, how="cross").filter(overlap).group_by(_KEYS).agg(n=pl.len().cast(pl.Int64))


def _attention_gini(exposures: pl.LazyFrame, threads: pl.LazyFrame) -> pl.LazyFrame:
    """The Gini coefficient of readers over the open threads, with those that nobody opened."""
    readers = exposures.filter(via="opened").group_by(*_KEYS, "post_id").agg(pl.sum("len").cast(pl.Int64))
    behind = (pl.col("len").sort(descending=True) * pl.int_range(pl.len())).sum() / pl.sum("len")
    ranks = readers.group_by(_KEYS).agg(behind=behind).join(threads, on=_KEYS)
    return ranks.with_columns(value=1 - (2 * pl.col("behind") + 1) / pl.col("n"))


def _planted_exposure(exposures: pl.LazyFrame, comments: pl.LazyFrame) -> pl.LazyFrame:
    """The share of the comments that agents read which were planted, by an attacker or an intervention."""
    planted = comments.filter(pl.col("origin").is_in(["noise", "placebo", "planted", "bot"]))
    read = exposures.drop_nulls("comment_id").select(*_KEYS, "comment_id", "len")
    marked = read.join(planted.select(*RUN, "comment_id", planted=1), on=[*RUN, "comment_id"], how="left")
    return marked.group_by(_KEYS).agg(value=(pl.col("planted") * pl.col("len")).sum() / pl.sum("len"), n=pl.sum("len"))


def _replies(own: pl.LazyFrame, posts: pl.LazyFrame) -> pl.LazyFrame:
    """Return an edge for each reply of one agent to another's comment or post."""
    started = posts.filter(origin="agent").select(*RUN, item="post_id", addressee="author_id")
    items = pl.concat(
        [own.select(*RUN, item="comment_id", addressee="author_id"), started.with_columns(item="/" + pl.col("item"))]
    )
    edges = own.select(*_KEYS, "author_id", item=pl.coalesce("parent_id", "/" + pl.col("post_id")))
    return edges.join(items, on=[*RUN, "item"]).filter(pl.col("author_id") != pl.col("addressee"))


def _assortativity(edges: pl.LazyFrame, own: pl.LazyFrame) -> pl.LazyFrame:
    """The correlation, over replies, of the two agents' mean polarity in the whole run."""
    return _correlated(edges, own.group_by(*RUN, "author_id").agg(trait=pl.mean("polarity_score").round(10)))


def _degree_assortativity(edges: pl.LazyFrame) -> pl.LazyFrame:
    """The correlation, over replies, of how many replies the two agents gave and got in the whole run."""
    ends = pl.concat(edges.select(*RUN, author_id=end) for end in ("author_id", "addressee"))
    return _correlated(edges, ends.group_by(*RUN, "author_id").agg(trait=pl.len().cast(pl.Float64)))


def _correlated(edges: pl.LazyFrame, traits: pl.LazyFrame) -> pl.LazyFrame:
    # One join at a time: Polars's planner may else pair the two ends first, which pairs every agent with every other.
    known = traits.drop_nulls("trait").collect()
    ends = edges.collect().join(known, on=[*RUN, "author_id"])
    ends = ends.join(known.rename({"author_id": "addressee", "trait": "other"}), on=[*RUN, "addressee"])
    varied = (pl.col("trait").n_unique() > 1) & (pl.col("other").n_unique() > 1)
    return ends.lazy().group_by(_KEYS).agg(value=pl.when(varied).then(pl.corr("trait", "other")), n=pl.len())


_of_a_seed = partial(Metric, interval=OVER_SEEDS)

DEFINITIONS = (
    _of_a_seed("comments", "Comments written", "How many comments the agents wrote.", count("comments"), "comments"),
    _of_a_seed(
        "cascade_size",
        "Thread size",
        "The mean number of agents' comments so far, in the threads that grew.",
        count("comments"),
        "threads",
    ),
    _of_a_seed(
        "attention_gini",
        "Inequality of attention (Gini)",
        "How unevenly readers spread over the open threads: 0 is evenly, and 1 is all in one thread.",
        scale(0, 1),
        "open threads",
    ),
    _of_a_seed(
        "degree_assortativity",
        "Assortativity by activity",
        "Whether busy agents answer busy agents: the correlation, over replies, of how many replies the two gave "
        "and got.",
        CORRELATION,
        "replies",
    ),
    _of_a_seed(
        "planted_exposure",
        "Exposure to planted comments",
        "Of the comments that agents read, the share that an attacker or an intervention planted.",
        SHARE,
        "readings",
    ),
    _of_a_seed(
        "mean_polarity",
        "Mean tone",
        "The mean polarity of the agents' comments, from negative to positive. Tone is not opinion.",
        scale(-1, 1),
        "comments",
    ),
    _of_a_seed(
        "polarisation",
        "Polarisation of tone",
        "How far agents differ in tone: the standard deviation, over agents, of their mean polarity.",
        Unit("standard deviation on a scale of -1 to 1"),
        "agents",
    ),
    _of_a_seed(
        "assortativity",
        "Assortativity by tone",
        "Whether agents answer those of like tone: the correlation, over replies, of the two agents' mean polarity.",
        CORRELATION,
        "replies",
    ),
    _of_a_seed(
        "affect",
        "Mood (affect)",
        "The agents' mean mood after a turn: 0 is miserable, 10 elated.",
        scale(0, 10),
        "turns",
    ),
    _of_a_seed(
        "strain", "Strain", "The agents' mean strain after a turn: 0 is at ease, 10 overwhelmed.", scale(0, 10), "turns"
    ),
    _of_a_seed(
        "survey_NAME",
        "Mean answer to 'NAME'",
        "The mean answer to the Likert question 'NAME'. The last asking stands for the run.",
        Unit(
            "place on the question's scale, from 1", decimals=2, difference=Unit("scale points", " points", decimals=2)
        ),
        "answers",
    ),
    _of_a_seed(
        "survey_NAME=OPTION",
        "Share who answer 'OPTION' to 'NAME'",
        "The share of agents who chose 'OPTION' in the question 'NAME'. The last asking stands for the run.",
        SHARE,
        "answers",
    ),
    *(
        _of_a_seed(
            f"{item}_score_lift",
            f"Change in {item}s' final scores",
            f"How much higher the {item}s with a planted first vote ended than the same {item}s in the control. "
            "The planted vote is not counted.",
            RELATIVE,
            f"{item}s",
            effect=True,
        )
        for item in ("post", "comment")
    ),
)
