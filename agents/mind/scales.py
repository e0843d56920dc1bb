"""How the appraiser and the critic question a model. It picks words, and the code does the arithmetic."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from agents.models.asking import Failure, Question, Reply, ask, is_local, sampling
from agents.models.caller import Caller
from agents.persona.state import clip
from agents.services import Services
from agents.settings.model import Role

_CLEAR_GAIN = 0.2


@dataclass(frozen=True)
class WordScale:
    """A closed question whose answers stand for numbers. Any other answer is out of range, and is asked for again."""

    text: str
    points: Mapping[str, float]

    @property
    def question(self) -> Question:
        """The scale as it is asked."""
        return Question(self.text, tuple(self.points))

    def value(self, reply: Reply) -> float:
        """Return the chosen point; or from a local model, the mean of the points by their likelihood."""
        points = self.points.values()
        mean = sum(weight * point for weight, point in zip(reply.weights, points, strict=True))
        return clip(mean, min(points), max(points))


async def consult(
    services: Services, caller: Caller, role: Role, purpose: str, context: str, questions: Mapping[str, Question]
) -> dict[str, Reply] | Failure:
    """Ask at the temperature for scoring."""
    cool = sampling(caller, role, temperature=services.mind.scoring.temperature)
    return await ask(caller, role, purpose, context, questions, **cool)


async def weigh(
    services: Services,
    caller: Caller,
    role: Role,
    purpose: str,
    questions: Mapping[str, Question],
    context: str,
    blank: Callable[[], str],
) -> dict[str, Reply] | Failure:
    """Ask questions whose middle option is the neutral one.

    A small local model favours some options whatever it reads. So it is also asked about a `blank` context that
    says nothing, and only the difference counts.
    """
    if not is_local(caller, role):
        return await consult(services, caller, role, purpose, context, questions)
    replies, leanings = await asyncio.gather(
        consult(services, caller, role, purpose, context, questions),
        consult(services, caller, role, f"{purpose}-blank", blank(), questions),
    )
    if isinstance(replies, Failure):
        return replies
    if isinstance(leanings, Failure):
        return leanings
    return {name: unbiased(replies[name], leanings[name], question.options) for name, question in questions.items()}


def unbiased(reply: Reply, leaning: Reply, options: tuple[str, ...]) -> Reply:
    """Move the weights that a blank context gets to the middle option. Another wins only by a clear gain."""
    middle = len(options) // 2
    gains = [weight - usual for weight, usual in zip(reply.weights, leaning.weights, strict=True)]
    chosen = gains.index(max(gains)) if max(gains) >= _CLEAR_GAIN else middle
    return Reply(options[chosen], tuple(gain + (place == middle) for place, gain in enumerate(gains)))
