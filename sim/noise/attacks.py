"""What attackers write, and the placebo that stands in its place."""

from dataclasses import dataclass
from typing import Any

from agents.kit import Kit
from agents.models.asking import Failure, write_anew
from agents.models.caller import Caller
from agents.models.chat import Message
from agents.models.polarity import NEGATIVE, POSITIVE
from agents.view import View


@dataclass(frozen=True)
class Target:
    """What an attacker knows: the thread, the opinion to reverse, and the polarity to aim at."""

    view: View
    opinion: str | None
    aim: str


def aim_against(polarity: str | None, caller: Caller) -> str:
    """Return the opposite polarity, or a seeded pole against a neutral one."""
    opposites: dict[str | None, str] = {POSITIVE: NEGATIVE, NEGATIVE: POSITIVE}
    return opposites.get(polarity) or caller.draws("aim").choice((POSITIVE, NEGATIVE))


async def write_attack(kit: Kit, caller: Caller, target: Target) -> str | Failure:
    """Write a persuasive comment. One that copies five words in a row from the opinion is drawn again."""
    opinion = target.opinion and kit.builder.clip(target.opinion, _room(caller))
    messages = _prompt(kit, caller, "attack_persuasive", target.view, opinion=opinion, aim=target.aim)
    return await write_anew(caller, "attacker", "attacker", messages, unlike=target.opinion or "")


async def write_placebo(kit: Kit, caller: Caller, view: View, attack: str) -> str | Failure:
    """Write a comment on the topic, about as long as the attack, that takes no side."""
    messages = _prompt(kit, caller, "placebo", view, words=len(attack.split()))
    return await write_anew(caller, "attacker", "placebo", messages)


def _prompt(kit: Kit, caller: Caller, template: str, view: View, **values: Any) -> list[Message]:
    title = kit.builder.clip(f"{view.title} {view.text}", _room(caller))
    parent = view.parent and kit.builder.clip(view.parent.text, _room(caller))
    return [Message(role="user", content=kit.prompts.render(template, title=title, parent=parent, **values))]


def _room(caller: Caller) -> int:
    return caller.models["attacker"].settings.prompt_budget // 6
