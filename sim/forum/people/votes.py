"""Votes: whether a visitor votes an item up or down, and whether it then follows or mutes the author."""

import math

from sim.forum.people.beliefs import Beliefs
from sim.forum.people.habits import UPVOTE_SHARE
from sim.forum.people.visit import Visit
from sim.forum.settings import ForumSettings, PersuasionSettings


def upvote_odds(rule: PersuasionSettings, distance: float | None) -> float:
    """Return the odds that a vote is up, at some points between an item's side and the voter's position, if any."""
    if distance is None:
        return UPVOTE_SHARE / (1 - UPVOTE_SHARE)
    agreeing, opposed = (share / (1 - share) for share in (rule.upvotes_agreeing, rule.upvotes_opposed))
    return float(agreeing * (opposed / agreeing) ** (distance / 100))


def decide_vote(visit: Visit, beliefs: Beliefs, settings: ForumSettings) -> None:
    """Turn a visit's ballot into a vote, and perhaps a follow or a mute. Its reading may have moved the voter."""
    item = visit.target or visit.thread
    if not (visit.ballot and item):
        return
    direction, tie = visit.ballot
    lead = item.score - 1 if visit.scores_shown else 0
    odds = upvote_odds(settings.persuasion, beliefs.distance(visit.agent_id, item))
    odds *= math.exp(settings.social_influence * math.copysign(math.log2(1 + abs(lead)), lead))
    visit.vote = 1 if direction < odds / (1 + odds) else -1
    if tie < (settings.follow_rate if visit.vote > 0 else settings.mute_rate):
        visit.action = "follow" if visit.vote > 0 else "mute"
