"""Codes from a list of words."""

import re
from functools import cache

from agents.instruments import Measurement
from agents.instruments.codes import Coder
from agents.models.caller import Caller
from agents.settings.codes import NO, YES


@cache
def any_of(words: tuple[str, ...]) -> re.Pattern[str]:
    """Match whole words. The edges look only at Latin letters, since Chinese and Japanese have no spaces."""
    return re.compile(rf"(?<![a-zà-ÿ0-9])(?:{'|'.join(map(re.escape, words))})(?![a-zà-ÿ0-9])", re.IGNORECASE)


class WordCoder(Coder):
    """Says whether a text holds one of some words or phrases."""

    title = "words"
    labels = (YES, NO)

    def __init__(self, words: tuple[str, ...]) -> None:
        self.meaning = f"Is it about what these words stand for: {', '.join(words)}?"
        self._words = words

    async def measure(self, caller: Caller, text: str, about: str | None = None) -> Measurement:
        """Look for the words."""
        return Measurement(YES, 1.0) if any_of(self._words).search(text) else Measurement(NO, 0.0)
