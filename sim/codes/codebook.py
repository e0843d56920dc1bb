"""Turns a scenario's `codes` into a codebook."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import SupportsFloat

from agents.instruments import Measurement, codes
from agents.instruments.codes import Codebook, Coder, is_yes_or_no
from agents.instruments.stance import ClassifierStance, ModelStance
from agents.models.asking import Failure, Question
from agents.models.caller import Caller
from agents.prompts import Prompts
from agents.settings.instruments import NO, YES, CodeSettings
from sim.engine.plugins import Plugins, place_of
from sim.engine.settings import SharedKeys
from storage.errors import InputError, suggest
from storage.journal import Outcome

RECORDS = "codes.jsonl"
"""The file in which a run describes its scenario's codes."""
_OF_AN_OPTION = "This comment is about {}."


@dataclass(frozen=True)
class CodeRecord:
    """What is kept of a code, so that a sample can be labelled for it without its coder."""

    name: str
    instrument: str
    labels: list[str]
    meaning: str
    reads_thread: bool

    @classmethod
    def of(cls, name: str, coder: Coder) -> "CodeRecord":
        return cls(name, coder.title, list(coder.labels), coder.meaning, coder.reads_thread)

    def asks_as(self, other: "CodeRecord") -> bool:
        """Say whether a person would label a text alike for both."""
        return (self.meaning, set(self.labels)) == (other.meaning, set(other.labels))


def records_file(codebook: Codebook) -> dict[str, str]:
    """Return the name and the lines of the file that describes a run's codes; nothing if it has none."""
    lines = [json.dumps(asdict(CodeRecord.of(name, coder))) + "\n" for name, coder in codebook.coders.items()]
    return {RECORDS: "".join(lines)} if lines else {}


def codebook_of(scenario: SharedKeys, prompts: Prompts) -> Codebook:
    """Open the scenario's coders, and download what they need. One that cannot be used raises an `InputError`."""
    return Codebook({name: _coder(code, scenario, prompts, f"codes.{name}") for name, code in scenario.codes.items()})


def _coder(code: CodeSettings, scenario: SharedKeys, prompts: Prompts, key: str) -> Coder:
    options = code.options or (YES, NO)
    model = scenario.models["coder"].name
    if code.stance:
        statement = _statement(code.stance, scenario, key)
        if code.classifier:
            return ClassifierStance(statement, code.classifier, key)
        return ModelStance(statement, "coder", model, prompts, reads_thread=code.thread is not False)
    if code.classifier and (code.hypothesis or code.options):
        return codes.ZeroShotCoder(code.classifier, code.hypothesis or _OF_AN_OPTION, code.options, key)
    if code.classifier:
        return codes.TrainedCoder(code.classifier, code.label, key)
    if code.words:
        return codes.WordCoder(code.words)
    if code.fitted:
        return codes.FittedCoder(code.fitted)
    if code.function:
        return FunctionCoder(code.function, options, Plugins.load(scenario.plugins), key)
    return codes.QuestionCoder(Question(code.question or "", options), model, prompts, reads_thread=bool(code.thread))


def _statement(stance: str, scenario: SharedKeys, key: str) -> str:
    """One word is taken for a claim's name, since a slip there would else be coded as a statement."""
    if stance in scenario.claims:
        return scenario.claims[stance].statement
    if stance.isascii() and " " not in stance:
        hint = suggest(stance, scenario.claims) if scenario.claims else "Add it under `claims`, or give the sentence."
        raise InputError(f"{key}.stance: there is no claim '{stance}'. {hint}")
    return stance


class FunctionCoder(Coder):
    """Calls a plugin's function with the text. Only the plugin's source travels to the actors."""

    def __init__(self, name: str, labels: tuple[str, ...], plugins: Plugins, key: str) -> None:
        self.title = f"function {name}"
        self.labels = labels
        self.meaning = f"Label it as the function '{name}' is meant to."
        self._name = name
        self._plugins = plugins
        self._key = f"{key}.function"
        if not callable(self._function):
            raise InputError(f"{self._key}: '{self._name}' in CODES should be a function of a text.")

    async def measure(self, caller: Caller, text: str, about: str | None = None) -> Measurement | Failure:
        """Take a label, the chance of `yes` (true and false among them), or None for no label."""
        try:
            given = self._function(text)
        except Exception as error:
            place = place_of(error)
            raise InputError(f"{self._key}: '{self._name}' failed{place}. {type(error).__name__}: {error}") from None
        if given is None:
            return Failure(Outcome.EMPTY)
        if isinstance(given, str) and given in self.labels:
            return self._likeliest([float(label == given) for label in self.labels])
        if is_yes_or_no(self.labels) and isinstance(given, SupportsFloat) and 0 <= (chance := float(given)) <= 1:
            return self._likeliest([chance if label == YES else 1 - chance for label in self.labels])
        wanted = "True, False or a number from 0 to 1" if is_yes_or_no(self.labels) else " or ".join(self.labels)
        raise InputError(f"{self._key}: '{self._name}' gave {given!r:.60}. It should give {wanted}, as `options` say.")

    @property
    def _function(self) -> Callable[[str], object]:
        shipped: dict[str, Callable[[str], object]] = {}
        return self._plugins.choose(self._name, "CODES", shipped, key=self._key)
