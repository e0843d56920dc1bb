"""The beliefs that one arm's agents hold. Only an item's claim and side are read here, and never its words.

The fitted rule: how far a message moves one belief.

A belief stays tied to where it began, as in Friedkin and Johnsen's model of social influence. A message can take it
only a personal share of the way from there. So repetition adds ever less, and long talk ends in no consensus.

Where agents stand on a claim when a run begins.

What agents believe: where they start, and how reading moves them.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv

from agents.draws import digest, draws
from agents.persona import Persona
from agents.persona.cast import Cast, agent_id
from agents.settings.claims import Claim, Start
from agents.settings.population import BELIEVES_ABOVE
from sim.forum.settings import PersuasionSettings
from sim.forum.site.world import Item
from storage.errors import InputError, suggest
from storage.tables import Row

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


Positions = NDArray[np.float64]


def starting_positions(name: str, claim: Claim, cast: Cast, seed: int) -> Positions:
    """Return each agent's position, by its number; NaN where it has not met the claim.

    A larger cast has a smaller one's positions. Those that come from a history are NaN, since they need the model.

    Raises:
        InputError: The claim's column is missing, or holds something that is not on its scale.
    """
    start = claim.start
    if start.column or start.history:
        positions = np.resize(
            [_in_column(name, start, persona) for persona in _with_column(name, start, cast)], len(cast)
        )
    else:
        positions = drawn(start, _chances(name, len(cast), seed))
    own = np.resize([persona.beliefs.get(name, math.nan) for persona in cast.originals], len(cast))
    return np.where(np.isnan(own), positions, own)


def priors(name: str, claim: Claim, size: int, seed: int) -> Positions:
    """Return how plausible each agent would find a claim that it has not met, if it were merely asked."""
    return drawn(claim.start.model_copy(update={"aware": 1}), _chances(name, size, seed))


def drawn(start: Start, chances: Positions) -> Positions:
    """Turn pairs of uniform draws into positions. A beta distribution keeps the mean and the spread on the scale."""
    mean, variance = start.mean / 100, (start.sd / 100) ** 2
    if variance and 0 < mean < 1:
        size = max(mean * (1 - mean) / variance - 1, 1e-3)
        positions = 100 * betaincinv(mean * size, (1 - mean) * size, chances[:, 0])
    else:
        positions = np.full(len(chances), start.mean, dtype=float)
    return np.where(chances[:, 1] < start.aware, positions, math.nan)


def _chances(name: str, size: int, seed: int) -> Positions:
    return np.random.default_rng(digest(seed, name, "start")).random((size, 2))


def _with_column(name: str, start: Start, cast: Cast) -> tuple[Persona, ...]:
    columns = {column for persona in cast.originals for column in persona.cells}
    if start.column and start.column not in columns:
        hint = suggest(start.column, columns) if columns else "Cast the agents from one, with `population.table`."
        raise InputError(f"claims.{name}.start.column: no table of agents has a column '{start.column}'. {hint}")
    return cast.originals


def _in_column(name: str, start: Start, persona: Persona) -> float:
    if not (cell := persona.cells.get(start.column or "")):
        return math.nan
    low, high = start.scale
    try:
        position = 100 * (float(cell.replace(",", ".")) - low) / (high - low)
    except ValueError:
        position = math.nan
    if not 0 <= position <= 100:
        raise InputError(
            f"claims.{name}.start.column: '{start.column}' holds '{cell}' for agent {persona.agent_id}, which is no "
            f"number from {low:g} to {high:g}. Set `scale`, or empty the cells of those who gave no answer."
        )
    return position


_LEAST_MOVE = 0.05


class Beliefs:
    """An agent's belief is one number in an array until it first reads of the claim. Times are days since the start."""

    def __init__(self, claims: Mapping[str, Claim], rule: PersuasionSettings, cast: Cast, seed: int) -> None:
        self._rule = rule
        self._seed = seed
        self._starts = {name: starting_positions(name, claim, cast, seed) for name, claim in claims.items()}
        unmet = [name for name, starts in self._starts.items() if np.isnan(starts).any()]
        self._priors = {name: priors(name, claims[name], len(cast), seed) for name in unmet}
        self._passed_on = {name: claim.pass_on_share for name, claim in claims.items() if claim.pass_on_share}
        self._held: dict[str, dict[str, Belief]] = {name: {} for name in claims}
        self._warned: dict[tuple[str, str | None], set[str]] = {}

    def starts(self, claim: str) -> Positions:
        """Return the starting positions on a claim. They may be filled in until the first tick."""
        return self._starts[claim]

    def position(self, agent: str, claim: str, day: float) -> float | None:
        """Return where an agent stands; None if it has not met the claim."""
        if belief := self._held[claim].get(agent):
            return faded(self._rule, belief, day)
        start = float(self._starts[claim][int(agent[1:])])
        return None if math.isnan(start) else start

    def warn(self, agents: Iterable[str], claim: str, side: str) -> None:
        """Prebunk one side of a claim."""
        self._warned.setdefault((claim, side), set()).update(agents)

    def read(self, agent: str, claim: str, item: Item, day: float) -> Row | None:
        """Move a belief by the fitted rule. Return the row of the change, if there is one."""
        position = self.position(agent, claim, day)
        if position is None:
            prior = float(self._priors[claim][int(agent[1:])])
            side = prior if item.side is None else item.side
            return self.adopt(agent, claim, first_impression(self._rule, prior, side, self._pull(agent, item)), item)
        if item.side is None:
            return None
        belief = self._belief(agent, claim, position)
        moved = persuaded(self._rule, belief, position, item.side, self._pull(agent, item))
        if abs(moved - position) < _LEAST_MOVE:
            return None
        belief.position = moved
        belief.day = day
        return _row(agent, claim, moved, belief.anchor, "read", item)

    def adopt(self, agent: str, claim: str, position: float, cause: Item) -> Row:
        """Give an agent a position that does not fade, and return the row of the change."""
        belief = self._belief(agent, claim, position)
        belief.position = belief.anchor = position
        return _row(agent, claim, position, position, "read", cause)

    def brought_up(self, agent: str, tick: int, day: float) -> str | None:
        """Return the claim that an agent passes on where the talk is of none, if it does."""
        believed = [claim for claim in self._passed_on if (self.position(agent, claim, day) or 0) > BELIEVES_ABOVE]
        lots = {claim: digest(self._seed, agent, tick, "pass on", claim) / 2**63 for claim in believed}
        return min(
            (claim for claim in lots if lots[claim] < self._passed_on[claim]), key=lots.__getitem__, default=None
        )

    def rows(self, cause: str, day: float) -> Iterator[Row]:
        """Yield a row for every position that is held."""
        for claim, held in self._held.items():
            for number, start in enumerate(self._starts[claim].tolist()):
                if belief := held.get(agent := agent_id(number)):
                    yield _row(agent, claim, faded(self._rule, belief, day), belief.anchor, cause)
                elif not math.isnan(start):
                    yield _row(agent, claim, start, start, cause)

    def _belief(self, agent: str, claim: str, position: float) -> Belief:
        held = self._held[claim]
        if agent not in held:
            lot = draws(self._seed, agent, 0, f"belief {claim}").random
            held[agent] = Belief(position, position, 0, lot(), lot())
        return held[agent]

    def _pull(self, agent: str, item: Item) -> float:
        warned = agent in self._warned.get((item.claim or "", item.leaning), ())
        return (1 - self._rule.label_effect * bool(item.notes)) * (1 - self._rule.prebunk_effect * warned)


def _row(agent: str, claim: str, position: float, lasting: float, cause: str, item: Item | None = None) -> Row:
    row: Row = {"agent_id": agent, "claim": claim, "position": position, "lasting": lasting, "cause": cause}
    return row | {"post_id": item.post_id, "comment_id": item.comment_id, "author_id": item.author_id} if item else row
