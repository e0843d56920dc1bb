"""How the appraiser and the critic question a model. It picks words, and the code does the arithmetic."""

from collections.abc import Mapping
from dataclasses import dataclass

from agents.kit import Kit
from agents.models.asking import Failure, Question, Reply, ask
from agents.models.caller import Caller
from agents.settings.model import Role


@dataclass(frozen=True)
class Scale:
    """A closed question whose answers stand for numbers. Any other answer is out of range, and is asked for again."""

    text: str
    points: Mapping[str, float]

    @property
    def question(self) -> Question:
        """The scale as it is asked."""
        return Question(self.text, tuple(self.points))

    def value(self, reply: Reply) -> float:
        """Return the chosen point; or from a local model, the mean of the points by their likelihood."""
        return sum(weight * point for weight, point in zip(reply.weights, self.points.values(), strict=True))


def is_local(caller: Caller, role: Role) -> bool:
    """Tell whether a role's model is a local one, which needs short prompts and closed questions."""
    return caller.models[role].settings.provider == "local"


async def consult(
    kit: Kit, caller: Caller, role: Role, purpose: str, context: str, questions: Mapping[str, Question]
) -> dict[str, Reply] | Failure:
    """Ask at the temperature for scoring."""
    cool = {} if caller.models[role].settings.temperature is None else {"temperature": kit.mind.scoring.temperature}
    return await ask(caller, role, purpose, context, questions, **cool)
