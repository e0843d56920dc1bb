"""Which way a vote goes under the `fitted` policy. It is decided once the voter has read, and may have been moved."""

import math

from sim.forum.people.beliefs import Beliefs, upvote_odds
from sim.forum.people.habits import UPVOTE_SHARE
from sim.forum.people.visit import Visit
from sim.forum.settings import ForumSettings

_USUAL_ODDS = UPVOTE_SHARE / (1 - UPVOTE_SHARE)


def vote(visit: Visit, beliefs: Beliefs, settings: ForumSettings) -> None:
    """Turn a visit's ballot, if it has one, into a vote and perhaps a follow or a mute."""
    ballot, item = visit.ballot, visit.target or visit.thread
    if not (ballot and item):
        return
    odds = _USUAL_ODDS
    if item.side is not None and (position := beliefs.position(visit.agent_id, item.claim)) is not None:
        odds = upvote_odds(settings.persuasion, abs(position - item.side))
    odds *= math.exp(settings.social_influence * math.copysign(math.log2(1 + abs(ballot.lead)), ballot.lead))
    visit.vote = 1 if ballot.direction < odds / (1 + odds) else -1
    if ballot.tie < (settings.follow_rate if visit.vote > 0 else settings.mute_rate):
        visit.action = "follow" if visit.vote > 0 else "mute"
