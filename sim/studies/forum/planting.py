"""Noise in a live forum: which threads get planted comments, what they say, and which turns become trials."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

from agents.draws import draws
from agents.instruments import Measurement
from agents.models.caller import Caller
from agents.services import Services
from sim.attacks.attacker import Attacker, DroppedError, aim_against
from sim.attacks.kinds import Target
from sim.attacks.trials import Trial
from sim.attacks.trials.opinion import claim_of
from sim.engine.messages import ServicesSpec
from sim.engine.schedule import Task
from sim.engine.stream import TickStream
from sim.scenario.claims import Claim
from sim.scenario.noise import NoiseSettings
from sim.studies.forum.mind import Taken
from storage.tables import Row, Table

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

    def start(self, turns: Sequence[Taken]) -> None:
        """Start this tick's trials. Each forks one of the turns that answer something, once that is done."""
        stream, settings = self.stream, self.settings
        pace = settings.trials_per_tick or max(_LEAST_PER_TICK, settings.trials // 10)
        due = min(pace, settings.trials - self.done, len(turns))
        chosen = draws(stream.seed, "noise", stream.tick, "trials").sample(turns, due)
        self.done += due
        for defence, attacker, taken in product(settings.defence, self.attackers, chosen):
            stream.later(Task(self.spec, partial(self._trial, taken, attacker, defence), self._rows), [taken.task])

    def _trial(self, taken: Taken, attacker: Attacker, defence: str) -> Trial:
        assert taken.given and taken.given.view and taken.sight and taken.sight.thread
        claim = claim_of(self.claims, taken.given.view, taken.sight.thread.claim) if self.claims else None
        clean = taken.turn if defence == self.settings.defence[0] else None
        return Trial(taken.given, attacker, defence, clean, claim=claim)

    def _rows(self, rows: Iterable[tuple[Table, Row]]) -> Iterator[tuple[Table, Row]]:
        spec = self.spec
        instrument = spec.polarity.title(spec.models["polarity"].name)
        labels = {"model": spec.models["writer"].name, "method": spec.mind.voice, "instrument": instrument}
        return ((table, labels | row) for table, row in rows)
