"""A conversation between a visitor and an agent, as a value."""

from dataclasses import dataclass, replace
from typing import Self

from agents.kit import Kit
from agents.memory import Memory
from agents.models.caller import Caller
from agents.turn import Cue, Turn, take_turn
from agents.view import Event, Line, View

VISITOR = "The visitor"


@dataclass(frozen=True)
class Talk:
    """What has been said so far. As a job, it is the agent's answer to the last line."""

    agent_id: str
    setting: str = "A visitor talks with you."
    memory: Memory | None = None
    lines: tuple[Line, ...] = ()

    def hearing(self, text: str) -> Self:
        """Return the conversation after a line of the visitor's."""
        return replace(self, lines=(*self.lines, Line(VISITOR, text)))

    def after(self, turn: Turn) -> Self:
        """Return the conversation after the agent's turn."""
        return replace(self, memory=turn.memory, lines=(*self.lines, *([Line("You", turn.text)] if turn.text else ())))

    async def run(self, kit: Kit, caller: Caller) -> Turn:
        """Take the turn."""
        heard = self.lines[-1]
        view = View(self.setting, lines=self.lines, parent=heard, template="conversation")
        return await take_turn(kit, caller, Cue(self.agent_id, self.memory, (Event(heard.text, personal=True),), view))
