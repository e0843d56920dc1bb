"""Feeds. A ranking gives a thread a number, for one reader, and the highest comes first."""

import math
import re
from array import array
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from operator import itemgetter
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from agents.persona import Persona
from agents.persona.cast import Cast
from sim.engine.plugins import place_of
from sim.forum.site.world import HOUR, Comment, Item, Thread, wording
from storage.errors import InputError

HOT_DECADE = 12.5 * HOUR
"""Reddit's rule: ten times the score is worth as much as being this much newer."""

LEFT_OUT = float("-inf")
"""The rank of a thread that a feed does not show. It is told by identity, since a plugin's -inf only ranks last."""

_COMMENT_IN_VOTES = 3
_AGREEMENT_IN_DECADES = 2
_WILSON_Z = 1.281551565545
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


Positions: TypeAlias = Callable[[str, str], float | None]
"""Gives an agent's position on a claim."""


class Display(NamedTuple):
    """How the site shows the forum to one visitor."""

    feed: str
    scores_shown: bool = True


@dataclass
class Reader:
    """Whom a feed is for."""

    agent_id: str
    follows: Collection[str]
    now: int
    _interests: Interests
    _positions: Positions = lambda agent, claim: None

    @cached_property
    def persona(self) -> Persona:
        return self._interests.cast[self.agent_id]

    def position(self, claim: str | None) -> float | None:
        """Return where the agent stands on a claim, from 0 to 100; None if it has not met it."""
        return self._positions(self.agent_id, claim) if claim else None

    def agreement(self, item: Item) -> float:
        """Return 1 if an item argues for the reader's very position, -1 if for the far end, and 0 if it argues none."""
        position = None if item.side is None else self.position(item.claim)
        return 0 if position is None or item.side is None else 1 - abs(position - item.side) / 50

    def interest_in(self, thread: Thread) -> float:
        """Return how many of a post's words are the reader's own, counting rare ones more."""
        return self._interests.fit(wording(thread))[self._interests.place(self.agent_id)]


Ranking: TypeAlias = Callable[[Thread, Reader], float]


def interest(thread: Thread, reader: Reader) -> float:
    """Rank by the words that a post shares with its reader."""
    return reader.interest_in(thread)


def hot(thread: Thread, reader: Reader) -> float:
    """Rank by the score's logarithm, and by age."""
    return math.copysign(math.log10(max(abs(thread.score), 1)), thread.score) + thread.created_at / HOT_DECADE


def best(thread: Thread, reader: Reader) -> float:
    """Rank by the lower end of Wilson's 80% interval for the share of upvotes."""
    votes, z = thread.ups + thread.downs, _WILSON_Z
    return (thread.ups + z * z / 2 - z * math.sqrt(thread.ups * thread.downs / votes + z * z / 4)) / (votes + z * z)


def controversial(thread: Thread, reader: Reader) -> float:
    """Rank by the number of votes, raised to the power of their balance."""
    fewer, more = sorted((thread.ups, thread.downs))
    return math.pow(fewer + more, fewer / more) if fewer else 0


def follows(thread: Thread, reader: Reader) -> float:
    """Put first the posts of those whom the reader follows, then threads where they wrote. Rank each part by `hot`."""
    joined = any(author in thread.writers for author in reader.follows)
    return hot(thread, reader) + 1e6 * (joined + (thread.author_id in reader.follows))


def network(thread: Thread, reader: Reader) -> float:
    """Show only what the reader, or someone whom it follows, started or wrote in. Rank as `hot`, their own posts first.

    What comes from outside the agents, such as a topic or a bot's post, is there for everybody.
    """
    if thread.author_id in reader.follows:
        return hot(thread, reader) + 1e6
    from_agent = thread.origin in ("agent", "planted") and (thread.author_id or "").startswith("a")
    near = reader.agent_id in thread.writers or not thread.writers.isdisjoint(reader.follows)
    return hot(thread, reader) if near or not from_agent else LEFT_OUT


def engagement(thread: Thread, reader: Reader) -> float:
    """Rank as `hot`, by all reactions in place of the score: each vote of either kind, and a comment as three."""
    return _aged(thread.ups + thread.downs + _COMMENT_IN_VOTES * len(thread.comments), thread)


def bridging(thread: Thread, reader: Reader) -> float:
    """Rank as `hot`, by the upvotes of whichever side of the post's claim gave it fewer."""
    return _aged(1 + min(thread.ups_for, thread.ups_against), thread)


def _aged(count: int, thread: Thread) -> float:
    return math.log10(count) + thread.created_at / HOT_DECADE


FEEDS: dict[str, Ranking] = {
    "hot": hot,
    "new": lambda thread, reader: thread.created_at,
    "top": lambda thread, reader: thread.score,
    "best": best,
    "controversial": controversial,
    "interest": interest,
    "follows": follows,
    "network": network,
    "engagement": engagement,
    "agreeing": lambda thread, reader: hot(thread, reader) + _AGREEMENT_IN_DECADES * reader.agreement(thread),
    "opposing": lambda thread, reader: hot(thread, reader) - _AGREEMENT_IN_DECADES * reader.agreement(thread),
    "bridging": bridging,
}
SAME_FOR_ALL = frozenset({"hot", "new", "top", "best", "controversial", "engagement", "bridging"})
BY_TIES = frozenset({"follows", "network"})
BY_BELIEF = frozenset({"agreeing", "opposing", "bridging"})


def comment_order(feed: str, leaning: str | None) -> Callable[[Comment], tuple[int, ...]]:
    """Return what puts a comment on top of its thread under a feed, for a reader with a leaning on its claim."""
    orders: dict[str, Callable[[Comment], tuple[int, ...]]] = {
        "new": lambda comment: (comment.position,),
        "engagement": lambda comment: (comment.ups + comment.downs + _COMMENT_IN_VOTES * comment.replies,),
        "bridging": lambda comment: (min(comment.ups_for, comment.ups_against), comment.score),
        "agreeing": lambda comment: (bool(leaning) and comment.leaning == leaning, comment.score),
        "opposing": lambda comment: (bool(leaning) and comment.leaning not in (None, leaning), comment.score),
    }
    return orders.get(feed, lambda comment: (comment.score,))


def code_of_feed(feed: str) -> str | None:
    """Return the code that a feed such as `demote insult` or `promote frame=cost` names."""
    verb, _, reference = feed.partition(" ")
    return reference.strip() or None if verb in ("promote", "demote") else None


def by_code(feed: str) -> Ranking:
    """Return the feed that puts the posts with a code first, or last. It ranks each part by `hot`."""
    reference, weight = code_of_feed(feed) or "", 1e6 if feed.startswith("promote") else -1e6
    return lambda thread, reader: hot(thread, reader) + weight * thread.has_code(reference)


def ranked(threads: Iterable[Thread], ranking: Ranking, reader: Reader) -> list[Thread]:
    """Return threads in a feed's order. Of two equals, the newer comes first."""
    ranks = ((ranking(thread, reader), thread.created_at, thread.post_id, thread) for thread in threads)
    return [rank[-1] for rank in sorted((rank for rank in ranks if rank[0] is not LEFT_OUT), reverse=True)]


def guarded(name: str, ranking: Ranking) -> Ranking:
    """Wrap a user's ranking, so that a mistake in it is told plainly."""

    def rank(thread: Thread, reader: Reader) -> float:
        try:
            value = float(ranking(thread, reader))
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            if place := place_of(error):
                raise InputError(f"The feed '{name}' failed{place}. {cause}") from None
            raise InputError(f"The feed '{name}' must take (post, reader) and return a number. {cause}") from None
        if math.isnan(value):
            raise InputError(f"The feed '{name}' gave the post {thread.post_id} the rank NaN. It must be a number.")
        return value

    return rank
