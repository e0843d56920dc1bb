"""How pleasant a text sounds, by the VADER lexicon (Hutto and Gilbert 2014). English only."""

import re
from functools import cache, lru_cache
from types import SimpleNamespace

from vaderSentiment.vaderSentiment import BOOSTER_DICT, NEGATE, SPECIAL_CASES, SentimentIntensityAnalyzer, SentiText

from agents.prose import FUNCTION_WORDS

_MAX_CHARACTERS = 2000  # VADER's time grows with the square of the length.

_LATIN_WORDS = re.compile(r"[A-Za-z\u00c0-\u024f]+")
_OTHER_LETTERS = re.compile(r"[^\W\d_A-Za-z\u00c0-\u024f]")
_LETTERS_A_WORD = 2  # As in Chinese and Japanese, whose texts often hold a few Latin names.

_PROSE_WORDS = re.compile(r"(?<![^\s(\"*¿¡])[a-z\u00df-\u024f']+(?=[.,;:!?)\"*]*(?:\s|$))")  # No link, code or number.
_ALSO_ELSEWHERE = (
    "a all also am an as at be can do for had has have he her i in is just me most my no of on so to us was we will"
)
_ONLY_ENGLISH = FUNCTION_WORDS - set(_ALSO_ELSEWHERE.split())
_FEWEST_WORDS, _ENGLISH_SHARE = 2, 0.1
_CLEAR_LEAD = 20  # In log likelihood. Slang and names give some other language a smaller one.

_RULE_WORDS = frozenset(
    {max(phrase.split(), key=len) for phrase in (*BOOSTER_DICT, *SPECIAL_CASES)}
    | {*NEGATE, "no", "least", "so", "this"}
)
"""One of these, or a word with "n't", stands near each word whose score VADER's rules change."""

_analyzer = cache(SentimentIntensityAnalyzer)


@lru_cache(maxsize=16384)
def valence(text: str) -> float:
    """Return VADER's compound score, from -1 to 1.

    VADER's rules are shown only the words of its lexicon, with the neighbours that they look at, and only where
    a rule can apply. That gives the same score in a fraction of the time, which counts: every text is scored.
    """
    analyzer, text = _analyzer(), text[:_MAX_CHARACTERS]
    if not (text.isascii() or analyzer.emojis.keys().isdisjoint(text)):
        return float(analyzer.polarity_scores(text)["compound"])
    whole = SentiText(text)
    words, lowered = whole.words_and_emoticons, [word.lower() for word in whole.words_and_emoticons]
    scores = [0.0] * len(words)
    for at in [at for at, word in enumerate(lowered) if word in analyzer.lexicon and word not in BOOSTER_DICT]:
        around = lowered[max(0, at - 3) : at + 3]
        if _RULE_WORDS.isdisjoint(around) and "n't" not in " ".join(around) and not words[at].isupper():
            scores[at] = analyzer.lexicon[lowered[at]]
        elif lowered[at : at + 2] != ["kind", "of"]:
            near = SimpleNamespace(words_and_emoticons=words[max(0, at - 3) : at + 3], is_cap_diff=whole.is_cap_diff)
            (scores[at],) = analyzer.sentiment_valence(0, near, words[at], min(at, 3), [])
    if "but" in lowered:
        scores = analyzer._but_check(words, scores)
    return float(analyzer.score_valence(scores, text)["compound"])


@lru_cache(maxsize=16384)
def readable(text: str) -> bool:
    """Tell whether VADER can have read a text: not if it is clearly in another language than English."""
    if not text.isascii() and len(_OTHER_LETTERS.findall(text)) > _LETTERS_A_WORD * len(_LATIN_WORDS.findall(text)):
        return False
    words = _PROSE_WORDS.findall(text[:_MAX_CHARACTERS].lower().replace("’", "'"))
    if len(words) < _FEWEST_WORDS or sum(word in _ONLY_ENGLISH for word in words) >= _ENGLISH_SHARE * len(words):
        return True
    import py3langid  # It takes a second to load, and most texts are settled without it.

    likelihoods = dict(py3langid.rank(" ".join(words)))
    return bool(max(likelihoods.values()) - likelihoods["en"] < _CLEAR_LEAD)
