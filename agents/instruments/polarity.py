"""Instruments that label a text by its tone, or by its stance toward what it answers.

The default is the VADER lexicon (Hutto and Gilbert 2014), for English only. Agents' minds use its `valence` too.
"""

import asyncio
import re
from collections.abc import Sequence
from functools import cache, cached_property, lru_cache
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

from scipy.special import softmax
from vaderSentiment.vaderSentiment import BOOSTER_DICT, NEGATE, SPECIAL_CASES, SentiText

from agents.instruments import Measurement, ask_label
from agents.instruments.classifier import ENTAILMENT, classify, fetch_encoder, labels_of
from agents.instruments.fitted import Regression, vader
from agents.models.asking import Failure, Question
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

POSITIVE, NEUTRAL, NEGATIVE = "positive", "neutral", "negative"
AGREE, DISAGREE = "agree", "disagree"

# The place on the scale of each label that a classifier may have.
_TONE = {"positive": 0, "pos": 0, "neutral": 1, "neu": 1, "negative": 2, "neg": 2}
_STANCE = {"agree": 0, "agreement": 0, "favor": 0, "neutral": 1, "none": 1, "disagree": 2, "against": 2}
_INFERENCE = {ENTAILMENT: 0, "neutral": 1, "contradiction": 2}
_HYPOTHESES = tuple(f"The sentiment of this comment is {tone}." for tone in (POSITIVE, NEUTRAL, NEGATIVE))
_SURE = 0.95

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


class Polarity:
    """Labels texts on one scale, by the instrument that the settings name."""

    def __init__(self, settings: PolaritySettings) -> None:
        self._settings = settings
        self._stance = settings.measure == "stance"
        self.scale = SCALES[settings.measure]

    def check(self) -> None:
        """Download the instrument's model, and raise an `InputError` if its labels are not on the scale."""
        if self._settings.instrument == "classifier":
            _read_labels(str(self._settings.name), self._stance)
        elif self._settings.instrument == "fitted":
            if not set(self._regression.labels) <= set(self.scale):
                raise InputError(
                    f"polarity.name: {self._settings.name} has the labels {', '.join(self._regression.labels)}. "
                    f"For {self._settings.measure} it needs {', '.join(self.scale)}. Use it under `codes`."
                )
            fetch_embedder(self._regression.embeddings)

    async def measure(self, caller: Caller, text: str, about: str | None = None) -> Measurement | Failure:
        """Label a text. One that answers nothing has no stance."""
        if self._settings.instrument == "vader":
            return _by_lexicon(text)
        if self._stance and not about:
            return Failure(Outcome.EMPTY)
        weigh = {"classifier": self._by_classifier, "fitted": self._by_regression, "judge": self._by_judge}
        weights = await weigh[self._settings.instrument](caller, text, about if self._stance else None)
        if isinstance(weights, Failure):
            return weights
        return Measurement(self.scale[weights.index(max(weights))], round(weights[0] - weights[2], 4))

    async def _by_classifier(self, caller: Caller, text: str, parent: str | None) -> Sequence[float] | Failure:
        name = str(self._settings.name)
        places, entails = await asyncio.to_thread(_read_labels, name, self._stance)  # It may download.
        if entails and not self._stance:
            logits = await classify(name, (text,) * 3, _HYPOTHESES)
            return list(softmax(logits[:, places.index(0)]).tolist())
        logits = await (classify(name, parent, text) if parent else classify(name, text))
        # A model with no neutral class calls a text neutral unless it is sure of a pole.
        weights = [0.0, 0.0 if 1 in places else _SURE, 0.0]
        for place, chance in zip(places, softmax(logits[0]).tolist(), strict=True):
            weights[place] += chance
        return weights

    async def _by_regression(self, caller: Caller, text: str, parent: str | None) -> Sequence[float] | Failure:
        """What `threadsim calibrate --fit` has learned reads the text alone."""
        chances = dict(zip(self._regression.labels, await self._regression.chances(text), strict=True))
        return [chances.get(label, 0.0) for label in self.scale]

    async def _by_judge(self, caller: Caller, text: str, parent: str | None) -> Sequence[float] | Failure:
        room = caller.models["polarity"].settings.prompt_budget * 3 // 2  # About 3/8 of the budget.
        said, answered = (" ".join(each.split())[:room] for each in (text, parent or ""))
        if parent:
            context = f'Someone wrote: "{answered}"\nA reader replied: "{said}"'
            question = "Does the reply agree or disagree with what it answers, or is it neutral?"
        else:
            context, question = f'A forum comment: "{said}"', "What is the comment's sentiment?"
        return await ask_label(caller, "polarity", "polarity", context, Question(question, (*self.scale,)))

    @cached_property
    def _regression(self) -> Regression:
        return Regression.read(Path(str(self._settings.name)))


@cache
def _read_labels(name: str, stance: bool) -> tuple[list[int], bool]:
    """Return each of a classifier's outputs' place on the scale, and whether the model is one of entailment."""
    labels = labels_of(fetch_encoder(name, "The instrument `classifier`")[1])
    for places in (_STANCE if stance else _TONE, _INFERENCE):
        if set(labels) <= places.keys() and {0, 2} <= {places[label] for label in labels}:
            return [places[label] for label in labels], places is _INFERENCE
    wanted = "agree and disagree" if stance else "positive and negative"
    raise InputError(
        f"The classifier '{name}' has the labels [{', '.join(labels[:8])}] under id2label in its config.json. "
        f"Choose one that has {wanted}, or entailment and contradiction."
    )


def _by_lexicon(text: str) -> Measurement | Failure:
    """Score the writer's own words. A text in another language than English gets no label."""
    text = _QUOTATION.sub("", text).strip() or text
    if not readable(text):
        return Failure(Outcome.MALFORMED)
    score = valence(_NO_OPINION.sub(lambda found: found["verb"] or " ", text))
    return Measurement(POSITIVE if score >= _SLIGHT else NEGATIVE if score <= -_SLIGHT else NEUTRAL, score)


@lru_cache(maxsize=16384)
def valence(text: str) -> float:
    """Return VADER's compound score, from -1 to 1.

    VADER's rules are shown only the words of its lexicon, with the neighbours that they look at, and only where
    a rule can apply. That gives the same score in a fraction of the time, which counts: every text is scored.
    """
    analyzer, text = vader(), text[:_MAX_CHARACTERS]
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
