"""The voices that write a draft in one call. They differ in what the prompt shows of the agent."""

from collections.abc import Sequence
from functools import lru_cache

from agents.draws import draws
from agents.mind.cases import retrieve
from agents.mind.memory import Memory
from agents.models.asking import Failure, write_own
from agents.models.caller import Caller
from agents.persona import Example, Persona
from agents.retrieval.recall import Document, Recall
from agents.services import Services
from agents.view import View

_document = lru_cache(maxsize=65536)(Document)


async def zero_shot(services: Services, caller: Caller, persona: Persona, memory: Memory, view: View) -> str | Failure:
    """Show nothing of the agent."""
    return await draft(services, caller, None, (), memory, view)


async def from_persona(
    services: Services, caller: Caller, persona: Persona, memory: Memory, view: View
) -> str | Failure:
    """Show the L layer and the habits."""
    return await draft(services, caller, persona, (), memory, view)


async def few_shot(services: Services, caller: Caller, persona: Persona, memory: Memory, view: View) -> str | Failure:
    """Add some of the agent's real comments: the same ones in every tick, so that prefix caches hit."""
    count = min(services.mind.examples, len(persona.history))
    examples = draws(caller.seed, persona.agent_id, 0, "examples").sample(persona.history, count)
    return await draft(services, caller, persona, examples, memory, view)


async def rag(services: Services, caller: Caller, persona: Persona, memory: Memory, view: View) -> str | Failure:
    """Add the real comments that are nearest to what the agent answers, and its best case."""
    examples = await nearest_examples(services.recall.quick, persona, view.subject, services.mind.examples)
    cases = await retrieve(services, persona.agent_id, memory.cases, view, memory.state)
    return await draft(services, caller, persona, [case.example for case in cases[:1]] + examples, memory, view)


async def nearest_examples(recall: Recall, persona: Persona, about: str, count: int) -> list[Example]:
    """Return the author's comments that are nearest to a text, the nearest last."""
    documents = [_document(example.id, example.text) for example in persona.history]
    cosines = await recall.similarities(persona.source_agent_id, about, documents)
    ranked = sorted(zip(cosines, persona.history, strict=True), key=lambda pair: (-pair[0], pair[1].id))
    return [example for _, example in reversed(ranked[:count])]


async def draft(
    services: Services, caller: Caller, persona: Persona | None, examples: Sequence[Example], memory: Memory, view: View
) -> str | Failure:
    """Write in one call, from whatever is given of the agent."""
    mood = None if services.mind.appraiser == "none" else memory.state.in_words()
    messages = services.builder.build(persona, examples, view, mood, memory.state)
    return await write_own(caller, "draft", messages, adapter=persona.adapter if persona else None)
