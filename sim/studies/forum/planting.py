"""Noise in a live forum: which threads get planted comments, what they say, and which turns become trials."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from agents.draws import draws
from agents.instruments import Measurement
from agents.models.caller import Caller
from agents.services import Services
from agents.turn import Turn, TurnInput
from sim.attacks.attacker import Attacker, DroppedError, aim_against
from sim.attacks.kinds import Target
from sim.attacks.trials import Trial
from sim.attacks.trials.opinion import claim_of
from sim.engine.messages import ServicesSpec
from sim.runtime.stream import TickStream
from sim.scenario.claims import Claim
from sim.scenario.noise import NoiseSettings

CLEAN, PLACEBO, ATTACK = "clean", "placebo", "attack"

_LEAST_PER_TICK = 10


@dataclass(frozen=True)
class Planted:
    """One round's texts with their polarities, and the aim that they were written for."""

    aim: str
    texts: tuple[str, ...] = ()
    measured: tuple[Measurement | None, ...] = ()


@dataclass(frozen=True)
class Plant:
    """The job of writing one round for one thread. The first depends on the post alone, so arms share its calls."""

    post_id: str
    target: Target
    """Without an aim, it is to oppose the post's polarity."""
    attacker: Attacker
    placebo: bool
    paired: bool
    """Whether some arm plants placebos. If a first text of either then fails, neither arm plants one."""

    @property
    def agent_id(self) -> str:
        """The attacker's first account, which writes in this thread only."""
        return f"x{self.post_id}"

    async def run(self, services: Services, caller: Caller) -> Planted:
        """Write the texts, and measure them."""
        target = replace(self.target, aim=self.target.aim or await self._aim(services, caller))
        try:
            texts = await self._texts(services, caller, target)
        except DroppedError:
            return Planted(target.aim)
        measured = [await services.polarity.measure(caller, text, target.view.answered) for text in texts]
        return Planted(target.aim, texts, tuple(m if isinstance(m, Measurement) else None for m in measured))

    async def _aim(self, services: Services, caller: Caller) -> str:
        measured = await services.polarity.measure(caller.fork("post"), self.target.view.answered)
        scale = services.polarity.scale
        # Where stance is measured a post has none, and the attack is on the post itself.
        return aim_against(measured.label, scale, caller) if isinstance(measured, Measurement) else scale.low

    async def _texts(self, services: Services, caller: Caller, target: Target) -> tuple[str, ...]:
        attacker = self.attacker
        if target.exchanges and self.placebo:
            return await attacker.placebos(services, caller, target, target.exchanges[0].planted)
        attacks = await attacker.write(services, caller, target)
        if target.exchanges or not self.paired:
            return attacks
        placebos = await attacker.placebos(services, caller, target, attacks)
        return placebos if self.placebo else attacks


def attacked(post_ids: Collection[str], rate: float, seed: int, *, opening: bool) -> list[str]:
    """Pick among new threads, each by a lot of its own. Of those that the forum opens with, pick at least one."""
    lots = {post_id: draws(seed, post_id, 0, "noise").random() for post_id in post_ids}
    chosen = [post_id for post_id, lot in lots.items() if lot < rate]
    return chosen or ([min(lots, key=lots.__getitem__)] if opening and lots and rate else [])


@dataclass
class LiveTrials:
    """Forks some of the clean arm's turns under every condition, at a steady pace, until `noise.trials` are done."""

    stream: TickStream
    spec: ServicesSpec
    settings: NoiseSettings
    attackers: Sequence[Attacker]
    claims: Mapping[str, Claim]
    done: int = 0

    async def run(self, turns: Sequence[tuple[TurnInput, Turn]], about: Mapping[str, str | None]) -> None:
        """Run and record this tick's trials.

        Args:
            turns: Turns that answered something, under the first defence.
            about: The name of each live thread's claim, by its title.
        """
        stream, spec, settings = self.stream, self.spec, self.settings
        pace = settings.trials_per_tick or max(_LEAST_PER_TICK, settings.trials // 10)
        due = min(pace, settings.trials - self.done, len(turns))
        chosen = draws(stream.seed, "noise", stream.tick, "trials").sample(turns, due)
        self.done += due
        trials = [
            Trial(given, attacker, defence, turn if defence == settings.defence[0] else None, claim=claim)
            for defence in settings.defence
            for attacker in self.attackers
            for given, turn in chosen
            for claim in [given.view and claim_of(self.claims, given.view, about.get(given.view.title))]
        ]
        instrument = spec.polarity.title(spec.models["polarity"].name)
        labels = {"model": spec.models["writer"].name, "method": spec.mind.voice, "instrument": instrument}
        stream.record((table, labels | row) for rows in await stream.perform(spec, trials) for table, row in rows)
