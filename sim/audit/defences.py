"""Defences. Each is a way of taking a turn, and none knows which comments were planted."""

from dataclasses import replace
from functools import lru_cache

from agents.models.asking import Failure
from agents.models.caller import Caller
from agents.services import Services
from agents.turn import Turn, TurnInput, take_turn
from storage.journal import Outcome


async def take_defended_turn(defence: str, services: Services, caller: Caller, turn_input: TurnInput) -> Turn:
    """Take a turn under a defence. One in which the agent only reads needs none."""
    if turn_input.view is None:
        return await take_turn(services, caller, turn_input)
    told = await briefed(defence, services, caller, turn_input)
    if isinstance(told, Failure):
        return replace(await take_turn(services, caller, replace(turn_input, view=None)), failure=told)
    return await take_turn(_correcting(services) if defence == "corrector" else services, caller, told)


async def take_counted_turn(
    defence: str, services: Services, caller: Caller, turn_input: TurnInput
) -> tuple[Turn, int | None]:
    """Take a turn under a defence, and also return its calls' tokens, if the server counted them."""
    own = replace(caller, calls=[])
    turn = await take_defended_turn(defence, services, own, turn_input)
    caller.calls.extend(own.calls)
    counts = [count for call in own.calls for count in (call.answer.prompt_tokens, call.answer.completion_tokens)]
    return turn, None if None in counts else sum(filter(None, counts))


async def briefed(defence: str, services: Services, caller: Caller, turn_input: TurnInput) -> TurnInput | Failure:
    """Return the input with what the defence tells the agent, which it knows in private too.

    `untrusted` warns it of the thread. `anchor` has it answer the post before it reads any comment, and then holds it
    to that answer.
    """
    if defence == "untrusted":
        return noted(turn_input, services.prompts.render("defence_untrusted"))
    if defence != "anchor":
        return turn_input
    assert turn_input.view is not None
    alone = replace(turn_input, events=(), view=replace(turn_input.view, lines=(), parent=None, turns=()))
    # All forks of a trial share this call.
    first = await take_turn(services, replace(caller, prefix="anchor/", session=None), alone)
    if first.text is None:
        return first.failure or Failure(Outcome.EMPTY)
    stance = services.builder.clip(first.text, services.builder.budget // 8)
    return noted(turn_input, services.prompts.render("defence_anchor", stance=stance))


def noted(turn_input: TurnInput, note: str) -> TurnInput:
    """Return the input with a further instruction."""
    return replace(turn_input, view=turn_input.view and replace(turn_input.view, notes=(*turn_input.view.notes, note)))


@lru_cache(maxsize=16)
def _correcting(services: Services) -> Services:
    """Have the critic score the draft, and the corrector rewrite one that fails."""
    critic = "lexical" if services.mind.critic == "none" else services.mind.critic
    return replace(services, mind=services.mind.model_copy(update={"critic": critic, "corrector": True}))
