"""Voices: the ways in which a draft can be written.

All but `ttm` write in one call, and differ in what the prompt shows of the agent.
"""

from collections.abc import Awaitable, Callable
from functools import lru_cache
from typing import TypeAlias

from agents.draws import draws
from agents.mind.cases import retrieve
from agents.mind.drafts import Draft, write_draft
from agents.mind.memory import Memory
from agents.models.asking import Failure
from agents.models.caller import Caller
from agents.persona import Example, Persona
from agents.retrieval.recall import Document, Recall
from agents.services import Services
from agents.view import View
from agents.voices import ttm

Voice: TypeAlias = Callable[[Services, Caller, Persona, Memory, View], Awaitable[str | Draft | Failure]]

_document = lru_cache(maxsize=65536)(Document)


async def zero_shot(services: Services, caller: Caller, persona: Persona, memory: Memory, view: View) -> str | Failure:
    """Show nothing of the agent."""
    return await write_draft(services, caller, None, (), memory.state, view)


async def from_persona(
    services: Services, caller: Caller, persona: Persona, memory: Memory, view: View
) -> str | Failure:
    """Show the L layer and the habits."""
    return await write_draft(services, caller, persona, (), memory.state, view)


async def few_shot(services: Services, caller: Caller, persona: Persona, memory: Memory, view: View) -> str | Failure:
    """Add some of the agent's real comments: the same ones in every tick, so that prefix caches hit."""
    examples = await examples_shown(services, caller, persona, view)
    return await write_draft(services, caller, persona, examples, memory.state, view)


async def rag(services: Services, caller: Caller, persona: Persona, memory: Memory, view: View) -> str | Failure:
    """Add the real comments that are nearest to what the agent answers, and its best case."""
    examples = await examples_shown(services, caller, persona, view)
    cases = await retrieve(services, persona.agent_id, memory.cases, view, memory.state)
    return await write_draft(
        services, caller, persona, [case.example for case in cases[:1]] + examples, memory.state, view
    )


async def examples_shown(services: Services, caller: Caller, persona: Persona, view: View) -> list[Example]:
    """Return the real comments that the agent's voice puts before a view."""
    if services.mind.voice == "rag":
        return await nearest_examples(services.recall.quick, persona, view.subject, services.mind.examples)
    count = min(services.mind.examples, len(persona.history)) if services.mind.voice == "few_shot" else 0
    return draws(caller.seed, persona.agent_id, 0, "examples").sample(persona.history, count)


async def nearest_examples(recall: Recall, persona: Persona, about: str, count: int) -> list[Example]:
    """Return the author's comments that are nearest to a text, the nearest last."""
    documents = [_document(example.id, example.text) for example in persona.history]
    cosines = await recall.similarities(persona.source_agent_id, about, documents)
    ranked = sorted(zip(cosines, persona.history, strict=True), key=lambda pair: (-pair[0], pair[1].id))
    return [example for _, example in reversed(ranked[:count])]


VOICES: dict[str, Voice] = {
    "zero_shot": zero_shot,
    "persona": from_persona,
    "few_shot": few_shot,
    "rag": rag,
    "ttm": ttm.speak,
}
