"""The beliefs that one arm's agents hold. Only an item's claim and side are read here, and never its words."""

import math
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from agents.draws import digest, draws
from agents.persona.cast import Cast, agent_id
from agents.settings.beliefs import BELIEVES_ABOVE
from sim.forum.beliefs.rule import Belief, faded, first_impression, persuaded
from sim.forum.beliefs.starts import Positions, priors, starting_positions
from sim.forum.platform.world import Item
from sim.scenario.claims import Claim
from sim.scenario.persuasion import PersuasionSettings
from storage.tables import Row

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
