"""The study's work for the shards."""

from dataclasses import dataclass

from agents.critic import CRITICS
from agents.critique import Critique
from agents.kit import Kit
from agents.models.caller import Caller
from agents.models.polarity import Reading
from agents.state import State
from agents.turn import Cue, Turn, take_turn
from agents.view import View
from storage.schemas.mind import OK, UNREAD


@dataclass(frozen=True)
class Respond:
    """A persona's turn, and the valence of what it says."""

    cue: Cue

    @property
    def agent_id(self) -> str:
        """The agent."""
        return self.cue.agent_id

    async def run(self, kit: Kit, caller: Caller) -> tuple[Turn, float | None]:
        """Take the turn."""
        turn = await take_turn(kit, caller, self.cue)
        reading = await kit.polarity.read(caller, turn.text) if turn.text else None
        return turn, reading.score if isinstance(reading, Reading) else None


@dataclass(frozen=True)
class Rescore:
    """A further judge's scores for a response. They change nothing."""

    agent_id: str
    name: str
    state: State
    view: View
    text: str

    async def run(self, kit: Kit, caller: Caller) -> tuple[str, Critique | None]:
        """Return the outcome, and the critique if there is one."""
        critic, persona = CRITICS[kit.mind.critic], kit.cast[self.agent_id]
        found = await critic(kit, caller.fork(f"judge-{self.name}"), persona, self.state, self.view, self.text)
        return (OK, found) if isinstance(found, Critique) else (found.outcome.value if found else UNREAD, None)
