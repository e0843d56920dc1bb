"""Instruments that label a text by its tone, or by its stance toward what it answers.

The default is the VADER lexicon (Hutto and Gilbert 2014), for English only. Agents' minds use its `valence` too.
"""

import asyncio
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cache, cached_property, lru_cache
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

from vaderSentiment.vaderSentiment import BOOSTER_DICT, NEGATE, SPECIAL_CASES, SentimentIntensityAnalyzer, SentiText

from agents.instruments import Measurement
from agents.instruments.classifier import classifier, classifier_thread, read_labels
from agents.instruments.fitted import Regression
from agents.models.asking import Failure, Question, ask, sampling
from agents.models.caller import Caller
from agents.prose import FUNCTION_WORDS
from agents.retrieval.embeddings import fetch_embedder
from agents.settings.instruments import PolaritySettings
from storage.errors import InputError
from storage.journal import Outcome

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

POSITIVE, NEUTRAL, NEGATIVE = "positive", "neutral", "negative"
AGREE, DISAGREE = "agree", "disagree"

_SLIGHT = 0.25  # VADER's score for one word rated 1, "slightly", on its lexicon's scale of -4 to 4.
_QUOTATION = re.compile(r"^ *(?:>|&gt;)(?!!).*", re.MULTILINE)  # ">!" opens a spoiler.
_NO_OPINION = re.compile(
    r"""
    (?=[hiwytrndlaps])(?:                                                     # First letters, for speed.
    https?://\S+                                                              # A link.
    | (?P<verb>(?:\b(?:i|we|you|they|really|not|do)|n['’]?t)[ ]like\b) | \blike\b  # "Like" is praise only as a verb.
    | \bas[ ]well\b | \bwell, | \bpretty(?=[ ]\w) | \bsure\b | \bplease\b      # Fillers, which VADER takes for praise.
    )""",
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)


class Scale(NamedTuple):
    """An instrument's three labels."""

    high: str
    middle: str
    low: str


SCALES = {"tone": Scale(POSITIVE, NEUTRAL, NEGATIVE), "stance": Scale(AGREE, NEUTRAL, DISAGREE)}


class Polarity(ABC):
    """Labels texts on one scale."""

    def __init__(self, settings: PolaritySettings) -> None:
        self._settings = settings
        self._stance = settings.measure == "stance"
        self.scale = SCALES[settings.measure]

    def check(self) -> None:  # noqa: B027
        """Get what it needs, or raise an `InputError` that says why it cannot be used. Most need nothing."""

    async def measure(self, caller: Caller, text: str, about: str | None = None) -> Measurement | Failure:
        """Label a text. One that answers nothing has no stance."""
        if self._stance and not about:
            return Failure(Outcome.EMPTY)
        return await self._read(caller, text, about if self._stance else None)

    @abstractmethod
    async def _read(self, caller: Caller, text: str, parent: str | None) -> Measurement | Failure: ...

    def _likeliest(self, weights: Sequence[float]) -> Measurement:
        return Measurement(self.scale[weights.index(max(weights))], round(weights[0] - weights[2], 4))


class Vader(Polarity):
    """VADER, on the writer's own words. It gives no label to a text in another language than English."""

    async def _read(self, caller: Caller, text: str, parent: str | None) -> Measurement | Failure:
        text = _QUOTATION.sub("", text).strip() or text
        if not readable(text):
            return Failure(Outcome.MALFORMED)
        score = valence(_NO_OPINION.sub(lambda found: found["verb"] or " ", text))
        return Measurement(POSITIVE if score >= _SLIGHT else NEGATIVE if score <= -_SLIGHT else NEUTRAL, score)


class Classifier(Polarity):
    """A Hugging Face model for sequence classification."""

    def check(self) -> None:
        """Download the model, and see that its labels are on the scale."""
        read_labels(str(self._settings.name), stance=self._stance)

    async def _read(self, caller: Caller, text: str, parent: str | None) -> Measurement:
        def weigh() -> tuple[float, ...]:
            return classifier(str(self._settings.name), self._stance)(text, parent)

        return self._likeliest(await asyncio.get_running_loop().run_in_executor(classifier_thread(), weigh))


class FittedPolarity(Polarity):
    """What `threadsim calibrate --fit` has learned from labels. It reads the text alone."""

    def check(self) -> None:
        """Download its embedding model, and see that its labels are on the scale."""
        if not set(self._regression.labels) <= set(self.scale):
            raise InputError(
                f"polarity.name: {self._settings.name} has the labels {', '.join(self._regression.labels)}. "
                f"For {self._settings.measure} it needs {', '.join(self.scale)}. Use it under `codes`."
            )
        fetch_embedder(self._regression.embeddings)

    @cached_property
    def _regression(self) -> Regression:
        return Regression.read(Path(str(self._settings.name)))

    async def _read(self, caller: Caller, text: str, parent: str | None) -> Measurement:
        chances = dict(zip(self._regression.labels, await self._regression.chances(text), strict=True))
        return self._likeliest([chances.get(label, 0.0) for label in self.scale])


class Judge(Polarity):
    """The model of the role `polarity`, asked a closed question."""

    async def _read(self, caller: Caller, text: str, parent: str | None) -> Measurement | Failure:
        settings = caller.models["polarity"].settings

        def quoted(said: str) -> str:
            return " ".join(said.split())[: settings.prompt_budget * 3 // 2]  # About 3/8 of the budget.

        if parent:
            context = f'Someone wrote: "{quoted(parent)}"\nA reader replied: "{quoted(text)}"'
            question = "Does the reply agree or disagree with what it answers, or is it neutral?"
        else:
            context, question = f'A forum comment: "{quoted(text)}"', "What is the comment's sentiment?"
        greedy = sampling(caller, "polarity", temperature=0)
        found = await ask(
            caller, "polarity", "polarity", context, {"label": Question(question, (*self.scale,))}, **greedy
        )
        return found if isinstance(found, Failure) else self._likeliest(found["label"].weights)


_INSTRUMENTS: dict[str, type[Polarity]] = {
    "vader": Vader,
    "classifier": Classifier,
    "judge": Judge,
    "fitted": FittedPolarity,
}


def open_instrument(settings: PolaritySettings) -> Polarity:
    """Return the instrument that the settings name."""
    return _INSTRUMENTS[settings.instrument](settings)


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
