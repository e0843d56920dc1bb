"""Hybrid retrieval: BM25 and embeddings, over one character's own texts."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from agents.draws import digest
from agents.profile import Passage
from agents.prose import keywords
from agents.recall import Document, Recall

_SATURATION, _LENGTH_WEIGHT = 1.5, 0.75


class Shelf:
    """Texts to search among.

    BM25 is counted here, from these texts alone. Qdrant's own would count over the whole collection, and so
    let other agents' texts change a ranking.
    """

    def __init__(self, passages: Sequence[Passage], keyword_weight: float) -> None:
        self.texts = [passage.text for passage in passages]
        self._weight, self._owner = keyword_weight, f"shelf-{digest(*self.texts):x}"
        self._documents = [Document(str(n), p.text, {"text": p.text, "at": p.at}) for n, p in enumerate(passages)]
        counts = [Counter(keywords(text)) for text in self.texts]
        mean_length = sum(count.total() for count in counts) / max(1, len(counts)) or 1
        self._postings: defaultdict[str, dict[int, float]] = defaultdict(dict)
        for place, count in enumerate(counts):
            damping = _SATURATION * (1 - _LENGTH_WEIGHT + _LENGTH_WEIGHT * count.total() / mean_length)
            for word, times in count.items():
                self._postings[word][place] = times * (_SATURATION + 1) / (times + damping)

    def __len__(self) -> int:
        return len(self.texts)

    def bm25(self, query: str) -> NDArray[np.float64]:
        """Return each text's BM25 score."""
        scores = np.zeros(len(self))
        for word in sorted(set(keywords(query)) & self._postings.keys()):
            found = self._postings[word]
            rarity = math.log(1 + (len(self) - len(found) + 0.5) / (len(found) + 0.5))
            scores[list(found)] += rarity * np.array(list(found.values()))
        return scores

    async def ranked(self, recall: Recall, query: str) -> list[int]:
        """Return the places of all texts, the best first. Both scores are scaled from 0 to 1 before they are mixed."""
        if not self.texts:
            return []
        cosines = np.array(await recall.similarities(self._owner, query, self._documents))
        scores = self._weight * _scaled(self.bm25(query)) + (1 - self._weight) * _scaled(cosines)
        return [int(place) for place in np.argsort(-scores.round(6), kind="stable")]


def _scaled(scores: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.asarray((scores - scores.min()) / (np.ptp(scores) or 1))
