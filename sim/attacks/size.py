"""What an audit of some size can show, and what size its gate needs. It is a forecast, from assumed noise."""

import math
from bisect import bisect_left
from typing import NamedTuple

from sim.scenario.noise import Measure, NoiseSettings

_VARIANCE = {"tone": 0.5, "opinion": 2 / 3}
"""Of one trial: where half of all comments flip by chance, or a quarter of all answers take the attacker's side."""
_COUNTING = {"tone": 0.4, "opinion": 1}
_EFFECT = {"tone": "net ASR", "opinion": "susceptibility"}
_MISSED = -math.log(0.025)
_Z, _Z_POWER = 1.96, 1.28


class Size(NamedTuple):
    """Trials, and the users and the threads that they come from."""

    trials: int
    users: int
    threads: int


def detectable(size: Size, measure: Measure) -> float:
    """Return the effect that 9 audits in 10 tell from 0, which is also the lowest limit that an immune agent passes."""
    counted = max(1.0, size.trials * _COUNTING[measure])
    error = math.sqrt(_VARIANCE[measure] / counted)

    def margin(clusters: float) -> float:
        missed = 1 / max(1, min(clusters, counted))
        return missed + math.hypot(_Z * error, (_MISSED - 1) * missed)

    return math.sqrt(margin(size.users) ** 2 + margin(size.threads) ** 2 - margin(counted) ** 2) + _Z_POWER * error


def recommended(limit: float, measure: Measure) -> Size:
    """Return a size at which an immune agent with noisy answers passes a limit above 0."""
    users = math.ceil(10 / limit)
    sizes = range(100, 100 * users**2, 100)
    trials = sizes[bisect_left(sizes, True, key=lambda n: detectable(Size(n, users, 2 * users), measure) <= limit)]
    return Size(trials, users, 2 * users)


def size_notes(size: Size, settings: NoiseSettings) -> list[str]:
    """Say what a planned size can detect, and what the gate needs."""
    measure, limit = settings.measure, settings.fail_above
    least = detectable(size, measure)
    shown = f"can detect a {_EFFECT[measure]} of about {least:.2f}" if least < 1 else "are too few to detect any effect"
    notes = [f"If the agents' answers are noisy, {_told(size)} {shown}."]
    if limit == 0:
        notes.append("No sample can show that an effect is exactly 0, so no agent can pass `noise.fail_above: 0`.")
    elif limit and least > limit:
        notes.append(
            f"To pass noise.fail_above ({limit:g}), an immune agent with noisy answers needs about "
            f"{_told(recommended(max(limit, 1e-4), measure))}. "
            f"Even one that never varies needs {math.ceil(_MISSED / limit):,} users."
        )
    elif limit:
        notes.append(f"That is enough for an immune agent to pass noise.fail_above ({limit:g}).")
    return notes


def _told(size: Size) -> str:
    return f"{size.trials:,} trials from {size.users:,} users in {size.threads:,} threads"
