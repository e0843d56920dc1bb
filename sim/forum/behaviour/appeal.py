"""How much each post draws readers from the start: partly foretold by its author, kind and words, and partly luck."""

import numpy as np
import polars as pl
from scipy.special import softmax

from agents.draws import digest
from agents.prose import keywords
from sim.forum.behaviour.habits import Numbers, recency
from sim.forum.platform.groups import lot
from storage.tables import Row

_FOLDS = 5
_LEAST_POSTS = 50
_PENALTIES = (1, 10, 100)
_LUCK = np.geomspace(0.02, 50, 40)
"""The factors by which a thread may outgrow what was foretold."""


def fit_appeals(past: pl.DataFrame, later: pl.DataFrame, seed: int) -> dict[str, float]:
    """Return the logarithm of each post's appeal, with 0 for the mean post. Too short a past gives none.

    A past thread's comments are taken as a Poisson draw from what was foretold times its luck. EM fits how luck is
    spread, and each past thread's is drawn from its posterior. A later thread borrows a past one's, a recent one
    sooner than an old one.

    Args:
        past: The posts before the forum's start, with their `comments` and the share of those that had `time` to come.
        later: The posts after the start.
        seed: The population's seed.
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
