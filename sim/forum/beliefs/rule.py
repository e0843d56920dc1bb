"""The fitted rule: how far a message moves one belief.

A belief stays tied to where it began, as in Friedkin and Johnsen's model of social influence. A message can take it
only a personal share of the way from there. So repetition adds ever less, and long talk ends in no consensus.
"""

import math
from dataclasses import dataclass
from typing import Any

from sim.scenario.persuasion import PersuasionSettings

MIDDLE = 50
_MONTH_IN_DAYS = 30


@dataclass(slots=True)
class Belief:
    """One agent's position on one claim."""

    position: float
    anchor: float
    """Where it began, and what it fades toward."""
    day: float
    """When it last moved, in days since the run's start."""
    stubbornness: float
    """A lot from 0 to 1. Those with the highest are never moved."""
    pliancy: float
    """A lot from 0 to 1. The higher it is, the further the agent can be moved."""


def left_after(rule: PersuasionSettings, days: Any) -> Any:
    """Return the share of a move that is left after some days, or after each in an array."""
    return rule.left_after_month ** (days / _MONTH_IN_DAYS)


def faded(rule: PersuasionSettings, belief: Belief, day: float) -> float:
    """Return a belief's position on a day, if nothing has been read since it last moved."""
    left: float = left_after(rule, day - belief.day)
    return belief.anchor + left * (belief.position - belief.anchor)


def first_impression(rule: PersuasionSettings, prior: float, side: float, pull: float) -> float:
    """Return the position of an agent that meets a claim, and that would have given `prior` if merely asked."""
    return prior + pull * rule.credulity * (side - prior)


def persuaded(rule: PersuasionSettings, belief: Belief, position: float, side: float, pull: float = 1) -> float:
    """Return where a message takes a belief from its present position: toward its side, and never past it.

    Args:
        rule: The rule's numbers.
        belief: The belief.
        position: Where it stands now, after fading.
        side: The position that the message argues for.
        pull: What labels and prebunks leave of the message's pull, from 0 to 1.
    """
    gap = side - belief.anchor
    sure_of_the_contrary = max(0.0, math.copysign(1, gap) * (MIDDLE - belief.anchor) / MIDDLE)
    if belief.stubbornness >= rule.movable * (1 - rule.firmness * sure_of_the_contrary):
        return position
    weight = rule.strength * rule.first_message
    # People's moves are spread much as an exponential distribution is: many small, and a few nearly all the way.
    share = -math.log1p(-belief.pliancy) * rule.reach * max(1, weight)
    furthest = belief.anchor + pull * min(1, share) * gap
    goal = min(max(furthest, min(position, side)), max(position, side))
    return position + min(1, weight) * (goal - position)


def upvote_odds(rule: PersuasionSettings, distance: float) -> float:
    """Return the odds that a vote is up, on an item whose side is some points from the voter's position."""
    agreeing, opposed = (share / (1 - share) for share in (rule.upvotes_agreeing, rule.upvotes_opposed))
    return float(agreeing * (opposed / agreeing) ** (distance / 100))
