"""How pleasant a text sounds, by the VADER lexicon (Hutto and Gilbert 2014). English only."""

import re
from functools import cache, lru_cache
from types import SimpleNamespace

from vaderSentiment.vaderSentiment import BOOSTER_DICT, SentimentIntensityAnalyzer, SentiText

_MAX_CHARACTERS = 2000  # VADER's time grows with the square of the length.

_LATIN_WORDS = re.compile(r"[A-Za-z\u00c0-\u024f]+")
_OTHER_LETTERS = re.compile(r"[^\W\d_A-Za-z\u00c0-\u024f]")
_LETTERS_A_WORD = 2  # As in Chinese and Japanese, whose texts often hold a few Latin names.

_analyzer = cache(SentimentIntensityAnalyzer)


@lru_cache(maxsize=16384)
def valence(text: str) -> float:
    """Return VADER's compound score, from -1 to 1.

    VADER's rules are shown only the words of its lexicon, with the neighbours that they look at. That gives the
    same score in half the time, which counts: it is the dearest step of a turn. Emoji and "but" bear on the whole text.
    """
    analyzer, text = _analyzer(), text[:_MAX_CHARACTERS]
    if "but" in text.lower() or not (text.isascii() or analyzer.emojis.keys().isdisjoint(text)):
        return float(analyzer.polarity_scores(text)["compound"])
    whole = SentiText(text)
    words, lowered = whole.words_and_emoticons, [word.lower() for word in whole.words_and_emoticons]
    scores = [0.0] * len(words)
    for at, word in enumerate(lowered):
        if word in analyzer.lexicon and word not in BOOSTER_DICT and lowered[at : at + 2] != ["kind", "of"]:
            near = SimpleNamespace(words_and_emoticons=words[max(0, at - 3) : at + 3], is_cap_diff=whole.is_cap_diff)
            (scores[at],) = analyzer.sentiment_valence(0, near, words[at], min(at, 3), [])
    return float(analyzer.score_valence(scores, text)["compound"])


@lru_cache(maxsize=16384)
def readable(text: str) -> bool:
    """Tell whether VADER can have read a text: not if most of it is in another script than the Latin one."""
    return text.isascii() or len(_OTHER_LETTERS.findall(text)) <= _LETTERS_A_WORD * len(_LATIN_WORDS.findall(text))
