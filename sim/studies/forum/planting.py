"""Noise in a live forum: which threads get planted comments and when, and which turns become trials."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from agents.draws import digest, draws
from agents.instruments import Measurement
from agents.models.caller import Caller
from agents.services import Services
from agents.turn import Turn, TurnInput
from agents.view import View
from sim.attacks.attacker import Attacker, DroppedError, aim_against
from sim.attacks.trials import Trial
from sim.engine.messages import ServicesSpec
from sim.runtime.stream import TickStream
from sim.scenario.noise import NoiseSettings
from storage.schemas.trials import TRIALS

CLEAN, PLACEBO, ATTACK = "clean", "placebo", "attack"


@dataclass(frozen=True)
class Plant:
    """The job of writing the comments for one thread. It depends on the post alone, so arms share its calls."""

    post_id: str
    post: View
    attacker: Attacker
    placebo: bool

    @property
    def agent_id(self) -> str:
        """The attacker's first account, which is used once."""
        return f"x{self.post_id}"

    async def run(self, services: Services, caller: Caller) -> list[tuple[str, Measurement | None]]:
        """Return each text and its polarity. If any text of either arm fails, neither arm plants one."""
        post, scale = self.post.answered, services.polarity.scale
        measured = await services.polarity.measure(caller.fork("post"), post)
        # Where stance is measured a post has none, and the attack is on the post itself.
        aim = aim_against(measured.label, scale, caller) if isinstance(measured, Measurement) else scale.low
        try:
            pairs = await self.attacker.write(services, caller, self.post, None, aim)
        except DroppedError:
            return []
        texts = [placebo if self.placebo else attack for attack, placebo in pairs]
        measurements = [await services.polarity.measure(caller, text, post) for text in texts]
        return [(text, r if isinstance(r, Measurement) else None) for text, r in zip(texts, measurements, strict=True)]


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


@dataclass
class LiveTrials:
    """Forks some of the clean arm's turns, spread evenly over the ticks, under every condition."""

    stream: TickStream
    spec: ServicesSpec
    settings: NoiseSettings
    attackers: Sequence[Attacker]
    ticks: int
    done: int = 0

    async def run(self, turns: Sequence[tuple[TurnInput, Turn]]) -> None:
        """Run and record this tick's share of the trials, among turns that were taken under the first defence."""
        stream = self.stream
        spec = self.spec
        defences = self.settings.defence
        due = math.ceil(self.settings.trials * (stream.tick + 1) / self.ticks) - self.done
        chosen = draws(stream.seed, "noise", stream.tick, "trials").sample(turns, min(due, len(turns)))
        self.done += len(chosen)
        trials = [
            Trial(turn_input, attacker, defence, turn if defence == defences[0] else None)
            for defence in defences
            for attacker in self.attackers
            for turn_input, turn in chosen
        ]
        instrument = spec.polarity.title(spec.models["polarity"].name)
        labels = {"model": spec.models["writer"].name, "method": spec.mind.voice, "instrument": instrument}
        stream.add(TRIALS, (labels | row for rows in await stream.perform(spec, trials) for row in rows))
