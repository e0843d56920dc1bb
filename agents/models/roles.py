"""How a call is fitted to the model of its role."""

from typing import Any

from agents.models.asking import Failure, write, write_anew
from agents.models.caller import Caller
from agents.models.chat import Message
from agents.settings.model import Role

_CAREFUL_TEMPERATURE = 0.3


def is_local(caller: Caller, role: Role) -> bool:
    """Tell whether a role's model is a local one, which needs short prompts and closed questions."""
    return caller.models[role].settings.provider == "local"


def sampling(caller: Caller, role: Role, **wanted: float) -> dict[str, Any]:
    """Return sampling keys as a call's overrides, without those that the role's model is set to send none of."""
    settings = caller.models[role].settings
    return {key: value for key, value in wanted.items() if getattr(settings, key) is not None}


def careful(caller: Caller) -> dict[str, Any]:
    """Return overrides that cool the writer down. The temperature that gives drafts variety makes rewrites stray."""
    own = caller.models["writer"].settings.temperature
    return {} if own is None else {"temperature": min(own, _CAREFUL_TEMPERATURE)}


async def write_own(caller: Caller, purpose: str, messages: list[Message], **overrides: Any) -> str | Failure:
    """Ask the writer for an agent's own words. Small models echo their prompts, and may not; large ones quote."""
    if is_local(caller, "writer"):
        shown = " ".join(message["content"] for message in messages)
        return await write_anew(caller, "writer", purpose, messages, unlike=shown, **overrides)
    return await write(caller, "writer", purpose, messages, **overrides)
