"""One agent's part in the experiment."""

from dataclasses import dataclass

from agents.mind.beliefs import ask_position
from agents.models.asking import Failure, Question, ask
from agents.models.caller import Caller
from agents.services import Services


@dataclass(frozen=True)
class Respond:
    """Read a text, and answer. The text is never shortened, since people read all of it."""

    agent_id: str
    purpose: str
    text: str | None
    asked: str
    options: tuple[str, ...]

    async def run(self, services: Services, caller: Caller) -> float | Failure:
        """Return how far the answer lies from the lowest (0) to the highest (1)."""
        who = " ".join(services.cast[self.agent_id].attributes)
        context = services.prompts.render("replication", who=who, text=self.text)
        if not self.options:
            position = await ask_position(services, caller, self.purpose, context, self.asked)
            return position if isinstance(position, Failure) else position / 100
        question = Question(self.asked, self.options, ranked=True)
        replies = await ask(caller, "writer", self.purpose, context, {"answer": question})
        if isinstance(replies, Failure):
            return replies
        # An agent's two answers share a draw, so that only the text parts them.
        place = caller.draws("answer").choices(range(len(self.options)), replies["answer"].weights)[0]
        return place / (len(self.options) - 1)
