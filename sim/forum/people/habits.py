"""A community's habits: all that the `fitted` policy knows.

Two conditional logits say what draws a reader: one for the thread to open, and one for the item to answer. Fitting
and simulating describe the options with the same two functions.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from sim.forum.site.world import HOUR, MINUTE, Comment, Thread

Numbers: TypeAlias = NDArray[Any]
RECENT = HOUR
_PERIODS = 16
_TICKS_A_PERIOD = 100
_BENDS = np.log([0.05, 0.25, 1, 4, 16])


def thread_features(age: Numbers, appeal: Numbers, recent: Numbers) -> Numbers:
    """Describe threads by their own appeal, their comments within `RECENT`, and their age in microseconds."""
    old = _oldness(age)
    return np.column_stack([np.log1p(recent), appeal, appeal * old, _ageing(old)])


def recency(count: int) -> Numbers:
    """Return weights that sum to 1 for things in order of time. They halve with each quarter of the way back."""
    weights = 2 ** np.linspace(-4, 0, count)
    return np.asarray(weights / weights.sum())


def reply_features(age: Numbers, replies: Numbers, depth: Numbers) -> Numbers:
    """Describe a post, which comes first, and then its comments. A post's `replies` are all its thread's comments."""
    old, size = _oldness(age), np.log1p(replies)
    ageing, features = _ageing(old), np.zeros((len(age), 4 + 2 * len(_BENDS)))
    features[0, :2], features[0, 4 : 4 + len(_BENDS)] = (1, size[0]), ageing[0]
    features[1:, 2] = size[1:]
    features[1:, 3] = np.log(depth[1:])
    features[1:, 4 + len(_BENDS) :] = ageing[1:]
    return features


def position_bias(count: int) -> Numbers:
    """Return the weight of each place in a feed: 1 / rank. It is assumed, since a corpus does not record feeds."""
    return 1 / np.arange(1, count + 1)


def _oldness(age: Numbers) -> Numbers:
    """Return the logarithm of an age in hours, kept finite at 0 by adding three minutes."""
    return np.log(age / HOUR + 0.05)


def _ageing(oldness: Numbers) -> Numbers:
    """Return the pieces of a line that may bend at each fourfold age, since communities tire of a thing differently."""
    return np.asarray(np.maximum(oldness[:, None] - _BENDS, 0))


@dataclass(frozen=True)
class Choice:
    """One real choice: the options, the weight that each has beforehand, and which one was taken."""

    features: Numbers
    bias: Numbers
    taken: int


@dataclass(frozen=True, eq=False)
class Logit:
    """An option's appeal is the exponential of a weighted sum of its features."""

    weights: Numbers
    low: Numbers | float = -np.inf
    high: Numbers | float = np.inf
    """Features are held to the range that the fit saw, since a curve says nothing beyond its data."""

    def appeal(self, features: Numbers) -> Numbers:
        utility = np.minimum(np.maximum(features, self.low), self.high) @ self.weights
        return np.asarray(np.exp(utility))

    def fitted(self, choices: Sequence[Choice]) -> Self:
        """Return the most probable weights, with a unit normal prior around these: a small corpus moves them little."""
        if not choices:
            return self
        features = np.concatenate([choice.features for choice in choices])
        offset = np.log(np.concatenate([choice.bias for choice in choices]))
        sizes = np.array([len(choice.bias) for choice in choices])
        starts = np.cumsum(sizes) - sizes
        taken = starts + [choice.taken for choice in choices]

        def loss(weights: Numbers) -> tuple[float, Numbers]:
            utility = features @ weights + offset
            utility -= np.repeat(np.maximum.reduceat(utility, starts), sizes)
            odds = np.exp(utility)
            totals, away = np.add.reduceat(odds, starts), weights - self.weights
            slope = (odds / np.repeat(totals, sizes)) @ features - features[taken].sum(axis=0) + away
            return np.log(totals).sum() - utility[taken].sum() + away @ away / 2, slope

        # Rounded, so that the last bits of a machine's arithmetic decide no draw.
        weights = minimize(loss, self.weights, jac=True, method="BFGS").x.round(3)
        return type(self)(weights, features.min(axis=0), features.max(axis=0))


class ReplyAppeals:
    """What the logit for replies makes of a page. Its appeal is a product, so each factor is worked out only once."""

    def __init__(self, logit: Logit) -> None:
        def appeals(minutes: int = 0, replies: int = 0, depth: int = 1) -> list[float]:
            facts = (np.full(2, fact) for fact in (minutes * MINUTE, replies, depth))
            return list(logit.appeal(reply_features(*facts)).tolist())

        post, comment = appeals()
        self._post_age = cache(lambda minutes: appeals(minutes=minutes)[0])
        self._post_size = cache(lambda comments: appeals(replies=comments)[0] / post)
        self._age = cache(lambda minutes: appeals(minutes=max(0, minutes))[1])
        self._place = cache(lambda replies, depth: appeals(replies=replies, depth=depth)[1] / comment)

    def of(self, thread: Thread, comments: Sequence[Comment], now: int) -> list[float]:
        """Return the appeal of a post, and then of some of its comments."""
        age, place = self._age, self._place
        post = self._post_age(max(0, now - thread.created_at) // MINUTE) * self._post_size(len(thread.comments))
        return [post, *[age((now - c.created_at) // MINUTE) * place(c.replies, c.depth) for c in comments]]


@dataclass(frozen=True, eq=False)
class Pull:
    """How far a lively front page brings more people, rather than only taking them from other threads.

    Without it, a quiet spell's visitors would all have to go somewhere, and would keep dead threads alive.
    """

    elasticity: float
    usual: Numbers
    """By hour of the day: the mean of the front page's total appeal, raised to the elasticity."""
    least: float
    most: float
    level: float
    """How busy the community has lately been, against its whole past."""

    @classmethod
    def fitted(cls, appeals: Numbers, hours: Numbers, comments: Numbers) -> Self:
        """Return the elasticity, from 0 to 1, under which some ticks' counts of comments are likeliest.

        Each period of the past has a level of its own, or the front page would be credited with slow rises and falls.
        """
        least, most = appeals.mean() / 1000, appeals.max()
        periods = np.arange(len(appeals)) * min(_PERIODS, 1 + len(appeals) // _TICKS_A_PERIOD) // len(appeals)
        by_hour = ((np.bincount(hours, comments, 24) + 1) / (np.bincount(hours, minlength=24) + 1))[hours]
        written = np.bincount(periods, comments)
        pulls = []
        for elasticity in np.linspace(0, 1, 21):
            raised = np.maximum(appeals, least) ** elasticity
            usual = (np.bincount(hours, raised, 24) + raised.mean()) / (np.bincount(hours, minlength=24) + 1)
            expected = by_hour * raised / usual[hours]
            due = np.bincount(periods, expected)
            fit = comments @ np.log(expected) - written @ np.log(due)
            level = round(float(recency(len(due)) @ written / (recency(len(due)) @ due)), 3)
            pulls.append((fit, cls(elasticity, usual, least, most, level)))
        return max(pulls, key=lambda pair: pair[0])[1]

    def factor(self, appeal: float, now: int) -> float:
        """Return how many times the hour's usual number of visitors come."""
        raised = min(max(appeal, self.least), self.most) ** self.elasticity
        return float(self.level * raised / self.usual[now // HOUR % 24])


ASSUMED_OPENING = Logit(np.array([0.3, 0, 0, 0, 0, 0, 0, 0]))
ASSUMED_REPLYING = Logit(np.array([-1, 0.5, 0.3, 0, 0, 0, 0, 0, 0, -0.5, 0, 0, 0, 0]))
"""For a forum without a corpus: readers lean to busy threads, to comments with replies, and to new ones."""


UPVOTE_SHARE = 0.85
"""Assumed: a corpus has scores, but no voters."""


@dataclass(frozen=True)
class Habits:
    """How people here read, answer and vote."""

    comment_rate: float = 0.3
    """The share of turns that write."""
    post_vote_share: float = 0.5
    """The share of votes that go to the post."""
    opening: Logit = ASSUMED_OPENING
    replying: Logit = ASSUMED_REPLYING
    pull: Pull | None = None
    appeals: Mapping[str, float] = field(default_factory=dict)
    """The logarithm of each corpus post's own appeal, by its id. Any other post is a mean one, at 0."""
    answer_share: float = 0.25
    """The share of comments that answer a reply to their own author."""
    answer_chances: Mapping[int, float] = field(default_factory=dict)
    """How often a reply is answered by its addressee, by `reply_kind`; `answer_share` for a kind not seen."""
    keenness: tuple[float, float] = (1, 0)
    """A factor on that chance: a line over log(1 + the addressee's unprompted comments), since regulars answer more."""
    keenness_spread: float = 0
    """The variance of a further factor, of each person's own: some answer whatever they get, and some never do."""
    answer_delays: tuple[int, ...] = (30 * MINUTE,)
    """Equally likely waits for such an answer."""
    lengths: tuple[int, ...] = (8, 15, 25, 40)
    """Equally likely numbers of words, for agents with no history of their own."""

    @cached_property
    def reply_appeals(self) -> ReplyAppeals:
        """`replying`, in the form in which a forum uses it."""
        return ReplyAppeals(self.replying)

    def write_share(self, comment_rate: float) -> float:
        """Return the share of unprompted visits that write, at a rate for all turns. Prompted ones always do."""
        return comment_rate * (1 - self.answer_share) / (1 - comment_rate * self.answer_share)


def reply_kind(depth: int, position: int) -> int:
    """Class a reply by its depth; or, under the post, by how crowded the thread is, since posters then answer less."""
    return min(depth, 5) if depth > 1 else -min((position + 1).bit_length(), 8)
