"""What an agent draws on when it is asked in private, or decides what to do."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from agents.mind.memory import Memory
from agents.mind.reading import Episode, Trace, nearest, recalled
from agents.persona import Persona
from agents.services import Services

_TOKENS_A_TEXT = 80
_MOST_READ = 8


@dataclass(frozen=True)
class Inward:
    """An agent at one moment. It travels with a job, and nothing that the job does changes it."""

    agent_id: str
    memory: Memory | None = None
    minute: float | None = None
    """Simulated time, up to which the state has relaxed."""
    lived: tuple[str, ...] = ()
    wrote: tuple[Trace, ...] = ()
    read: tuple[Episode, ...] = ()
    stance: tuple[str, ...] = ()
    """Its positions on claims, as sentences."""

    async def context(self, services: Services, about: Sequence[str]) -> str:
        """Return the prompt `survey`, with what the agent recalls of some questions."""
        return services.prompts.render("survey", **await self.values(services, about, services.builder.budget // 2))

    async def values(
        self, services: Services, about: Sequence[str], room: int, shown: Collection[str] = ()
    ) -> dict[str, Any]:
        """Return what a template can tell of the agent. Its recollections get `room` tokens, and omit `shown`."""
        persona, builder = services.cast[self.agent_id], services.builder
        slots = max(1, min(_MOST_READ, room // _TOKENS_A_TEXT))
        wrote = [trace.text for trace in self.wrote if trace.text not in shown]
        traces = await recalled(services, self.read, about, max(slots, min(len(about), _MOST_READ)), {*shown, *wrote})
        said = await _said(services, persona, about, min(services.mind.examples, slots // 2))
        texts = {
            "said": said,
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


async def _said(services: Services, persona: Persona, about: Sequence[str], count: int) -> list[str]:
    """Return the author's real comments that bear most on the questions."""
    if not count or services.mind.voice == "zero_shot":
        return []
    history = [Trace(example.text) for example in reversed(persona.history)]
    return [trace.text for trace in await nearest(services, history, about, count)]
