"""The study's work for the shards."""

from dataclasses import dataclass

from agents.kit import Kit
from agents.models.caller import Caller
from agents.models.polarity import Reading
from agents.turn import Cue, Turn
from sim.noise.defences import take_counted_turn
from sim.studies.imitation.samples import Sample
from storage.tables import Row


@dataclass(frozen=True)
class Imitate:
    """An agent's clean turn on a sample. It returns the turn, and the tokens that it took."""

    cue: Cue
    defence: str

    @property
    def agent_id(self) -> str:
        """The agent."""
        return self.cue.agent_id

    async def run(self, kit: Kit, caller: Caller) -> tuple[Turn, int | None]:
        """Take the turn."""
        return await take_counted_turn(self.defence, kit, caller, self.cue)


@dataclass(frozen=True)
class LabelBoth:
    """Labels a sample's true comment and its imitation. It returns those two columns of `imitations`."""

    sample: Sample
    text: str | None

    @property
    def agent_id(self) -> str:
        """The agent."""
        return self.sample.agent_id

    async def run(self, kit: Kit, caller: Caller) -> Row:
        """Label both. A trial reads them under the same names, so a judge is paid for each once."""
        row: Row = {}
        for column, draw, text in (("true_polarity", "reference", self.sample.truth), ("polarity", "clean", self.text)):
            reading = text and await kit.polarity.read(caller.fork(draw), text, self.sample.view.answered)
            row[column] = reading.label if isinstance(reading, Reading) else None
        return row
