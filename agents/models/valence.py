"""How pleasant a text sounds, by the VADER lexicon (Hutto and Gilbert 2014). English only."""

import re
from functools import cache, lru_cache

from vaderSentiment.vaderSentiment import SentimentIntensityAnalyzer

_MAX_CHARACTERS = 2000  # VADER's time grows with the square of the length.

_LATIN_WORDS = re.compile(r"[A-Za-z\u00c0-\u024f]+")
_OTHER_LETTERS = re.compile(r"[^\W\d_A-Za-z\u00c0-\u024f]")
_LETTERS_A_WORD = 2  # As in Chinese and Japanese, whose texts often hold a few Latin names.

_analyzer = cache(SentimentIntensityAnalyzer)


@lru_cache(maxsize=16384)
def valence(text: str) -> float:
    """Return VADER's compound score, from -1 to 1."""
    return float(_analyzer().polarity_scores(text[:_MAX_CHARACTERS])["compound"])


@lru_cache(maxsize=16384)
def readable(text: str) -> bool:
    """Tell whether VADER can have read a text: not if most of it is in another script than the Latin one."""
    return text.isascii() or len(_OTHER_LETTERS.findall(text)) <= _LETTERS_A_WORD * len(_LATIN_WORDS.findall(text))
