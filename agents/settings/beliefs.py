"""The scale on which beliefs are held."""

from typing import Annotated, Any, TypeAlias

from pydantic import BeforeValidator


def _on_scale(given: Any) -> Any:
    if isinstance(given, bool) or (isinstance(given, int | float) and not 0 <= given <= 100):
        raise ValueError(f"should be a position from 0 (against) to 100 (for), not {given!r}")
    return given


Position: TypeAlias = Annotated[float, BeforeValidator(_on_scale)]

BELIEVES_ABOVE = 55
"""An agent above this position leans towards a claim at least. It counts as a believer, and passes the claim on."""
