"""A small instrument that is learned from labels: a logistic regression on a text's meaning, words and tone."""

import asyncio
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
import orjson
from numpy.typing import NDArray
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from vaderSentiment.vaderSentiment import SentimentIntensityAnalyzer

from agents.retrieval.embeddings import Embedder
from agents.settings.instruments import EmbeddingSettings
from storage.errors import InputError
from storage.files import read_manifest, replacing

FORMAT_VERSION = 1
_BUCKETS = 4096
_TOKEN = re.compile(r"\w+|[^\w\s]")
_MOST_CHARACTERS = 2000

vader = cache(SentimentIntensityAnalyzer)

_FOLDS = 5
_MOST_LABELS = 30


@dataclass(frozen=True, eq=False)
class Regression:
    """What a fitted instrument's file holds: its labels and numbers, and none of the texts that it learned from."""

    labels: tuple[str, ...]
    embeddings: str
    weights: NDArray[np.float64]
    """A row for each label."""
    intercepts: NDArray[np.float64]

    async def chances(self, text: str) -> list[float]:
        """Return each label's probability."""
        found = await features(self.embeddings, text)
        if len(found) != self.weights.shape[1]:
            raise InputError(f"'{self.embeddings}' is not the model that the instrument was fitted with. Fit it again.")
        logits = self.weights @ found + self.intercepts
        return list(np.exp(logits - np.logaddexp.reduce(logits)).tolist())

    def write(self, path: Path, **about: object) -> None:
        """Write the file, with some facts for its reader."""
        named = {"format_version": FORMAT_VERSION, **about, "labels": self.labels, "embeddings": self.embeddings}
        numbers = {"intercepts": self.intercepts.round(5).tolist(), "weights": self.weights.round(5).tolist()}
        with replacing(path) as scratch:
            scratch.write_bytes(orjson.dumps(named | numbers, option=orjson.OPT_APPEND_NEWLINE))

    @classmethod
    def read(cls, path: Path) -> "Regression":
        """Read a file that `write` wrote."""
        try:
            held = read_manifest(path, newest=FORMAT_VERSION)
            weights, intercepts = np.array(held["weights"], float), np.array(held["intercepts"], float)
            in_shape = weights.ndim == 2 and intercepts.shape == (len(weights),) == (len(held["labels"]),)
            if not (in_shape and np.isfinite(weights).all() and np.isfinite(intercepts).all()):
                raise ValueError
            return cls(tuple(map(str, held["labels"])), str(held["embeddings"]), weights, intercepts)
        except (OSError, KeyError, TypeError, ValueError):
            raise InputError(f"{path} is no fitted instrument. `threadsim calibrate --fit` writes one.") from None


async def learn(
    texts: Iterable[str], given: Sequence[str], labels: Sequence[str], embeddings: str
) -> tuple[Regression, NDArray[np.float64]]:
    """Return the instrument, and each row's chances of the labels by a fit to the other four fifths of the rows.

    No setting is tuned, so that those chances are a fair test. The labels weigh alike, or a rare one is never given.
    """
    rows = sparse.vstack([sparse.csr_array((await features(embeddings, text))[None]) for text in texts], dtype=float)
    places = [labels.index(label) for label in given]
    model = LogisticRegression(class_weight="balanced", max_iter=1000)
    folds = StratifiedKFold(_FOLDS, shuffle=True, random_state=0)
    unseen = cross_val_predict(model, rows, places, cv=folds, method="predict_proba")
    model.fit(rows, places)
    weights, intercepts = model.coef_, model.intercept_
    if len(labels) == 2:  # For two labels scikit-learn gives only the second one's log odds.
        weights, intercepts = np.vstack([np.zeros_like(weights), weights]), np.append(0.0, intercepts)
    return Regression(tuple(labels), embeddings, weights, intercepts), unseen


async def features(embeddings: str, text: str) -> NDArray[np.float32]:
    """Return a text's embedding, VADER's four scores, and its words as hashes. Stored instruments rest on this form."""
    text = text.strip()[:_MOST_CHARACTERS]
    meaning = await _embedder(embeddings, asyncio.get_running_loop()).embed(text)
    scores = vader().polarity_scores(text)
    tone = [scores[name] for name in ("neg", "neu", "pos", "compound")]
    words = np.zeros(_BUCKETS)
    words[[zlib.crc32(token.encode()) % _BUCKETS for token in _TOKEN.findall(text.lower())]] = 1
    return np.concatenate([meaning, tone, words / (np.linalg.norm(words) or 1)], dtype=np.float32)


@lru_cache(maxsize=4)
def _embedder(name: str, loop: asyncio.AbstractEventLoop) -> Embedder:
    """An embedder's connection and its pending work belong to one loop."""
    return Embedder(EmbeddingSettings(name=name))


def check_learnable(labels: Sequence[str], source: str) -> None:
    """Refuse labels from which nothing can be learned, or on which it cannot be tested."""
    counts = Counter(labels)
    if not 2 <= len(counts) <= _MOST_LABELS:
        raise InputError(
            f"{source} has {len(counts):,} different labels, and an instrument learns from 2 to {_MOST_LABELS}. "
            "Is the right column read? --column names another."
        )
    label, fewest = counts.most_common()[-1]
    if fewest < _FOLDS:
        raise InputError(
            f"{source} gives the label {label!r:.60} to only {fewest} different texts, and each needs {_FOLDS}. "
            "Mend it if it is a slip, merge it with another, or label more rows."
        )
