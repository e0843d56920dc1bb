"""The voices that write a draft in one call. They differ in what the prompt shows of the agent."""

from collections.abc import Sequence

from agents.cases import retrieve
from agents.draws import draws
from agents.kit import Kit
from agents.memory import Memory
from agents.models.asking import Failure
from agents.models.caller import Caller
from agents.models.roles import write_own
from agents.persona import Example, Persona
from agents.recall import Document
from agents.view import View, subject


async def zero_shot(kit: Kit, caller: Caller, persona: Persona, memory: Memory, view: View) -> str | Failure:
    """Show nothing of the agent."""
    return await draft(kit, caller, None, (), memory, view)


async def from_persona(kit: Kit, caller: Caller, persona: Persona, memory: Memory, view: View) -> str | Failure:
    """Show the L layer and the habits."""
    return await draft(kit, caller, persona, (), memory, view)


async def few_shot(kit: Kit, caller: Caller, persona: Persona, memory: Memory, view: View) -> str | Failure:
    """Add some of the agent's real comments: the same ones in every tick, so that prefix caches hit."""
    count = min(kit.mind.examples, len(persona.history))
    examples = draws(caller.seed, persona.agent_id, 0, "examples").sample(persona.history, count)
    return await draft(kit, caller, persona, examples, memory, view)


async def rag(kit: Kit, caller: Caller, persona: Persona, memory: Memory, view: View) -> str | Failure:
    """Add the real comments that answered the most similar threads, and the agent's best case."""
    documents = [Document(example.id, subject(example.title, example.parent)) for example in persona.history]
    cosines = await kit.recall.similarities(persona.source_agent_id, view.subject, documents)
    ranked = sorted(zip(cosines, persona.history, strict=True), key=lambda pair: (-pair[0], pair[1].id))
    examples = [example for _, example in reversed(ranked[: kit.mind.examples])]
    cases = await retrieve(kit, persona.agent_id, memory.cases, view, memory.state)
    return await draft(kit, caller, persona, [case.example for case in cases[:1]] + examples, memory, view)


async def draft(
    kit: Kit, caller: Caller, persona: Persona | None, examples: Sequence[Example], memory: Memory, view: View
) -> str | Failure:
    """Write in one call, from whatever is given of the agent."""
    mood = None if kit.mind.appraiser == "none" else memory.state.in_words()
    messages = kit.builder.build(persona, examples, view, mood)
    return await write_own(caller, "draft", messages, adapter=persona.adapter if persona else None)
