"""Questions to a model, and the reading of its answers to them. What could mean two things is not read."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

import orjson

_EDGES = " \t\r\n\"'“”‘’*_`.,;:!。()[]"
_NUMBERED = re.compile(r"(\d{1,3})(?:\.0)?(?: ?(?:/|out of) ?(\d+))?")
_PAUSE = re.compile(r"[:;,()=\n–—]|[.!](?:\s|$)|\s-\s")
_FIELD = r"""(?:^|[{{,])[\s*"'\-]*{}[*"' ]*:[* ]*(?:"((?:[^"\\]|\\.)*)"|'([^'\n]*)'(?=\s*[,}}])|([^\n}}]*))"""


@dataclass(frozen=True)
class Question:
    """A closed question, or without options an open one with a short answer."""

    text: str
    options: tuple[str, ...] = ()
    max_tokens: int = 48
    ranked: bool = False
    """Whether the options are a scale from low to high, so that a number from 1 up names one."""


@dataclass(frozen=True)
class Reply:
    """The answer to a question."""

    text: str
    weights: tuple[float, ...] = ()
    """Each option's probability. A server names one option, which then has all of it."""


def read_replies(text: str, questions: Mapping[str, Question]) -> dict[str, Reply]:
    """Return the replies that a text gives: as JSON, as lines of `name: answer`, or to a lone question bare."""
    values = _fields(text, list(questions))
    if not values and len(questions) == 1 and "{" not in text:
        values = {name: text for name, question in questions.items() if question.options}
    replies = {name: _reply(value, questions[name]) for name, value in values.items()}
    return {name: reply for name, reply in replies.items() if reply}


def _fields(text: str, names: list[str]) -> dict[str, object]:
    with suppress(ValueError):
        found = orjson.loads(text[text.index("{") : text.rindex("}") + 1])
        found = {key.strip().lower(): value for key, value in found.items()} | found
        return {name: found[key] for name in names for key in (name.lower(), name) if key in found}
    said = {name: re.findall(_FIELD.format(re.escape(name)), text, re.IGNORECASE | re.MULTILINE) for name in names}
    return {name: _alone(found[0], names) for name, found in said.items() if len(set(found)) == 1}


def _alone(forms: tuple[str, ...], names: list[str]) -> str:
    """Return a field's value. One without quotes ends where the next field starts."""
    return re.split(rf""",\s*["']?(?:{"|".join(map(re.escape, names))})["']?\s*:""", "".join(forms))[0]


def _reply(value: object, question: Question) -> Reply | None:
    if isinstance(value, list) and len(value) == 1:
        (value,) = value
    if not isinstance(value, str | int | float):
        return None
    if not (options := question.options):
        return Reply(str(value).strip())
    if isinstance(value, bool) and "yes" in map(_plain, options):
        value = "yes" if value else "no"
    if (chosen := _chosen(str(value), question)) is None:
        return None
    return Reply(options[chosen], tuple(float(place == chosen) for place in range(len(options))))


def _chosen(said: str, question: Question) -> int | None:
    """Return the place of the one option that an answer names, as a whole or in a part before or after a pause."""
    for form in (str.lower, _plain):
        if (options := [form(option) for option in question.options]).count(form(said)) == 1:
            return options.index(form(said))
    parts = [part for part in map(_plain, _PAUSE.split(said)) if part]
    numbers = [number for number in map(_NUMBERED.fullmatch, parts) if number]
    if any(number[2] not in (None, str(len(options)), options[-1]) for number in numbers):
        return None
    parts += [number[1] for number in numbers]
    names = [{option, *map(_plain, _PAUSE.split(option))} for option in options]
    named = {place for part in parts for place in range(len(options)) if part in names[place]}
    if not named and question.ranked and len(parts) == 2 * len(numbers) and not re.search(r"\d", "".join(options)):
        named = {int(number[1]) - 1 for number in numbers}
    return place if len(named) == 1 and 0 <= (place := named.pop()) < len(options) else None


def _plain(text: str) -> str:
    text = re.sub(r"(?<!\w)\.(?=\d)", "0.", text.lower().replace("_", " "))
    return " ".join(text.strip(_EDGES).split())
