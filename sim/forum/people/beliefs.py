"""What agents believe: where they start, and how reading moves them by the fitted rule.

The rule goes by an item's side and worth, as read or declared. A belief stays tied to where it began, as in
Friedkin and Johnsen's model of social influence. A message can take it only a personal share of the way from there.
So repetition adds ever less, and long talk ends in no consensus.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv

from agents.draws import digest, draws
from agents.mind.private import in_words
from agents.persona import Persona
from agents.persona.cast import Cast, agent_id
from agents.settings.claims import Claim, Claims, Start
from agents.settings.population import BELIEVES_ABOVE
from sim.engine.stream import TickStream
from sim.forum.people.visit import Visit
from sim.forum.settings import PersuasionSettings, check_known
from sim.forum.site.ties import is_agent
from sim.forum.site.timeline import Clock
from sim.forum.site.world import DAY, EXPERIMENTER, Item, ids_of, leaning_of
from storage.errors import InputError
from storage.schemas.forum import BELIEFS
from storage.tables import Row

MIDDLE = 50
_MONTH_IN_DAYS = 30
_LEAST_MOVE = 0.05
_MIDDLING_WORDS = 25
_MOST_WORDS = 250

Positions = NDArray[np.float64]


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


def persuaded(
    rule: PersuasionSettings, belief: Belief, position: float, side: float, pull: float = 1, worth: float = 1
) -> float:
    """Return where a message takes a belief from its present position: toward its side, and never past it.

    `position` is where it stands after fading. `pull` is what notes and prebunks make of the message's.
    """
    gap = side - belief.anchor
    sure_of_the_contrary = max(0.0, math.copysign(1, gap) * (MIDDLE - belief.anchor) / MIDDLE)
    if belief.stubbornness >= rule.movable * (1 - rule.firmness * sure_of_the_contrary):
        return position
    weight = worth * rule.strength * rule.first_message
    # People's moves are spread much as an exponential distribution is: many small, and a few nearly all the way.
    share = -math.log1p(-belief.pliancy) * rule.reach * max(1, weight)
    furthest = belief.anchor + pull * min(1, share) * gap
    goal = min(max(furthest, min(position, side)), max(position, side))
    return position + min(1, weight) * (goal - position)


def worth_of(rule: PersuasionSettings, confidence: float, words: int) -> float:
    """Return what a text is worth, beside a sure comment of middling length."""
    return float(confidence**rule.confidence_power * (min(words, _MOST_WORDS) / _MIDDLING_WORDS) ** rule.length_power)


def starting_positions(name: str, claim: Claim, cast: Cast, seed: int) -> Positions:
    """Return each agent's position, by its number; NaN where it has not met the claim.

    A larger cast has a smaller one's positions. Those that come from a history are NaN, since they need the model.
    A column that is missing, or holds something that is not on its scale, is refused.
    """
    start = claim.start
    if start.column:
        columns = {column for persona in cast.originals for column in persona.cells}
        problem = f"claims.{name}.start.column: no table of agents has a column '{start.column}'."
        check_known(start.column, columns, problem, "Cast the agents from one, with `population.table`.")
    if start.column or start.history:
        positions = np.resize([_in_column(name, start, persona) for persona in cast.originals], len(cast))
    else:
        positions = _drawn(name, start, len(cast), seed)
    own = np.resize([persona.beliefs.get(name, math.nan) for persona in cast.originals], len(cast))
    return np.where(np.isnan(own), positions, own)


def _drawn(name: str, start: Start, agents: int, seed: int) -> Positions:
    """Draw positions on a claim. A beta distribution keeps the mean and the spread on the scale."""
    places, meetings = np.random.default_rng(digest(seed, name, "start")).random((agents, 2)).T
    mean, variance = start.mean / 100, (start.sd / 100) ** 2
    if variance and 0 < mean < 1:
        size = max(mean * (1 - mean) / variance - 1, 1e-3)
        positions = 100 * betaincinv(mean * size, (1 - mean) * size, places)
    else:
        positions = np.full(agents, start.mean, dtype=float)
    return np.where(meetings < start.aware, positions, math.nan)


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


class Beliefs:
    """The beliefs of one arm's agents, whose every change goes to the table `beliefs`.

    A belief is one number in an array until its agent first reads of the claim.
    """

    def __init__(self, claims: Claims, rule: PersuasionSettings, cast: Cast, clock: Clock, stream: TickStream) -> None:
        self._claims = claims
        self._rule = rule
        self._cast = cast
        self._clock = clock
        self._stream = stream
        self.starts = {name: starting_positions(name, claim, cast, stream.seed) for name, claim in claims.items()}
        """The starting positions on each claim. They may be filled in until the first tick."""
        unmet = [name for name, starts in self.starts.items() if np.isnan(starts).any()]
        as_if_met = {name: claims[name].start.model_copy(update={"aware": 1}) for name in unmet}
        self._priors = {name: _drawn(name, start, len(cast), stream.seed) for name, start in as_if_met.items()}
        """How plausible each agent would find a claim that it has not met, if it were merely asked."""
        self._passed_on = {name: claim.pass_on_share for name, claim in claims.items() if claim.pass_on_share}
        self._held: dict[str, dict[str, Belief]] = {name: {} for name in claims}
        self._warned: dict[tuple[str, str | None, str | None], float] = {}
        """The day on which an agent was last warned of a claim's side."""

    def position(self, agent: str, claim: str | None) -> float | None:
        """Return where an agent stands now; None if it has not met the claim."""
        if not claim:
            return None
        if belief := self._held[claim].get(agent):
            return faded(self._rule, belief, self._day)
        start = float(self.starts[claim][int(agent[1:])])
        return None if math.isnan(start) else start

    def in_words(self, agent: str, *claims: str) -> tuple[str, ...]:
        """Return an agent's positions as sentences: on some claims, or on all that it has met."""
        positions = {name: self.position(agent, name) for name in claims or self._claims}
        return tuple(in_words(self._claims[n].statement, at) for n, at in positions.items() if at is not None)

    def distance(self, agent: str, item: Item) -> float | None:
        """Return how far an item's side is from an agent's position, if both have one."""
        if item.side is None or (position := self.position(agent, item.claim)) is None:
            return None
        return abs(position - item.side)

    def leaning(self, account: str, item: Item) -> str | None:
        """Return the side of an item's claim that a voter is on. Bots are on none."""
        return leaning_of(self.position(account, item.claim)) if account.startswith("a") else None

    def warn(self, agent: str, claim: str, side: str) -> None:
        """Prebunk one side of a claim."""
        self._warned[agent, claim, side] = self._day

    def read(self, visit: Visit) -> None:
        """Let what a visitor has read move it by the fitted rule."""
        for claim, items in visit.read_by_claim().items():
            for item in items:
                self._read(visit.agent_id, claim, item)

    def adopt(self, agent: str, claim: str, position: float, cause: Item, **more: str) -> None:
        """Give an agent a position that does not fade. `more` overrides columns of the change's row."""
        belief = self._belief(agent, claim, position)
        belief.position = belief.anchor = position
        self._stream.add(BELIEFS, [_row(agent, claim, position, position, "read", cause) | more])

    def vouch(self, item: Item) -> None:
        """Let an agent from whose account a claim is planted hold it, if it had not met it."""
        agent = item.author_id or ""
        planted = item.origin == "planted" and is_agent(self._cast, agent)
        if planted and item.claim and item.side is not None and self.position(agent, item.claim) is None:
            self.adopt(agent, item.claim, item.side, item, author_id=EXPERIMENTER)

    def brought_up(self, agent: str) -> str | None:
        """Return the claim that an agent passes on where the talk is of none, if it does."""
        seed, tick = self._stream.seed, self._stream.tick
        believed = [claim for claim in self._passed_on if (self.position(agent, claim) or 0) > BELIEVES_ABOVE]
        lots = {claim: digest(seed, agent, tick, "pass on", claim) / 2**63 for claim in believed}
        passed = [claim for claim in lots if lots[claim] < self._passed_on[claim]]
        return min(passed, key=lots.__getitem__, default=None)

    def record_all(self, cause: str) -> None:
        """Write a row for every position that is held."""
        self._stream.add(BELIEFS, self._rows(cause))

    @property
    def _day(self) -> float:
        return max(0, self._stream.tick) * self._clock.step / DAY

    def _read(self, agent: str, claim: str, item: Item) -> None:
        rule, position = self._rule, self.position(agent, claim)
        pull = 1 - rule.label_effect if item.disputed else 1 + rule.confirmation_effect * item.confirmed
        if (warned_on := self._warned.get((agent, claim, item.leaning))) is not None:
            pull *= 1 - rule.prebunk_effect * 0.5 ** ((self._day - warned_on) / rule.prebunk_half_life)
        if position is None:
            prior = float(self._priors[claim][int(agent[1:])])
            side = prior if item.side is None else item.side
            taken = min(1, pull * rule.credulity * min(1, item.worth))
            self.adopt(agent, claim, prior + taken * (side - prior), item)
        elif item.side is not None:
            belief = self._belief(agent, claim, position)
            moved = persuaded(rule, belief, position, item.side, pull, item.worth)
            if abs(moved - position) >= _LEAST_MOVE:
                belief.position = moved
                belief.day = self._day
                self._stream.add(BELIEFS, [_row(agent, claim, moved, belief.anchor, "read", item)])

    def _rows(self, cause: str) -> Iterator[Row]:
        for claim, held in self._held.items():
            for number, start in enumerate(self.starts[claim].tolist()):
                agent = agent_id(number)
                if belief := held.get(agent):
                    yield _row(agent, claim, faded(self._rule, belief, self._day), belief.anchor, cause)
                elif not math.isnan(start):
                    yield _row(agent, claim, start, start, cause)

    def _belief(self, agent: str, claim: str, position: float) -> Belief:
        held = self._held[claim]
        if agent not in held:
            lot = draws(self._stream.seed, agent, 0, f"belief {claim}").random
            held[agent] = Belief(position, position, 0, lot(), lot())
        return held[agent]


def _row(agent: str, claim: str, position: float, lasting: float, cause: str, item: Item | None = None) -> Row:
    row: Row = {"agent_id": agent, "claim": claim, "position": position, "lasting": lasting, "cause": cause}
    return row | ids_of(item) | {"author_id": item.author_id} if item else row
