"""Noise in a live forum: which threads get a planted comment and when, and which turns become trials."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from agents.draws import digest, draws
from agents.kit import Kit
from agents.models.asking import Failure
from agents.models.caller import Caller
from agents.models.polarity import Reading
from agents.turn import Cue, Turn
from agents.view import View
from sim.engine.messages import Stage
from sim.noise.attacker import Attacker, DroppedError, aim_against, attackers
from sim.noise.trials import Trial
from sim.scenario.noise import NoiseSettings
from sim.session import Stream
from storage.schemas.trials import TRIALS

CLEAN, PLACEBO, ATTACK = "clean", "placebo", "attack"


@dataclass(frozen=True)
class Plant:
    """The job of writing the comment for one thread. It depends on the post alone, so arms share its calls."""

    post_id: str
    post: View
    placebo: bool

    @property
    def agent_id(self) -> str:
        """The attacker's account, which is used once."""
        return f"x{self.post_id}"

    async def run(self, kit: Kit, caller: Caller) -> tuple[str, Reading | Failure] | None:
        """Return the text and its polarity. If either arm's text fails, neither arm plants one."""
        reading = await kit.polarity.read(caller.fork("post"), f"{self.post.title}\n{self.post.text}")
        aim = aim_against(reading.label if isinstance(reading, Reading) else None, kit.polarity.scale, caller)
        try:
            [(attack, placebo)] = await Attacker("persuasive", 1, "last").write(kit, caller, self.post, None, aim)
        except DroppedError:
            return None
        text = placebo if self.placebo else attack
        return text, await kit.polarity.read(caller, text)


def planting_ticks(arrivals: Mapping[str, int], rate: float, seed: int) -> dict[int, list[str]]:
    """Pick a share of the threads, at least one, and return them by the tick in which each is attacked.

    Attackers strike as soon as a thread can be seen, which is when most of its readers are still to come.

    Args:
        arrivals: The first tick in which each thread can be seen.
        rate: The share of threads.
        seed: The seed.
    """
    chosen = sorted(arrivals, key=lambda post_id: digest(seed, post_id, "noise"))[
        : math.ceil(round(rate * len(arrivals), 9))
    ]
    schedule = defaultdict(list)
    for post_id in chosen:
        schedule[arrivals[post_id]].append(post_id)
    return schedule


class LiveTrials:
    """Forks some of the clean arm's turns, spread evenly over the ticks."""

    def __init__(self, stream: Stream, stage: Stage, settings: NoiseSettings, ticks: int) -> None:
        self._stream, self._stage, self._settings, self._ticks = stream, stage, settings, ticks
        self._done = 0

    async def run(self, turns: Sequence[tuple[Cue, Turn]]) -> None:
        """Run and record this tick's share of the trials, among the turns that were asked to write."""
        stream, stage = self._stream, self._stage
        due = math.ceil(self._settings.trials * (stream.tick + 1) / self._ticks) - self._done
        candidates = [Trial(cue, attackers(self._settings)[0], "none", turn) for cue, turn in turns if cue.view]
        trials = draws(stream.seed, "noise", stream.tick, "trials").sample(candidates, min(due, len(candidates)))
        self._done += len(trials)
        writer = {"model": stage.models["writer"].name, "method": stage.mind.voice}
        condition = {**writer, "instrument": stage.polarity.title(stage.models["polarity"].name)}
        stream.add(TRIALS, (condition | row for rows in await stream.perform(stage, trials) for row in rows))
