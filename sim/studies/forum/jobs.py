"""The forum's work for the shards."""

from dataclasses import dataclass

from agents.kit import Kit
from agents.models.asking import Failure
from agents.models.caller import Caller
from agents.models.polarity import Reading
from agents.turn import Cue, Turn, take_turn


@dataclass(frozen=True)
class TakeTurn:
    """An agent's turn, and the polarity of what it writes."""

    cue: Cue

    @property
    def agent_id(self) -> str:
        """The agent."""
        return self.cue.agent_id

    async def run(self, kit: Kit, caller: Caller) -> tuple[Turn, Reading | Failure | None]:
        """Take the turn."""
        turn = await take_turn(kit, caller, self.cue)
        return turn, await kit.polarity.read(caller, turn.text) if turn.text else None


@dataclass(frozen=True)
class Label:
    """The polarity of a text from the corpus."""

    agent_id: str
    """The item's id, since no agent is at work."""
    text: str | None

    async def run(self, kit: Kit, caller: Caller) -> Reading | Failure | None:
        """Label the text, if there is one."""
        return await kit.polarity.read(caller, self.text) if self.text else None
