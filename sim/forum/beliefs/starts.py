"""Where agents stand on a claim when a run begins."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv

from agents.draws import digest
from agents.persona import Persona
from agents.persona.cast import Cast
from sim.scenario.claims import Claim, Start
from storage.errors import InputError, suggest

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
