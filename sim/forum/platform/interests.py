"""How well a post fits each persona, going by the words that they share."""

import math
import re
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, lru_cache
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray

from agents.persona.cast import Cast
from sim.forum.platform.world import Thread

_WORD = re.compile(r"[^\W\d_]{4,}")
_KEPT_NUMBERS = 2**25


class Interests:
    """The words that each persona has used or is described by, weighted by how few others share them."""

    def __init__(self, cast: Cast) -> None:
        self.cast = cast

    @cached_property
    def fit(self) -> Callable[[str], Sequence[float]]:
        """What gives a text's fit to each of the original personas."""
        return lru_cache(maxsize=_KEPT_NUMBERS // max(2048, len(self.cast.originals)))(self._fit)

    def place(self, agent: str) -> int:
        """Return the place of the original persona whose words an agent has."""
        return int(agent[1:]) % len(self.cast.originals)

    def ranked(self, agent: str, threads: Sequence[Thread], fits: Sequence[Sequence[float]]) -> Iterator[Thread]:
        """Yield threads by their fit to an agent, the best first. Equals keep their order."""
        own = np.fromiter(map(itemgetter(self.place(agent)), fits), float, len(fits))
        return map(threads.__getitem__, np.argsort(-own, kind="stable").tolist())

    def _fit(self, text: str) -> Sequence[float]:
        words, total = sorted(_words(text)), np.zeros(len(self.cast.originals))
        for word in words:
            if (users := self._users.get(word)) is not None:
                total[users] += math.log((1 + len(total)) / len(users))
        return array("f", (total / math.sqrt(len(words) or 1)).round(4).tolist())

    @cached_property
    def _users(self) -> dict[str, NDArray[np.int64]]:
        users = defaultdict(list)
        for place, persona in enumerate(self.cast.originals):
            for word in _words(" ".join([*persona.attributes, *(f"{e.title} {e.text}" for e in persona.history)])):
                users[word].append(place)
        return {word: np.array(places) for word, places in users.items()}


def _words(text: str) -> set[str]:
    return set(_WORD.findall(text.lower()))
