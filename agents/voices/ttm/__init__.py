"""Test-Time Matching: first what to say, then whether it is so, and last how to say it."""

from agents.mind.drafts import Draft
from agents.mind.memory import Memory
from agents.models.asking import Failure
from agents.models.caller import Caller
from agents.persona import Persona
from agents.services import Services
from agents.view import View
from agents.voices.ttm import content, style
from agents.voices.ttm.context import TtmContext

_OPENERS = {"draft": content.draft, "memory": content.answer_from_memory, "style": style.answer_in_style}
_REWRITERS = {"memory": content.check, "shorten": content.shorten, "plain": content.strip, "style": style.restyle}


async def speak(services: Services, caller: Caller, persona: Persona, memory: Memory, view: View) -> Draft | Failure:
    """Go through `mind.ttm.stages`. Only the first can fail: after it, a stage that fails leaves the text as it was."""
    context = TtmContext(services, caller, persona, memory, view)
    first, *later = services.mind.ttm.stages
    text = await _OPENERS[first](context)
    if isinstance(text, Failure):
        return text
    for stage in later:
        text = await _REWRITERS[stage](context, text)
    return Draft(text, tuple(context.steps))
