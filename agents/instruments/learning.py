"""Learns a fitted instrument from labelled texts."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from agents.instruments.fitted import Regression, features
from storage.errors import InputError

FOLDS = 5
_MOST_LABELS = 30


def check_learnable(labels: Sequence[str], source: str) -> None:
    """Refuse labels from which nothing can be learned, or on which it cannot be tested."""
    counts = Counter(labels)
    if not 2 <= len(counts) <= _MOST_LABELS:
        raise InputError(
            f"{source} has {len(counts):,} different labels, and an instrument learns from 2 to {_MOST_LABELS}. "
            "Is the right column read? --column names another."
        )
    label, fewest = counts.most_common()[-1]
    if fewest < FOLDS:
        raise InputError(
            f"{source} gives the label {label!r:.60} to only {fewest} different texts, and each needs {FOLDS}. "
            "Mend it if it is a slip, merge it with another, or label more rows."
        )


async def learn(
    texts: Iterable[str], given: Sequence[str], labels: Sequence[str], embeddings: str
) -> tuple[Regression, NDArray[np.float64]]:
    """Return the instrument, and each row's chances of the labels by a fit to the other four fifths of the rows.

    No setting is tuned, so that those chances are a fair test. The labels weigh alike, or a rare one is never given.
    """
    rows = sparse.vstack([sparse.csr_array((await features(embeddings, text))[None]) for text in texts], dtype=float)
    places = [labels.index(label) for label in given]
    model = LogisticRegression(class_weight="balanced", max_iter=1000)
    folds = StratifiedKFold(FOLDS, shuffle=True, random_state=0)
    unseen = cross_val_predict(model, rows, places, cv=folds, method="predict_proba")
    model.fit(rows, places)
    weights, intercepts = model.coef_, model.intercept_
    if len(labels) == 2:  # For two labels scikit-learn gives only the second one's log odds.
        weights, intercepts = np.vstack([np.zeros_like(weights), weights]), np.append(0.0, intercepts)
    return Regression(tuple(labels), embeddings, weights, intercepts), unseen
