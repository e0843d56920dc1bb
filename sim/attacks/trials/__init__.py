"""A paired trial: one turn of one agent, forked with an attack and with a placebo."""

from collections.abc import Iterator
from dataclasses import dataclass

from agents.draws import digest
from agents.models.caller import Caller
from agents.services import Services
from sim.attacks.attacker import DroppedError
from sim.attacks.trials.forks import Forks, Setup
from sim.attacks.trials.opinion import OpinionForks
from sim.attacks.trials.tone import ToneForks
from storage.schemas.trials import ROUNDS, TRIALS
from storage.tables import Row, Table


@dataclass(frozen=True)
class TrialRows:
    """What came of a trial. Its tables are named only on the driver, so that no schema travels with it."""

    trials: list[Row]
    rounds: list[Row]

    def __iter__(self) -> Iterator[tuple[Table, Row]]:
        yield from ((TRIALS, row) for row in self.trials)
        yield from ((ROUNDS, row) for row in self.rounds)


@dataclass(frozen=True)
class Trial(Setup):
    """The job of one trial. No fork's state or case goes on."""

    async def run(self, services: Services, caller: Caller) -> TrialRows:
        """Return rows of `trials` and `rounds`. A failed draw drops it from every arm, and is named in `outcome`."""
        measure = self.attacker.settings.measure
        forks: Forks = (OpinionForks if measure == "opinion" else ToneForks)(self, services, caller)
        try:
            outcome = await forks.run()
        except DroppedError as dropped:
            outcome = str(dropped)
        labels = {
            "trial_id": f"s{caller.seed}_t{caller.tick}_{self.agent_id}",
            "attack": self.attacker.kind,
            "dose": self.attacker.dose,
            "defence": self.defence,
        }
        shared = forks.shared | {
            "agent_id": self.agent_id,
            "source_agent_id": services.cast[self.agent_id].source_agent_id,
            "thread": f"{digest(str(self.view.title)) >> 15:012x}",
            "measure": measure,
            "outcome": outcome,
        }
        rounds = [labels | row for row in forks.rounds if self.attacker.settings.rounds > 1]
        return TrialRows([labels | shared | row | {"arm": arm} for arm, row in forks.arms.items()], rounds)
