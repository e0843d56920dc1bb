"""The sampling of calls that work on a given text."""

from typing import Any

from agents.models.caller import Caller

_TEMPERATURE = 0.3


def careful(caller: Caller) -> dict[str, Any]:
    """Return overrides that cool the writer down. The temperature that gives drafts variety makes rewrites stray."""
    own = caller.models["writer"].settings.temperature
    return {} if own is None else {"temperature": min(own, _TEMPERATURE)}
