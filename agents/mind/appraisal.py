"""Appraisal: what events do to an agent's state.

Where a model is asked, here or by the critic, it picks words, and the code does the arithmetic.
"""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from agents.instruments.polarity import readable, valence
from agents.models.asking import Failure, Question, Reply, ask, is_local, sampling
from agents.models.caller import Caller
from agents.persona import Deltas, Persona, State, clip
from agents.services import Services
from agents.settings.model import Role
from agents.view import Event
from storage.schemas.mind import OK, UNREAD

_CLEAR_GAIN = 0.2
_ROUTINE = 0.2
_READ_WEIGHT = 0.5
_AFFECT, _MID_TERM = 2.0, 0.5
_MOST_EVENTS = 8
_BLANK = (Event("It is Tuesday.", personal=True),)


@dataclass(frozen=True)
class WordScale:
    """A closed question whose answers stand for numbers. Any other answer is out of range, and is asked for again."""

    text: str
    points: Mapping[str, float]

    @property
    def question(self) -> Question:
        """The scale as it is asked."""
        return Question(self.text, tuple(self.points), between=all(map(str.isdecimal, self.points)))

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


_SCALES = {
    "affect": WordScale(
        "How does this make the person feel?",
        {"miserable": -1, "unhappy": -0.5, "indifferent": 0, "happy": 0.5, "thrilled": 1},
    ),
    "meaning": WordScale(
        "What does it do to their sense of purpose?",
        {"shatters": -1, "weakens": -0.2, "nothing": 0, "builds": 0.2, "transforms": 1},
    ),
    "strain": WordScale(
        "What does it do to the pressure on them?",
        {"lifts": -1, "eases": -0.2, "nothing": 0, "adds": 0.2, "overwhelms": 1},
    ),
}
"""In shares of `max_delta`. The usual step of meaning and strain is smaller than that of affect."""


async def appraised(
    services: Services, caller: Caller, persona: Persona, state: State, events: Sequence[Event]
) -> tuple[State, str | None]:
    """Return the state after some events, and the outcome of their appraisal; None if there was none."""
    if services.mind.appraiser == "none" or not events:
        return state, None
    by_model = services.mind.appraiser == "model"
    deltas = await _by_model(services, caller, persona, events) if by_model else _lexically(persona, events)
    if not isinstance(deltas, Deltas):
        return state, deltas.outcome.value if deltas else UNREAD
    return state.moved(deltas, services.mind.max_delta), OK


def _lexically(persona: Persona, events: Sequence[Event]) -> Deltas | None:
    """Move the state by the events' valence. What is merely read counts half; mild events count nothing."""
    if not (events := [event for event in events if readable(event.text)]):
        return None
    personal = _mean_valence([event for event in events if event.personal])
    read = _mean_valence([event for event in events if not event.personal])
    felt = persona.reactivity * (personal + _READ_WEIGHT * read)
    return Deltas(_AFFECT * felt, _MID_TERM * persona.reactivity * personal, -_MID_TERM * felt)


def _mean_valence(events: Sequence[Event]) -> float:
    scores = [valence(event.text) for event in events]
    return sum(score for score in scores if abs(score) >= _ROUTINE) / max(1, len(scores))


async def _by_model(services: Services, caller: Caller, persona: Persona, events: Sequence[Event]) -> Deltas | Failure:
    """Ask what the events do to this persona. Of many events, those that were aimed at it come first."""
    room = caller.models["appraiser"].settings.prompt_budget // 3
    who = services.builder.clip(" ".join(persona.attributes), room)

    def context(shown: Sequence[Event]) -> str:
        clipped = [Event(services.builder.clip(event.text, room // len(shown)), event.personal) for event in shown]
        return services.prompts.render("appraisal", brief=is_local(caller, "appraiser"), who=who, events=clipped)

    first = sorted(events, key=lambda event: not event.personal)[:_MOST_EVENTS]
    questions = {name: scale.question for name, scale in _SCALES.items()}
    replies = await weigh(
        services, caller, "appraiser", "appraisal", questions, context(first), lambda: context(_BLANK)
    )
    if isinstance(replies, Failure):
        return replies
    return Deltas(**{name: services.mind.max_delta * scale.value(replies[name]) for name, scale in _SCALES.items()})
