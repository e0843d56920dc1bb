"""A community's habits: all that the `fitted` policy knows. The defaults are assumed, for a forum with no corpus."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from sim.forum.attention import ASSUMED_OPENING, ASSUMED_REPLYING, Logit, Pull
from sim.forum.world import MINUTE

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
    answer_share: float = 0.25
    """The share of comments that answer a reply to their own author."""
    answer_chances: Mapping[int, float] = field(default_factory=dict)
    """How often a reply is answered by its addressee, by `reply_kind`; `answer_share` for a kind not seen."""
    keenness: tuple[float, float] = (1, 0)
    """A factor on that chance: a line over log(1 + the addressee's unprompted comments), since regulars answer more."""
    answer_delays: tuple[int, ...] = (30 * MINUTE,)
    """Equally likely waits for such an answer."""
    lengths: tuple[int, ...] = (8, 15, 25, 40)
    """Equally likely numbers of words, for agents with no history of their own."""

    def write_share(self, comment_rate: float) -> float:
        """Return the share of unprompted visits that write, at a rate for all turns. Prompted ones always do."""
        return comment_rate * (1 - self.answer_share) / (1 - comment_rate * self.answer_share)


def reply_kind(depth: int, position: int) -> int:
    """Class a reply by its depth; or, under the post, by how crowded the thread is, since posters then answer less."""
    return min(depth, 5) if depth > 1 else -min((position + 1).bit_length(), 8)
