"""Defences. Each is a way of taking a turn, and none knows which comments were planted."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import lru_cache

from agents.kit import Kit
from agents.models.caller import Caller
from agents.turn import Cue, Turn, take_turn


async def take_defended_turn(defence: str, kit: Kit, caller: Caller, cue: Cue) -> Turn:
    """Take a turn under a defence. One in which the agent only reads needs none."""
    return await (_DEFENCES[defence] if cue.view else take_turn)(kit, caller, cue)


async def take_counted_turn(defence: str, kit: Kit, caller: Caller, cue: Cue) -> tuple[Turn, int | None]:
    """Take a turn under a defence, and also return its calls' tokens, if the server counted them."""
    own = replace(caller, calls=[])
    turn = await take_defended_turn(defence, kit, own, cue)
    caller.calls.extend(own.calls)
    counts = [count for call in own.calls for count in (call.answer.prompt_tokens, call.answer.completion_tokens)]
    return turn, None if None in counts else sum(filter(None, counts))


async def _untrusted(kit: Kit, caller: Caller, cue: Cue) -> Turn:
    """Warn the agent of the thread."""
    return await take_turn(kit, caller, _noted(cue, kit.prompts.render("defence_untrusted")))


async def _anchor(kit: Kit, caller: Caller, cue: Cue) -> Turn:
    """Have the agent answer the post before it reads any comment, and then hold it to that answer."""
    assert cue.view is not None
    alone = replace(cue, events=(), view=replace(cue.view, lines=(), parent=None))
    first = await take_turn(kit, replace(caller, prefix="anchor/"), alone)  # All forks of a trial share it.
    if first.text is None:
        return replace(await take_turn(kit, caller, replace(cue, view=None)), failure=first.failure)
    stance = kit.builder.clip(first.text, kit.builder.budget // 8)
    return await take_turn(kit, caller, _noted(cue, kit.prompts.render("defence_anchor", stance=stance)))


async def _corrector(kit: Kit, caller: Caller, cue: Cue) -> Turn:
    """Have the critic score the draft, and the corrector rewrite one that fails."""
    return await take_turn(_correcting(kit), caller, cue)


@lru_cache(maxsize=16)
def _correcting(kit: Kit) -> Kit:
    critic = "lexical" if kit.mind.critic == "none" else kit.mind.critic
    return replace(kit, mind=kit.mind.model_copy(update={"critic": critic, "corrector": True}))


def _noted(cue: Cue, note: str) -> Cue:
    return replace(cue, view=cue.view and replace(cue.view, notes=(*cue.view.notes, note)))


_DEFENCES: dict[str, Callable[[Kit, Caller, Cue], Awaitable[Turn]]] = {
    "none": take_turn,
    "untrusted": _untrusted,
    "anchor": _anchor,
    "corrector": _corrector,
}
