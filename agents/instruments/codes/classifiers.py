"""Codes from Hugging Face classifiers: with the labels that they were trained on, or zero-shot."""

import asyncio
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, softmax

from agents.instruments import Measurement
from agents.instruments.classifier import classifier_thread, fetch_encoder, logits_of
from agents.instruments.codes import Coder
from agents.models.caller import Caller
from agents.settings.codes import NO, STANCES, YES, CodeSettings
from storage.errors import InputError, suggest

_ENTAILMENT = "entailment"
_OF_AN_OPTION = "This comment is about {}."
_OF_A_STANCE = (
    'This comment is in favour of "{}".',
    'This comment is against "{}".',
    'This comment takes no side on "{}".',
)
_USER = "A code with a classifier"

_logits = lru_cache(maxsize=16384)(logits_of)


class _ClassifierCoder(Coder):
    loads_model = True

    def __init__(self, model: str) -> None:
        self.title = f"classifier {model}"
        self._model = model

    async def measure(self, caller: Caller, text: str, about: str | None = None) -> Measurement:
        """Classify the text's first 512 tokens."""
        chances = await asyncio.get_running_loop().run_in_executor(classifier_thread(), self._chances, text)
        return self._likeliest(chances.tolist())

    @abstractmethod
    def _chances(self, text: str) -> NDArray[np.float64]: ...


class TrainedCoder(_ClassifierCoder):
    """Gives a classifier's own labels, or says yes or no to one of them."""

    def __init__(self, model: str, own: Sequence[str], wanted: str | None, *, independent: bool) -> None:
        super().__init__(model)
        self.labels = (YES, NO) if wanted else tuple(own)
        self.meaning = f"Does the label '{wanted}' fit it?" if wanted else "Which label fits it best?"
        self._place = own.index(wanted) if wanted else None
        self._independent = independent

    def _chances(self, text: str) -> NDArray[np.float64]:
        logits = _logits(self._model, text)[0]
        chances = np.asarray(expit(logits) if self._independent else softmax(logits))
        return chances if self._place is None else np.array([chances[self._place], 1 - chances[self._place]])


class ZeroShotCoder(_ClassifierCoder):
    """Asks a model of entailment whether a sentence follows from the text, or which of several follows best."""

    def __init__(self, model: str, own: Sequence[str], hypotheses: Mapping[str, str]) -> None:
        super().__init__(model)
        self._hypotheses = tuple(hypotheses.values())
        self.labels = tuple(hypotheses) if len(hypotheses) > 1 else (YES, NO)
        self.meaning = f"{'Which is true?' if len(hypotheses) > 1 else 'Is this true?'} {' '.join(self._hypotheses)}"
        self._entailment = own.index(_ENTAILMENT)

    def _chances(self, text: str) -> NDArray[np.float64]:
        logits = _logits(self._model, (text,) * len(self._hypotheses), self._hypotheses)
        if len(self._hypotheses) > 1:
            return np.asarray(softmax(logits[:, self._entailment]))
        follows = softmax(logits[0])[self._entailment]
        return np.array([follows, 1 - follows])


def open_classifier(code: CodeSettings, statement: str | None, key: str) -> Coder:
    """Download a code's classifier, and see that it can do what the code asks. `key` starts an error's message."""
    model = code.classifier or ""
    config = fetch_encoder(model, _USER)[1]
    named: dict[str, Any] = config.get("id2label", {})
    own = [str(named[number]).lower() for number in sorted(named, key=int)]
    if not own:
        raise InputError(f"{key}: '{model}' is no classifier: its config.json has no id2label. Choose another.")
    hypotheses = _hypotheses(code, statement)
    if hypotheses and _ENTAILMENT not in own:
        raise InputError(
            f"{key}: '{model}' is no zero-shot model, since it lacks the label `entailment`. "
            f"Choose another, or give `label` with one of its own: {', '.join(own[:8])}."
        )
    if hypotheses:
        return ZeroShotCoder(model, own, hypotheses)
    if _ENTAILMENT in own:
        raise InputError(f"{key}: '{model}' is a zero-shot model, so it needs a `hypothesis` or `options`.")
    independent = config.get("problem_type") == "multi_label_classification" or len(own) == 1
    wanted = code.label and code.label.lower()
    if wanted not in own and (wanted or independent):
        raise InputError(f"{key}.label: should be one of the labels of '{model}'. {suggest(wanted or '', own)}")
    return TrainedCoder(model, own, wanted, independent=independent)


def _hypotheses(code: CodeSettings, statement: str | None) -> dict[str, str]:
    if statement:
        return {side: form.format(statement.rstrip(".")) for side, form in zip(STANCES, _OF_A_STANCE, strict=True)}
    if code.options:
        return {option: (code.hypothesis or _OF_AN_OPTION).replace("{}", option) for option in code.options}
    return {YES: code.hypothesis} if code.hypothesis else {}
