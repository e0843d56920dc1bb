"""What draws a reader: two conditional logits, one for the thread to open and one for the item to answer.

Fitting and simulating describe the options with the same two functions.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from sim.forum.world import HOUR

Numbers: TypeAlias = NDArray[Any]
RECENT = HOUR


def thread_features(age: Numbers, comments: Numbers, recent: Numbers) -> Numbers:
    """Describe threads by novelty and popularity. Ages are in microseconds; `recent` counts within `RECENT`."""
    old, size = _oldness(age), np.log1p(comments)
    return np.array([old, old * old, size, size * old, np.log1p(recent)]).T


def reply_features(age: Numbers, replies: Numbers, depth: Numbers) -> Numbers:
    """Describe a post, which comes first, and then its comments. A post's `replies` are all its thread's comments."""
    old, size = _oldness(age), np.log1p(replies)
    features = np.zeros((len(age), 7))
    features[0, :3] = 1, size[0], old[0]
    features[1:, 3:] = np.array([old, old * old, size, np.log(np.maximum(depth, 1))]).T[1:]
    return features


def position_bias(count: int) -> Numbers:
    """Return the weight of each place in a feed: 1 / rank. It is assumed, since a corpus does not record feeds."""
    return 1 / np.arange(1, count + 1)


def _oldness(age: Numbers) -> Numbers:
    """Return the logarithm of an age in hours, kept finite at 0 by adding three minutes."""
    return np.log(age / HOUR + 0.05)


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
        """Return each option's appeal, relative to the greatest."""
        utility = np.minimum(np.maximum(features, self.low), self.high) @ self.weights
        appeal: Numbers = np.exp(np.maximum(utility - utility.max(), -50))
        return appeal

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


ASSUMED_OPENING = Logit(np.array([0, 0, 0.3, 0, 0.0]))
ASSUMED_REPLYING = Logit(np.array([0.5, 0.5, 0, -0.5, 0, 0.3, 0]))
"""For a forum without a corpus: readers lean to busy threads, to the post itself, and to new comments."""
