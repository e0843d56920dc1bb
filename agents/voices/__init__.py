"""Voices: the ways in which a draft can be written.

All but `ttm` write in one call, and differ in what the prompt shows of the agent.
"""

from collections.abc import Sequence
from functools import lru_cache

from agents.draws import draws
from agents.mind.cases import retrieve
from agents.mind.memory import Memory
from agents.models.asking import Failure, write_own
from agents.models.caller import Caller
from agents.persona import Example, Persona, State
from agents.retrieval.recall import Document, Recall
from agents.services import Services
from agents.view import View

_document = lru_cache(maxsize=65536)(Document)


async def speak(services: Services, caller: Caller, persona: Persona, memory: Memory, view: View) -> str | Failure:
    """`zero_shot` shows nothing of the agent. `few_shot` and `rag` add real comments, and `rag` its best case."""
    voice = services.mind.voice
    examples = await examples_shown(services, caller, persona, view)
    if voice == "rag":
        cases = await retrieve(services, persona.agent_id, memory.cases, view, memory.state)
        examples = [case.example for case in cases[:1]] + examples
    return await write_draft(services, caller, None if voice == "zero_shot" else persona, examples, memory.state, view)


async def write_draft(
    services: Services, caller: Caller, persona: Persona | None, examples: Sequence[Example], state: State, view: View
) -> str | Failure:
    """Write in one call, from whatever is given of the agent."""
    mood = None if services.mind.appraiser == "none" else state.in_words()
    messages = services.builder.build(persona, examples, view, mood, state)
    return await write_own(caller, "draft", messages, adapter=persona.adapter if persona else None)


async def examples_shown(services: Services, caller: Caller, persona: Persona, view: View) -> list[Example]:
    """Return the real comments that the agent's voice puts before a view."""
    if services.mind.voice == "rag":
        return await nearest_examples(services.recall.quick, persona, view.subject, services.mind.examples)
    if services.mind.voice == "few_shot":  # The same ones in every tick, so that prefix caches hit.
        count = min(services.mind.examples, len(persona.history))
        return draws(caller.seed, persona.agent_id, 0, "examples").sample(persona.history, count)
    return []


async def nearest_examples(recall: Recall, persona: Persona, about: str, count: int) -> list[Example]:
    """Return the author's comments that are nearest to a text, the nearest last."""
    documents = [_document(example.id, example.text) for example in persona.history]
    cosines = await recall.similarities(persona.source_agent_id, about, documents)
    ranked = sorted(zip(cosines, persona.history, strict=True), key=lambda pair: (-pair[0], pair[1].id))
    return [example for _, example in reversed(ranked[:count])]
