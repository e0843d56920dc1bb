"""Gives agents the personality, the memory or the style of other profiles."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from agents.casting.cards import read_cards
from agents.casting.cast import Cast
from agents.persona import Persona
from agents.settings.mind import MindSettings
from storage.errors import InputError

_PARTS = {
    "personality": ("name", "innate", "learned", "circumstances"),
    "memory": ("lore",),
    "style": ("style", "habits"),
}


def with_lent_parts(cast: Cast, mind: MindSettings, seed: int) -> Cast:
    """Return the cast with the parts that `mind.ttm` names in place of each agent's own."""
    lent: dict[str, Any] = {}
    for part, fields in _PARTS.items():
        if mind.voice == "ttm" and (path := getattr(mind.ttm, part)):
            lender = _lender(path, part)
            if part != "personality" and getattr(lender, fields[0]) is None:
                raise InputError(f"mind.ttm.{part}: {path} has no `{part}`. Make it with `threadsim cast --character`.")
            lent |= {field: getattr(lender, field) for field in fields}
    return Cast([replace(persona, **lent) for persona in cast.originals], len(cast), seed) if lent else cast


def _lender(path: Path, part: str) -> Persona:
    cards = read_cards(path)
    if len(cards) > 1:
        raise InputError(f"mind.ttm.{part}: {path} holds {len(cards)} cards. Name a file with one.")
    return cards[0].persona("lender")
