"""Codes: the researcher's own categories. A coder gives a text one of its labels, and a codebook names the coders.

A coder is a list of words, a question to a chat model, a Hugging Face classifier, or an instrument fitted to labels.
"""

import asyncio
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import TypeAlias

import orjson
from scipy.special import expit, softmax

from agents.instruments import CHARACTERS_A_TOKEN, Measurement, ask_label
from agents.instruments.classifier import ENTAILMENT, classify, entailment_of, fetch_encoder, labels_of
from agents.instruments.fitted import Regression
from agents.instruments.polarity import SCALES
from agents.models.asking import Failure, Question
from agents.models.caller import Caller
from agents.prompts import Prompts
from agents.retrieval.embeddings import fetch_embedder
from agents.settings.instruments import NO, STANCES, YES
from storage.errors import InputError, suggest
from storage.inputs.user_tables import parse_number

_TITLE_CHARACTERS, _ANSWERED_CHARACTERS = 300, 1000

Coded: TypeAlias = Mapping[str, Measurement | None]
"""A text's codes by name; None where the coder gave no label."""

_YES_OR_NO = {**dict.fromkeys(("1", "true", "y"), YES), **dict.fromkeys(("0", "false", "n"), NO)}
_SIGNS = ("1", "0", "-1")
_STANCES = {"1": "for", "favor": "for", "favour": "for", "-1": "against", "0": "none", "neutral": "none"}


def is_yes_or_no(labels: Sequence[str]) -> bool:
    """Tell a code that a text has or lacks from one with several options."""
    return set(labels) == {YES, NO}


def thread_of(title: str, answered: str) -> str:
    """Return what a coder sees of a comment's thread: the post's title, and the post or comment that it answers."""
    return f"{title[:_TITLE_CHARACTERS]}\n{answered.removeprefix(title).strip()[:_ANSWERED_CHARACTERS]}".strip()


class Coder(ABC):
    """Gives texts the labels of one code. Making one downloads what it needs, or raises an `InputError`.

    It travels to the actors, so it loads any model on first use.
    """

    title: str
    """What results call it."""
    labels: tuple[str, ...]
    meaning: str
    """What a person who labels a sample is to decide."""
    reads_thread = False
    asks_model = False
    loads_model = False

    @abstractmethod
    async def measure(self, caller: Caller, text: str, about: str | None = None) -> Measurement | Failure:
        """Code a text. `about` is its thread."""

    def _likeliest(self, chances: Sequence[float]) -> Measurement:
        """The score is the chance of `yes`; of a stance, that of `for` less `against`; else that of the label given."""
        of = dict(zip(self.labels, chances, strict=True))
        label = max(of, key=of.__getitem__)
        lean = of["for"] - of["against"] if of.keys() == set(STANCES) else of[label]
        return Measurement(label, round(of[YES] if is_yes_or_no(self.labels) else lean, 4))


@dataclass(frozen=True)
class Codebook:
    """The coders, by the names of their codes."""

    coders: Mapping[str, Coder] = field(default_factory=dict)

    async def code(self, caller: Caller, text: str | None, thread: str | None) -> Coded:
        """Give a text every code. Each question is a call of its own, so that adding one changes no other's answers."""
        if not (self.coders and text and text.strip()):
            return {}
        found = await asyncio.gather(
            *(c.measure(caller, text.strip(), thread if c.reads_thread else None) for c in self.coders.values())
        )
        return {name: m if isinstance(m, Measurement) else None for name, m in zip(self.coders, found, strict=True)}

    def rehearsed(self) -> "Codebook":
        """Return the codebook of a dry run, which leaves out what takes time and makes no call."""
        return Codebook({name: coder for name, coder in self.coders.items() if not coder.loads_model})


def _plain_label(typed: str) -> str:
    """Return a label in lower case, and a number in one spelling, so that `+1`, `1,0` and `1` are alike."""
    with suppress(ValueError):
        if (number := parse_number(typed)) is not None:
            return f"{number + 0:g}"
    return " ".join(typed.casefold().split())


def label_among(typed: str, labels: Sequence[str]) -> str | None:
    """Return the label that a cell stands for, if any. 1 and 0 are yes and no; 1, 0 and -1 are a scale's steps."""
    return {**_other_spellings(labels), **{_plain_label(label): label for label in labels}}.get(_plain_label(typed))


def labels_in(cells: Sequence[str], scale: Sequence[str]) -> tuple[str, ...]:
    """Return the labels that a column has: yes and no, the steps of a scale, or else its own words."""
    typed = set(cells)
    for known in ((YES, NO), scale, STANCES):
        found = {label_among(cell, known) for cell in typed}
        if None not in found:
            return tuple(label for label in known if label in found)
    return tuple(sorted(set(map(_plain_label, typed))))


def _other_spellings(labels: Sequence[str]) -> dict[str, str]:
    if is_yes_or_no(labels):
        return _YES_OR_NO
    spellings = [*(dict(zip(_SIGNS, scale, strict=True)) for scale in SCALES.values()), _STANCES]
    fitting = next((known for known in spellings if set(labels) <= set(known.values())), {})
    return {typed: label for typed, label in fitting.items() if label in labels}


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
        return Measurement(YES, 1.0) if any_of(self._words).search(text) else Measurement(NO, 0.0)


class QuestionCoder(Coder):
    """Asks the model of the role `coder`."""

    asks_model = True

    def __init__(self, question: Question, model: str, prompts: Prompts, *, reads_thread: bool) -> None:
        self.title = f"question {model}"
        self.labels = question.options
        self.meaning = question.text
        self.reads_thread = reads_thread
        self._question = question
        self._prompts = prompts

    async def measure(self, caller: Caller, text: str, about: str | None = None) -> Measurement | Failure:
        """Ask about as much of the text as the model's `prompt_tokens` allow. The thread gets a third at most."""
        room = caller.models["coder"].settings.prompt_budget * CHARACTERS_A_TOKEN
        thread = (about or "")[: room // 3]
        context = self._prompts.render(
            "code", thread=thread and quoted(thread), text=quoted(text[: room - len(thread)])
        )
        chances = await ask_label(caller, "coder", "code", context, self._question)
        return chances if isinstance(chances, Failure) else self._likeliest(chances)


def quoted(text: str) -> str:
    """Quote a text so that nothing in it can end the quotation, or begin a line of the prompt."""
    return orjson.dumps(" ".join(text.split())).decode()


class TrainedCoder(Coder):
    """Gives a classifier's own labels, or says yes or no to one of them."""

    loads_model = True

    def __init__(self, model: str, label: str | None, key: str) -> None:
        config = fetch_encoder(model, f"{key}: a classifier")[1]
        own, wanted = labels_of(config), label and label.lower()
        if not own:
            raise InputError(f"{key}: '{model}' is no classifier: its config.json has no id2label. Choose another.")
        if ENTAILMENT in own:
            raise InputError(f"{key}: '{model}' is a zero-shot model, so it needs a `hypothesis` or `options`.")
        self._independent = config.get("problem_type") == "multi_label_classification" or len(own) == 1
        if wanted not in own and (wanted or self._independent):
            raise InputError(f"{key}.label: should be one of the labels of '{model}'. {suggest(wanted or '', own)}")
        self.title = f"classifier {model}"
        self.labels = (YES, NO) if wanted else tuple(own)
        self.meaning = f"Does the label '{wanted}' fit it?" if wanted else "Which label fits it best?"
        self._model = model
        self._place = own.index(wanted) if wanted else None

    async def measure(self, caller: Caller, text: str, about: str | None = None) -> Measurement:
        (logits,) = await classify(self._model, text)
        chances = (expit(logits) if self._independent else softmax(logits)).tolist()
        return self._likeliest(chances if self._place is None else [chances[self._place], 1 - chances[self._place]])


class ZeroShotCoder(Coder):
    """Asks a model of entailment whether a sentence follows from the text, or which of several follows best."""

    loads_model = True

    def __init__(self, model: str, hypothesis: str, options: tuple[str, ...], key: str) -> None:
        self._model = model
        self._hypotheses = tuple(hypothesis.replace("{}", option) for option in options) or (hypothesis,)
        self._entailment = entailment_of(model, key, ", or give `label` with one of its own in place of a hypothesis")
        self.title = f"classifier {model}"
        self.labels = options or (YES, NO)
        self.meaning = f"{'Which is true?' if options else 'Is this true?'} {' '.join(self._hypotheses)}"

    async def measure(self, caller: Caller, text: str, about: str | None = None) -> Measurement:
        logits = await classify(self._model, (text,) * len(self._hypotheses), self._hypotheses)
        if len(self._hypotheses) > 1:
            return self._likeliest(softmax(logits[:, self._entailment]).tolist())
        follows = float(softmax(logits[0])[self._entailment])
        return self._likeliest([follows, 1 - follows])


class FittedCoder(Coder):
    """Gives the labels that the instrument learned."""

    loads_model = True

    def __init__(self, path: Path) -> None:
        self._regression = Regression.read(path)
        self.title = f"fitted {path.name}"
        self.labels = self._regression.labels
        self.meaning = f"Label it as the rows were labelled from which {path.name} was fitted."
        fetch_embedder(self._regression.embeddings)

    async def measure(self, caller: Caller, text: str, about: str | None = None) -> Measurement:
        return self._likeliest(await self._regression.chances(text))
