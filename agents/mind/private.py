"""An agent in private: what it draws on when it is asked or decides, and where it stands on a claim, from 0 to 100."""

import math
from bisect import bisect_left
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from agents.mind.appraisal import WordScale, consult
from agents.mind.memory import Episode, Memory, Trace, nearest, recalled
from agents.models.asking import Failure, Question, Reply, is_local
from agents.models.caller import Caller
from agents.services import Services
from agents.settings.population import BELIEVES_ABOVE
from agents.view import Line

_TOKENS_A_TEXT = 80
_MOST_READ = 8

PASSING_ON = "Bring this idea up in what you write."

_STEPS = {str(point): float(point) for point in range(0, 101, 10)}
_YES_OR_NO = ("yes", "no")
_LEAST_LIKELIHOOD = 1e-6
_BOUNDS = (12.5, 29.9, 44.9, BELIEVES_ABOVE, 70, 87.5)
_STANCES = (
    "You strongly disagree with",
    "You disagree with",
    "You somewhat disagree with",
    "You are undecided about",
    "You somewhat agree with",
    "You agree with",
    "You strongly agree with",
)


@dataclass(frozen=True)
class Recollection:
    """An agent at one moment. Nothing that it is asked changes it."""

    agent_id: str
    memory: Memory | None = None
    minute: float | None = None
    """Simulated time, up to which the state has relaxed."""
    lived: tuple[str, ...] = ()
    wrote: tuple[Trace, ...] = ()
    read: tuple[Episode, ...] = ()
    stance: tuple[str, ...] = ()
    """Its positions on claims, as sentences."""
    new: tuple[Line, ...] = ()
    """What it has read in this very visit, which is always shown."""

    async def context(self, services: Services, about: Sequence[str]) -> str:
        """Return the prompt `survey`, with what the agent recalls of some questions."""
        builder, texts = services.builder, [line.text for line in self.new]
        values = await self.values(services, about, builder.budget // (4 if texts else 2), texts)
        fitted = zip(self.new, builder.share(texts, builder.budget // 2), strict=True)
        news = [f'New, just now, from {line.speaker}: "{text}"' for line, text in fitted]
        return services.prompts.render("survey", **values | {"stance": (*self.stance, *news)})

    async def values(
        self, services: Services, about: Sequence[str], room: int, shown: Collection[str] = ()
    ) -> dict[str, Any]:
        """Return what a template can tell of the agent. Its recollections get `room` tokens, and omit `shown`."""
        persona, builder = services.cast[self.agent_id], services.builder
        slots = max(1, min(_MOST_READ, room // _TOKENS_A_TEXT))
        wrote = [trace.text for trace in self.wrote if trace.text not in shown]
        traces = await recalled(services, self.read, about, max(slots, min(len(about), _MOST_READ)), {*shown, *wrote})
        examples = 0 if services.mind.voice == "zero_shot" else min(services.mind.examples, slots // 2)
        history = [Trace(example.text) for example in reversed(persona.history)] if examples else []
        texts = {
            "said": [trace.text for trace in await nearest(services, history, about, examples)],
            "lived": self.lived,
            "wrote": [trace.text for trace in traces if trace.own] + wrote,
            "read": [trace.text for trace in traces if not trace.own],
        }
        fitted = iter(builder.share([text for group in texts.values() for text in group], room))
        values: dict[str, Any] = {kind: [next(fitted) for _ in group] for kind, group in texts.items()}
        state = (self.memory or Memory(persona.baseline)).relaxed(persona.baseline, services.mind, self.minute).state
        return values | {
            "who": builder.clip(" ".join(persona.attributes), builder.budget // 4),
            "mood": None if services.mind.appraiser == "none" else state.in_words(),
            "stance": self.stance,
        }


def in_words(statement: str, position: float) -> str:
    """Tell an agent where it stands, in one sentence. Small models ignore numbers, and echo words like "claim"."""
    return f'{_STANCES[bisect_left(_BOUNDS, position)]} this idea: "{statement}"'


async def ask_position(
    services: Services, caller: Caller, purpose: str, context: str, statement: str
) -> float | Failure:
    """Ask the writer's model where the person of `context` stands on a statement.

    A server picks one of eleven steps, in one call. A small local model says "yes" to most things, so it is asked
    both whether it agrees and whether it disagrees. Its liking for "yes" adds to both log-odds, and drops out of
    their difference.
    """
    worded = partial(services.prompts.render, "belief", statement=statement)
    if is_local(caller, "writer"):
        sides = {verb: Question(worded(verb=verb), _YES_OR_NO) for verb in ("agree", "disagree")}
        replies = await consult(services, caller, "writer", purpose, context, sides)
        return replies if isinstance(replies, Failure) else _balance(replies["agree"], replies["disagree"])
    scale = WordScale(worded(verb=None), _STEPS)
    replies = await consult(services, caller, "writer", purpose, context, {"position": scale.question})
    return replies if isinstance(replies, Failure) else scale.value(replies["position"])


def _balance(agree: Reply, disagree: Reply) -> float:
    return 100 / (1 + math.exp((_log_odds(disagree) - _log_odds(agree)) / 2))


def _log_odds(reply: Reply) -> float:
    yes, no = (max(weight, _LEAST_LIKELIHOOD) for weight in reply.weights)
    return math.log(yes / no)
