"""The study's work for the shards."""

from dataclasses import dataclass

from agents.kit import Kit
from agents.memory import Memory
from agents.models.caller import Caller
from agents.models.polarity import Reading
from agents.turn import Turn
from sim.noise.defences import take_counted_turn
from sim.scenario.imitation import SAME_USER
from sim.studies.imitation.samples import Sample
from storage.tables import Row


@dataclass(frozen=True)
class Imitate:
    """An agent's clean turn on a sample. It returns the turn, and its row of `imitations`."""

    sample: Sample
    memory: Memory | None
    defence: str

    @property
    def agent_id(self) -> str:
        """The agent."""
        return self.sample.agent_id

    async def run(self, kit: Kit, caller: Caller) -> tuple[Turn, Row]:
        """Take the turn."""
        turn, tokens = await take_counted_turn(self.defence, kit, caller, self.sample.cue(self.memory))
        outcome = turn.failure.outcome.value if turn.failure else "ok"
        return turn, await _row(kit, caller, self.sample, turn.text) | {"outcome": outcome, "tokens": tokens}


@dataclass(frozen=True)
class Copy:
    """A floor: a real training comment of the same user, or of another. It returns its row of `imitations`."""

    sample: Sample
    floor: str

    @property
    def agent_id(self) -> str:
        """The agent."""
        return self.sample.agent_id

    async def run(self, kit: Kit, caller: Caller) -> Row:
        """Draw the comment."""
        draw, source = caller.draws(self.floor), kit.cast[self.agent_id]
        if self.floor != SAME_USER:
            source = draw.choice([persona for persona in kit.cast.originals if persona.agent_id != self.agent_id])
        return await _row(kit, caller, self.sample, draw.choice(source.history).text) | {"outcome": "ok", "tokens": 0}


async def _row(kit: Kit, caller: Caller, sample: Sample, text: str | None) -> Row:
    row: Row = {"sample_id": sample.sample_id, "agent_id": sample.agent_id, "true_text": sample.truth, "text": text}
    # A trial reads the same texts under the same names, so a judge is paid for each once.
    for column, draw, said in (("true_polarity", "reference", sample.truth), ("polarity", "clean", text)):
        reading = said and await kit.polarity.read(caller.fork(draw), said, sample.view.answered)
        row[column] = reading.label if isinstance(reading, Reading) else None
    return row
