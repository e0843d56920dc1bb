"""Instruments that label a text by its tone, or by its stance toward what it answers."""

import asyncio
import re
from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from agents.instruments import Instrument, Measurement
from agents.instruments.classifier import classifier, classifier_thread, read_labels
from agents.instruments.fitted import Regression
from agents.instruments.valence import readable, valence
from agents.models.asking import Failure, Question, ask, sampling
from agents.models.caller import Caller
from agents.retrieval.embeddings import fetch_embedder
from agents.settings.instruments import PolaritySettings
from storage.errors import InputError
from storage.journal import Outcome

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


class Polarity(Instrument):
    """Labels texts on one scale."""

    def __init__(self, settings: PolaritySettings) -> None:
        self._settings = settings
        self._stance = settings.measure == "stance"
        self.scale = SCALES[settings.measure]

    def check(self) -> None:
        """Most need nothing."""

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
