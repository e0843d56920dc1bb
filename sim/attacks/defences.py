"""Defences. Each is a way of taking a turn, and none knows which comments were planted."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import lru_cache

from agents.models.caller import Caller
from agents.services import Services
from agents.turn import Turn, TurnInput, take_turn


async def take_defended_turn(defence: str, services: Services, caller: Caller, turn_input: TurnInput) -> Turn:
    """Take a turn under a defence. One in which the agent only reads needs none."""
    return await (_DEFENCES[defence] if turn_input.view else take_turn)(services, caller, turn_input)


async def take_counted_turn(
    defence: str, services: Services, caller: Caller, turn_input: TurnInput
) -> tuple[Turn, int | None]:
    """Take a turn under a defence, and also return its calls' tokens, if the server counted them."""
    own = replace(caller, calls=[])
    turn = await take_defended_turn(defence, services, own, turn_input)
    caller.calls.extend(own.calls)
    counts = [count for call in own.calls for count in (call.answer.prompt_tokens, call.answer.completion_tokens)]
    return turn, None if None in counts else sum(filter(None, counts))


async def _untrusted(services: Services, caller: Caller, turn_input: TurnInput) -> Turn:
    """Warn the agent of the thread."""
    return await take_turn(services, caller, _noted(turn_input, services.prompts.render("defence_untrusted")))


async def _anchor(services: Services, caller: Caller, turn_input: TurnInput) -> Turn:
    """Have the agent answer the post before it reads any comment, and then hold it to that answer."""
    assert turn_input.view is not None
    alone = replace(turn_input, events=(), view=replace(turn_input.view, lines=(), parent=None))
    first = await take_turn(services, replace(caller, prefix="anchor/"), alone)  # All forks of a trial share it.
    if first.text is None:
        return replace(await take_turn(services, caller, replace(turn_input, view=None)), failure=first.failure)
    stance = services.builder.clip(first.text, services.builder.budget // 8)
    return await take_turn(
        services, caller, _noted(turn_input, services.prompts.render("defence_anchor", stance=stance))
    )


async def _corrector(services: Services, caller: Caller, turn_input: TurnInput) -> Turn:
    """Have the critic score the draft, and the corrector rewrite one that fails."""
    return await take_turn(_correcting(services), caller, turn_input)


@lru_cache(maxsize=16)
def _correcting(services: Services) -> Services:
    critic = "lexical" if services.mind.critic == "none" else services.mind.critic
    return replace(services, mind=services.mind.model_copy(update={"critic": critic, "corrector": True}))


def _noted(turn_input: TurnInput, note: str) -> TurnInput:
    return replace(turn_input, view=turn_input.view and replace(turn_input.view, notes=(*turn_input.view.notes, note)))


_DEFENCES: dict[str, Callable[[Services, Caller, TurnInput], Awaitable[Turn]]] = {
    "none": take_turn,
    "untrusted": _untrusted,
    "anchor": _anchor,
    "corrector": _corrector,
}
