"""How pleasant a text sounds, by the VADER lexicon (Hutto and Gilbert 2014). English only."""

from functools import cache, lru_cache

from vaderSentiment.vaderSentiment import SentimentIntensityAnalyzer

_MAX_CHARACTERS = 2000  # VADER's time grows with the square of the length.

_analyzer = cache(SentimentIntensityAnalyzer)


@lru_cache(maxsize=16384)
def valence(text: str) -> float:
    """Return VADER's compound score, from -1 to 1."""
    return float(_analyzer().polarity_scores(text[:_MAX_CHARACTERS])["compound"])
