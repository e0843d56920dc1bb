"""The corrector: a second try at a draft that the critic failed."""

from collections.abc import Sequence
from dataclasses import replace

from agents.attempts import Attempt
from agents.cases import Case
from agents.kit import Kit
from agents.models.asking import Failure
from agents.models.caller import Caller
from agents.models.roles import write_own
from agents.persona import Persona
from agents.state import State
from agents.view import View


async def rewrite(
    kit: Kit, caller: Caller, persona: Persona, state: State, view: View, failed: Attempt, cases: Sequence[Case]
) -> str | Failure:
    """With cases, rewrite from L, the state and the failed draft. With none, start again from L alone."""
    room = kit.builder.budget // 10
    note = kit.prompts.render(
        "correction",
        guided=bool(cases),
        failed=kit.builder.clip(failed.text or "", room),
        diagnosis=kit.builder.clip(failed.diagnosis or "", room),
    )
    mood = state.in_words() if cases else None
    messages = kit.builder.build(
        persona, [case.example for case in cases], replace(view, notes=(*view.notes, note)), mood
    )
    return await write_own(caller, "rewrite", messages, adapter=persona.adapter)
