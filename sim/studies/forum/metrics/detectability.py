"""How well a simple classifier tells agents' comments from real ones, and what gives the agents away."""

import re
from collections.abc import Iterator

import numpy as np
import polars as pl

from agents.draws import digest
from agents.prose import words
from storage.tables import Row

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
