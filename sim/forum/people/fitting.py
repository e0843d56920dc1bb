"""Fits a community's habits and ties to its past. No constant here belongs to one community."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import polars as pl
from scipy.special import softmax

from agents.draws import digest
from agents.persona import clip
from agents.prose import keywords
from sim.forum.people.habits import (
    RECENT,
    UPVOTE_SHARE,
    Choice,
    Habits,
    Logit,
    Numbers,
    Pull,
    position_bias,
    recency,
    reply_features,
    reply_kind,
    thread_features,
)
from sim.forum.settings import ForumSettings
from sim.forum.site.feeds import HOT_DECADE
from sim.forum.site.ties import MOST_TIES, Roots, lot
from sim.forum.site.timeline import date
from sim.forum.site.world import DAY, HOUR, MINUTE, PAGE
from storage.corpus import Corpus
from storage.tables import Row

log = logging.getLogger("threadsim")

_DUE_IN_A_GAP = 100
_DELETED = "[deleted]"
_MOST_CHOICES = 4000
_QUANTILES = 200
_PRIOR_REPLIES = 10
_LEAST_COMMENT_RATE = 0.05
_FOLDS = 5
_LEAST_POSTS = 50
_PENALTIES = (1, 10, 100)
_LUCK = np.geomspace(0.02, 50, 40)
"""The factors by which a thread may outgrow what was foretold."""


class Past:
    """The posts and comments before the forum's start, in order of time, with times as microseconds.

    Each comment has `thread` (its post's row), `position`, `parent_at`, `parent_position` and `addressee`. It `answers`
    if it is its author's first answer to a reply to them. Deleted accounts cannot be told apart, so one that answers
    a reply to a deleted account is taken to be that one.
    """

    def __init__(self, corpus: Corpus, start: int) -> None:
        at = pl.col("created_at").dt.epoch("us")
        self.start = start
        self.gaps = _gaps(corpus.comments.select(at).to_series().drop_nulls().to_numpy(), start)
        """The spans whose comments are missing from the data. Their posts are left out."""
        posts = corpus.posts.with_columns(at)
        for begins, ends in self.gaps:
            span = f"{date(begins):%F} to {date(ends):%F}"
            log.warning("The corpus has no comment from %s. That time is taken as missing data, not as a lull.", span)
            posts = posts.filter(~pl.col("created_at").is_between(begins, ends))
        threads = posts.select("post_id", "community", poster="author_id", posted="created_at").with_row_index("thread")
        comments = corpus.comments.drop_nulls("depth").with_columns(at)
        comments = comments.join(threads, on="post_id", maintain_order="left")
        comments = comments.filter(pl.col("created_at") >= pl.col("posted"))
        comments = comments.with_columns(position=pl.int_range(pl.len()).over("thread"))

        def of_parent(column: str) -> pl.Expr:
            return pl.col("parent_id").replace_strict(comments["comment_id"], comments[column], default=None)

        to = pl.when(pl.col("depth") == 1).then("poster").otherwise(of_parent("author_id"))
        comments = comments.with_columns(
            addressee=pl.when((to != pl.col("author_id")).fill_null(True)).then(to.fill_null(_DELETED)),
            parent_at=of_parent("created_at").fill_null(pl.col("posted")),
            parent_position=of_parent("position"),
        )
        first = pl.struct("parent_id", "author_id").is_first_distinct()
        answers = ((of_parent("addressee") == pl.col("author_id").fill_null(_DELETED)) & first).fill_null(False)
        self.posts = posts
        self.comments = comments.with_columns(answers=answers)

    @property
    def unprompted(self) -> pl.DataFrame:
        """The comments whose authors came of their own accord."""
        return self.comments.filter(~pl.col("answers"))

    def grown(self) -> pl.DataFrame:
        """Return the posts with their unprompted `comments`, and the share of those that had `time` to come."""
        written = self.unprompted
        waits = (written["created_at"] - written["posted"]).sort()
        ends = np.array([*(begins for begins, _ in self.gaps), self.start])
        posted = self.posts["created_at"].to_numpy()
        ages = ends[np.searchsorted(ends, posted)] - posted
        time = (np.searchsorted(waits, ages) + 1) / (len(waits) + 1)
        return self.posts.with_columns(comments=np.bincount(written["thread"], minlength=len(posted)), time=time)

    def days(self) -> float:
        """Return the days from the first post to the start, without the gaps."""
        missing = sum(ends - begins for begins, ends in self.gaps)
        return max(HOUR, self.start - int(self.posts["created_at"][0]) - missing) / DAY

    def memberships(self) -> dict[str, frozenset[str]]:
        """Return the communities in which each author has written."""
        written = pl.concat(frame.select("author_id", "community") for frame in (self.posts, self.comments))
        places = written.drop_nulls().unique().group_by("author_id").agg("community")
        return {author: frozenset(names) for author, names in places.iter_rows()}


def _gaps(times: Numbers, start: int) -> list[tuple[int, int]]:
    """Return the silences that no lull explains: over a day long, and in which many comments were due."""
    edges = np.append(times, start)
    waits = np.diff(edges)
    longest = max(DAY, _DUE_IN_A_GAP * float(np.mean(waits))) if len(waits) else 0
    return [(int(edges[place]), int(edges[place + 1])) for place in np.flatnonzero(waits > longest)]


def fit_habits(past: Past, later_posts: pl.DataFrame, settings: ForumSettings, seed: int) -> Habits:
    """Return the habits that a past shows, as a forum with these settings would have to have them."""
    if past.comments.is_empty():
        return Habits()
    habits = _answering(past, _voting(past))
    step = round(settings.tick_minutes * MINUTE)
    # As in the simulation, a writer sees the forum as the last tick left it, and so answers nothing of its own tick.
    seen_at = pl.max_horizontal(pl.col("created_at") // step, pl.col("parent_at") // step + 1) * step
    written = past.unprompted.with_columns(now=seen_at)
    chosen, moments = written.gather_every(1 + len(written) // _MOST_CHOICES), written["now"].sort().to_numpy()
    votes_a_comment = habits.post_vote_share * (2 * UPVOTE_SHARE - 1) / (settings.comment_rate or habits.comment_rate)
    appeals = _fit_appeals(past.grown(), later_posts, seed)
    fronts = _Fronts(past, settings, votes_a_comment, appeals)
    opening = habits.opening.fitted(list(_openings(fronts, chosen)))
    ticks = np.arange((past.posts["created_at"][0] // step + 1) * step, moments[-1] + 1, step)
    for begins, ends in past.gaps:
        ticks = ticks[(ticks < begins) | (ticks > ends)]
    return replace(
        habits,
        opening=opening,
        appeals=appeals,
        pull=_pull(fronts, opening, moments, ticks),
        replying=habits.replying.fitted(list(_replies(past, chosen))),
        lengths=_quantiles(past.comments["text"].drop_nulls().str.count_matches(r"\S+")) or habits.lengths,
    )


def _voting(past: Past) -> Habits:
    """A turn casts one vote, so the scores tell how many turns there were, at the least."""
    on_posts, on_comments = (float((f["score"] - 1).abs().sum()) for f in (past.posts, past.comments))
    if not on_posts + on_comments:
        return Habits()
    rate = len(past.comments) / (len(past.comments) + on_posts + on_comments)
    return Habits(clip(rate, _LEAST_COMMENT_RATE, 1), (1 + on_posts) / (2 + on_posts + on_comments))


def _answering(past: Past, habits: Habits) -> Habits:
    answers, replies = past.comments.filter("answers"), past.comments.drop_nulls("addressee")
    share = len(answers) / len(past.comments)
    if not share:
        return replace(habits, answer_share=0)
    written = past.unprompted["author_id"].drop_nulls().value_counts()
    replies = replies.select(
        "addressee",
        kind=pl.Series([reply_kind(*place) for place in replies["depth", "position"].iter_rows()]),
        answered=pl.col("comment_id").is_in(answers["parent_id"].implode()),
        busy=pl.col("addressee").replace_strict(*written, default=0, return_dtype=pl.Float64).log1p(),
    ).with_columns(chance=((pl.sum("answered") + _PRIOR_REPLIES * share) / (pl.len() + _PRIOR_REPLIES)).over("kind"))
    # Least squares, with a few imagined replies that hold the line near a constant 1.
    line = np.column_stack([replies["chance"], replies["chance"] * replies["busy"]])
    excess = (replies["answered"] - replies["chance"]).to_numpy()
    level, slope = np.linalg.solve(line.T @ line + _PRIOR_REPLIES * np.eye(2), line.T @ excess).round(3).tolist()
    return replace(
        habits,
        answer_share=share,
        answer_chances=dict(replies["kind", "chance"].iter_rows()),
        keenness=(1 + level, slope),
        keenness_spread=_spread(replies.with_columns(chance=line @ [1 + level, slope])),
        answer_delays=_quantiles(answers["created_at"] - answers["parent_at"]),
    )


def _spread(replies: pl.DataFrame) -> float:
    """Return the variance of people's own factors on the chance of answering, from their pairs of replies.

    Each person weighs alike, or the few who get the most replies would decide it.
    """
    pairs = {name: (pl.sum(name) ** 2 - (pl.col(name) ** 2).sum()) / pl.len() ** 2 for name in ("answered", "chance")}
    people = replies.cast({"answered": pl.Float64}).group_by("addressee", maintain_order=True).agg(**pairs)
    seen, expected = (float(people[name].sum()) + 1 for name in ("answered", "chance"))
    return round(max(0, seen / expected - 1), 3)


def _quantiles(values: pl.Series) -> tuple[int, ...]:
    places = (np.arange(_QUANTILES) + 0.5) / _QUANTILES * len(values)
    return tuple(values.sort().gather(places.astype(int))) if len(values) else ()


class _Fronts:
    """Rebuilds the `hot` feed of any past moment, with the scores that simulated voters would have given."""

    def __init__(
        self, past: Past, settings: ForumSettings, votes_a_comment: float, appeals: Mapping[str, float]
    ) -> None:
        self._appeals = np.array([appeals.get(post_id, 0) for post_id in past.posts["post_id"]])
        self._settings = settings
        self._votes_a_comment = votes_a_comment
        self._posted = past.posts["created_at"].to_numpy()
        self._times = past.comments["created_at"].to_numpy()
        self._communities = past.posts["community"].fill_null("").to_numpy()
        self._homes = past.memberships() if len(set(self._communities)) > 1 else {}
        # Each comment's thread and turn as one number, so that one search counts the comments of many threads.
        self._stride = len(self._times) + 1
        threads = past.comments["thread"].to_numpy().astype(np.int64)
        self._keys = np.sort(threads * self._stride + np.arange(len(self._times)))

    def at(self, now: int, author: str | None = None) -> tuple[Numbers, Numbers]:
        """Return the threads of an author's feed in order, and their features."""
        live = np.arange(*np.searchsorted(self._posted, [now - round(self._settings.live_hours * HOUR), now]))
        if author in self._homes:
            live = live[np.isin(self._communities[live], ["", *self._homes[author]])]
        moments = np.array([0, *np.searchsorted(self._times, [now - RECENT, now])])
        none, earlier, so_far = np.searchsorted(self._keys, live * self._stride + moments[:, None])
        heat = np.log10(1 + self._votes_a_comment * (so_far - none)) + self._posted[live] / HOT_DECADE
        feed = np.argsort(-heat, kind="stable")[: self._settings.feed_size]
        return live[feed], thread_features(now - self._posted[live], self._appeals[live], so_far - earlier)[feed]


def _openings(fronts: _Fronts, chosen: pl.DataFrame) -> Iterator[Choice]:
    for thread, author, now in chosen["thread", "author_id", "now"].iter_rows():
        feed, features = fronts.at(now, author)
        if thread in feed:
            yield Choice(features, position_bias(len(feed)), int(np.argmax(feed == thread)))


def _pull(fronts: _Fronts, opening: Logit, written: Numbers, ticks: Numbers) -> Pull:
    moments = ticks[:: 1 + len(ticks) // _MOST_CHOICES]
    feeds = (fronts.at(now)[1] for now in moments)
    appeals = np.array([opening.appeal(features) @ position_bias(len(features)) for features in feeds])
    comments = np.searchsorted(written, moments, side="right") - np.searchsorted(written, moments)
    return Pull.fitted(appeals, moments // HOUR % 24, comments)


def _replies(past: Past, chosen: pl.DataFrame) -> Iterator[Choice]:
    columns = past.comments.select("thread", "created_at", "depth", pl.col("parent_position").fill_null(-1))
    table = columns.sort("thread", maintain_order=True).to_numpy(order="fortran")
    for thread, posted, parent, now in chosen["thread", "posted", "parent_position", "now"].iter_rows():
        rows = table[slice(*np.searchsorted(table[:, 0], [thread, thread + 1]))]
        _, times, depths, parents = rows[rows[:, 1] < now].T
        count, first = len(times), max(0, len(times) - PAGE)
        if count and (parent is None or first <= parent < count):
            replies = np.bincount(parents + 1, minlength=count + 1)[1 : count + 1]
            features = reply_features(
                now - np.append(posted, times[first:]), np.append(count, replies[first:]), np.append(0, depths[first:])
            )
            yield Choice(features, np.ones(len(features)), 0 if parent is None else parent - first + 1)


def _fit_appeals(past: pl.DataFrame, later: pl.DataFrame, seed: int) -> dict[str, float]:
    """Return the logarithm of each post's appeal, with 0 for the mean post. Too short a past gives none.

    A past thread's comments are taken as a Poisson draw from what was foretold times its luck. EM fits how luck is
    spread, and each past thread's is drawn from its posterior. A later thread borrows a past one's, a recent one
    sooner than an old one.

    `past` has each post's `comments`, and the share of those that had `time` to come.
    """
    if len(past) < _LEAST_POSTS:
        return {}
    counts, time = past["comments"].to_numpy(), past["time"].to_numpy()
    foretold = _foretold(past, later, np.log1p(counts / time))
    foretold *= counts.sum() / (foretold[: len(past)] @ time)
    luck = _luck(counts, foretold[: len(past)] * time, np.random.default_rng(digest(seed, "past luck")))
    lots = [lot(seed, post_id, "luck") for post_id in later["post_id"]]
    lent = luck[np.searchsorted(recency(len(past)).cumsum()[:-1], lots)]
    appeals = np.log(foretold * np.append(luck, lent) * time.sum() / counts.sum())
    # Rounded, so that the last bits of a machine's arithmetic decide no draw.
    return dict(zip([*past["post_id"], *later["post_id"]], appeals.round(2).tolist(), strict=True))


def _foretold(past: pl.DataFrame, later: pl.DataFrame, sizes: Numbers) -> Numbers:
    """Predict sizes by ridge regression. A past post is predicted from the others alone, as a later one is."""
    from sklearn.feature_extraction import FeatureHasher
    from sklearn.linear_model import Ridge
    from sklearn.model_selection import KFold, cross_val_predict

    authors = {author: number for number, author in enumerate(past["author_id"].unique(maintain_order=True))}
    signs = FeatureHasher(2**14).transform(_signs(post, authors) for post in [*past.to_dicts(), *later.to_dicts()])
    known, folds = signs[: len(past)], KFold(_FOLDS, shuffle=True, random_state=0)
    unseen = {penalty: cross_val_predict(Ridge(penalty), known, sizes, cv=folds) for penalty in _PENALTIES}
    best = min(unseen, key=lambda penalty: float(np.square(unseen[penalty] - sizes).mean()))
    foreseen = Ridge(best).fit(known, sizes).predict(signs)[len(past) :]
    return np.asarray(np.exp(np.append(unseen[best], foreseen).round(2)))


def _signs(post: Row, authors: dict[str | None, int]) -> dict[str, float]:
    """Authors go by number, so that no pseudonym shapes a result."""
    title = post["title"] or ""
    return {
        **dict.fromkeys(keywords(title), 0.5),
        f"author {authors.get(post['author_id'])}": 1,
        f"community {post['community']}": 1,
        f"text post {post['is_text']}": 1,
        f"body of {len(post['text'] or '').bit_length() // 2}": 1,
        f"question {'?' in title}": 1,
    }


def _luck(counts: Numbers, foretold: Numbers, rng: np.random.Generator) -> Numbers:
    means = foretold[:, None] * _LUCK
    likelihood = softmax(counts[:, None] * np.log(means) - means, axis=1)
    mixture = np.ones(len(_LUCK))
    for _ in range(50):
        posterior = likelihood * mixture
        posterior /= posterior.sum(axis=1, keepdims=True)
        mixture = posterior.mean(axis=0)
    return np.asarray(_LUCK[(posterior.cumsum(axis=1)[:, :-1] < rng.random((len(counts), 1))).sum(axis=1)])


def fit_ties(past: Past, agents: Mapping[str, str]) -> Roots:
    """An author belongs where they wrote, and follows those whom they answered more than once."""
    pairs = past.comments.drop_nulls("addressee").group_by("author_id", "addressee", maintain_order=True).len()
    followed = pairs.filter(pl.col("len") > 1).group_by("author_id").agg(pl.col("addressee").tail(MOST_TIES))
    follows = {
        agents[author]: tuple(agents[other] for other in others if other in agents)
        for author, others in followed.iter_rows()
        if author in agents
    }
    everywhere = frozenset(past.posts["community"].drop_nulls())
    return Roots(follows, {agents[a]: everywhere - own for a, own in past.memberships().items() if a in agents})
