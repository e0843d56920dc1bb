"""Asks a model for a text, or for answers to questions, and gives back only what can be used.

An answer that could mean two things is not read.
"""

import asyncio
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import orjson

from agents.models import Message
from agents.models.caller import Caller
from agents.prose import whole_sentences
from agents.settings.model import Role
from storage.journal import Answer, Outcome

_EDGES = " \t\r\n\"'“”‘’*_`.,;:!。()[]"
_NUMBERED = re.compile(r"(\d{1,3})(?:\.0)?(?: ?(?:/|out of) ?(\d+))?")
_PAUSE = re.compile(r"[:;,()=\n–—]|[.!](?:\s|$)|\s-\s")
_LEGEND = re.compile(r"(?<=\S)\s*[(\[][^)\]]*=[^)\]]*[)\]]?")
_FIELD = r"""(?:^|[{{,])[\s*"'\-]*{}[*"' ]*:[* ]*(?:"((?:[^"\\]|\\.)*)"|'([^'\n]*)'(?=\s*[,}}])|([^\n}}]*))"""

ATTEMPTS = 3

_NAME = r"(?:[A-Z]\d*|OP|You|[A-Za-z]{3,6}\d{2,4}(?: \(OP\))?(?: \(-?\d+ points\))?(?= wrote:))"
_SPEAKER = re.compile(rf"^{_NAME}(?: wrote)?:\s+")
_OUT_OF_ROLE = re.compile(
    r"\*(?:[a-z]+s|[a-z]+ing)\b[^*\n]{0,40}\*"  # Acts: *chuckles*
    r"|^(?:[A-HJ-Z]|OP|He|She|[A-Za-z]{3,6}\d{2,4}) (?:repl|nod|smil|winc|sigh|laugh|chuckl|shrug|grin|look)\w*ed\b"
    r"|^(?:\w+[,!] )?Here(?:'s| is) (?:my|the|a|your) [\w ]*(?:reply|response|answer|comment|thought|post)\b"
    r"|\bas an AI\b",
    re.IGNORECASE,
)
_COPIED_WORDS = 5
_QUOTED = 0.5
"""A comment may restate a title or a claim, as long as most of it is its own."""
_FINAL = (Outcome.REFUSED, Outcome.OVERFLOW, Outcome.ERROR)

_CAREFUL_TEMPERATURE = 0.3


@dataclass(frozen=True)
class Question:
    """A closed question, or without options an open one with a short answer."""

    text: str
    options: tuple[str, ...] = ()
    max_tokens: int = 48
    ranked: bool = False
    """Whether the options are a scale from low to high, so that a number from 1 up names one."""
    between: bool = False
    """Whether the options are rising numbers, and one that lies between two of them is an answer too."""

    def as_field(self) -> tuple[str, dict[str, Any]]:
        """Return the question's wording for a server, and the JSON schema of its answer.

        Numbers are not listed or quoted: a model then gives about 70 even to claims that it rejects in words.
        """
        if self.between:
            return self.text, {"type": "integer", "enum": [int(option) for option in self.options]}
        if not self.options:
            return self.text, {"type": "string"}
        return f"{self.text} One of {orjson.dumps(self.options).decode()}.", {"type": "string", "enum": self.options}


@dataclass(frozen=True)
class Reply:
    """The answer to a question."""

    text: str
    weights: tuple[float, ...] = ()
    """Each option's probability. A server names one option, which then has all of it."""


@dataclass(frozen=True)
class Failure:
    """Why there is no answer."""

    outcome: Outcome


async def write(caller: Caller, role: Role, purpose: str, messages: list[Message], **overrides: Any) -> str | Failure:
    """Ask for free text. Of an answer that was cut off, keep the whole sentences."""
    return _usable(await caller.call(role, purpose, messages, **overrides))


async def write_anew(
    caller: Caller,
    role: Role,
    purpose: str,
    messages: list[Message],
    *,
    unlike: str = "",
    quoted: float = 0,
    **overrides: Any,
) -> str | Failure:
    """Ask for free text, `ATTEMPTS` times at most.

    Given `unlike`, no more than the share `quoted` of the text's runs of five words may come from it, and the text
    may not act, narrate or announce itself.
    """
    taken = word_runs(unlike)
    for attempt in range(ATTEMPTS):
        answer = await caller.call(role, purpose, messages, attempt=attempt, **overrides)
        text = _usable(answer)
        if isinstance(text, str) and unlike:
            runs = word_runs(text)
            if len(runs & taken) > quoted * len(runs) or _OUT_OF_ROLE.search(text):
                caller.reject(answer)
                text = Failure(Outcome.MALFORMED)
        # The journal holds a rejected answer as malformed, so a replay must go on after one too.
        if text not in (Failure(Outcome.TRUNCATED), Failure(Outcome.MALFORMED)):
            break
    return text


async def write_own(caller: Caller, purpose: str, messages: list[Message], **overrides: Any) -> str | Failure:
    """Ask the writer for an agent's own words. Small models echo their prompts, and may not; large ones quote."""
    if is_local(caller, "writer"):
        shown = " ".join(message["content"] for message in messages)
        return await write_anew(caller, "writer", purpose, messages, unlike=shown, quoted=_QUOTED, **overrides)
    return await write(caller, "writer", purpose, messages, **overrides)


async def ask(
    caller: Caller, role: Role, purpose: str, context: str, questions: Mapping[str, Question], **overrides: Any
) -> dict[str, Reply] | Failure:
    """Ask named questions about a context, where only answers to all of them are of use."""
    replies = {}
    found = await ask_each(caller, role, purpose, context, questions, enough=len(questions), **overrides)
    for name, reply in found.items():
        if isinstance(reply, Failure):
            return reply
        replies[name] = reply
    return replies


async def ask_each(
    caller: Caller,
    role: Role,
    purpose: str,
    context: str,
    questions: Mapping[str, Question],
    *,
    enough: int = 1,
    **overrides: Any,
) -> dict[str, Reply | Failure]:
    """Ask named questions about a context, where an answer that is missing takes nothing from the others.

    A server answers all in one call, as JSON. Small local models write no reliable JSON, so they get one call a
    question, and answer closed ones by the options' likelihoods. An unusable answer is asked for again, `ATTEMPTS`
    times in all. The last counts as malformed only if fewer than `enough` questions are answered by then.
    """
    if not is_local(caller, role):
        return await _ask_as_json(caller, role, purpose, context, questions, overrides, enough)
    found = await asyncio.gather(
        *(_ask_alone(caller, role, f"{purpose}:{name}", context, q, overrides) for name, q in questions.items())
    )
    return dict(zip(questions, found, strict=True))


def is_local(caller: Caller, role: Role) -> bool:
    """Tell whether a role's model is a local one, which needs short prompts and closed questions."""
    return caller.models[role].settings.provider == "local"


def sampling(caller: Caller, role: Role, **wanted: float) -> dict[str, Any]:
    """Return sampling keys as a call's overrides, without those that the role's model is set to send none of."""
    settings = caller.models[role].settings
    return {key: value for key, value in wanted.items() if getattr(settings, key) is not None}


def careful(caller: Caller) -> dict[str, Any]:
    """Return overrides that cool the writer down. The temperature that gives drafts variety makes rewrites stray."""
    own = caller.models["writer"].settings.temperature
    return {} if own is None else {"temperature": min(own, _CAREFUL_TEMPERATURE)}


def unusable(answer: Answer) -> bool:
    """Tell whether an answer is a failure. One that was cut off after a whole sentence is not."""
    return answer.outcome is not Outcome.OK and isinstance(_usable(answer), Failure)


def word_runs(text: str) -> set[tuple[str, ...]]:
    """Return every run of five words in a text, in lower case."""
    words = re.findall(r"\w+", text.lower())
    return {tuple(words[start : start + _COPIED_WORDS]) for start in range(len(words) - _COPIED_WORDS + 1)}


def _usable(answer: Answer) -> str | Failure:
    text = _SPEAKER.sub("", answer.text.strip())
    if answer.outcome is Outcome.TRUNCATED:
        return whole_sentences(text.removeprefix('"')) or Failure(Outcome.TRUNCATED)
    if answer.outcome is not Outcome.OK:
        return Failure(answer.outcome)
    if text.count('"') == 2 and text[0] == text[-1] == '"':
        text = text[1:-1].strip()
    return text or Failure(Outcome.EMPTY)


async def _ask_alone(
    caller: Caller, role: Role, purpose: str, context: str, question: Question, overrides: dict[str, Any]
) -> Reply | Failure:
    messages = [Message(role="user", content=f"{context}\n\n{question.text}{_choices(question.options)}")]
    if question.options:
        answer = await caller.call(role, purpose, messages, options=question.options)
        return Reply(answer.text, answer.weights) if answer.outcome is Outcome.OK else Failure(answer.outcome)
    for attempt in range(ATTEMPTS):
        limits = {"max_tokens": question.max_tokens, **overrides}
        text = await write(caller, role, purpose, messages, attempt=attempt, **limits)
        if isinstance(text, str) or text.outcome in _FINAL:
            break
    return Reply(text) if isinstance(text, str) else text


def _choices(options: tuple[str, ...]) -> str:
    """Name the options. Offered "one of: yes, no", a small model takes the first whatever it was asked."""
    if len(options) == 2:
        return f" Answer {' or '.join(options)}."
    return f" Answer with one of: {', '.join(options)}." if options else ""


async def _ask_as_json(
    caller: Caller,
    role: Role,
    purpose: str,
    context: str,
    questions: Mapping[str, Question],
    overrides: dict[str, Any],
    enough: int,
) -> dict[str, Reply | Failure]:
    fields = {name: question.as_field() for name, question in questions.items()}
    listing = "\n".join(f'"{name}": {wording}' for name, (wording, _) in fields.items())
    messages = [Message(role="user", content=f"{context}\n\nAnswer as one JSON object with these keys:\n{listing}")]
    needed = 16 + sum(24 if q.options else 16 + q.max_tokens for q in questions.values())
    limits = {"max_tokens": max(needed, caller.models[role].settings.answer_budget), **overrides}
    properties = {name: form for name, (_, form) in fields.items()}
    schema = {"type": "object", "properties": properties, "required": list(questions), "additionalProperties": False}
    replies: dict[str, Reply] = {}
    for attempt in range(ATTEMPTS):
        answer = await caller.call(role, purpose, messages, attempt=attempt, schema=schema, **limits)
        # The journal holds a rejected answer as malformed, and a replay must read the same from it.
        whole = answer.outcome in (Outcome.OK, Outcome.MALFORMED)
        if whole:
            replies = _read_replies(answer.text, questions) | replies
        if len(replies) >= (enough if attempt == ATTEMPTS - 1 else len(questions)) or answer.outcome in _FINAL:
            break
        if answer.outcome is Outcome.OK:
            caller.reject(answer)
    failure = Failure(Outcome.MALFORMED if whole else answer.outcome)
    return {name: replies.get(name, failure) for name in questions}


def _read_replies(text: str, questions: Mapping[str, Question]) -> dict[str, Reply]:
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
        return _in_between(_plain(str(value)), options) if question.between else None
    return Reply(options[chosen], tuple(float(place == chosen) for place in range(len(options))))


def _in_between(said: str, options: tuple[str, ...]) -> Reply | None:
    """Share a number between its two neighbours. One below 1 may be meant as a share, and is not read."""
    points = [float(option) for option in options]
    if not (re.fullmatch(r"[1-9]\d*(\.\d+)?", said) and points[0] <= float(said) <= points[-1]):
        return None
    return Reply(said, tuple(float(np.interp(float(said), points, unit)) for unit in np.eye(len(points))))


def _chosen(said: str, question: Question) -> int | None:
    """Return the place of the one option that an answer names, as a whole or in a part before or after a pause."""
    for form in (str.lower, _plain):
        if (options := [form(option) for option in question.options]).count(form(said)) == 1:
            return options.index(form(said))
    said = _LEGEND.sub(",", said)
    parts = [part for part in map(_plain, _PAUSE.split(said)) if part]
    numbers = [number for number in map(_NUMBERED.fullmatch, parts) if number]
    if any(number[2] not in (None, str(len(options)), options[-1]) for number in numbers):
        return None
    if any(number[1] != re.findall(r"\d+", said)[0] for number in numbers):  # A later number may be a legend's.
        return None
    parts += [number[1] for number in numbers]
    names = [{option, *map(_plain, _PAUSE.split(option))} for option in options]
    named = {place for part in parts for place in range(len(options)) if part in names[place]}
    if not named and question.ranked and len(parts) == 2 * len(numbers) and not re.search(r"\d", "".join(options)):
        named = {int(number[1]) - 1 for number in numbers}
    return named.pop() if len(named) == 1 and named <= set(range(len(options))) else None


def _plain(text: str) -> str:
    text = re.sub(r"(?<!\w)\.(?=\d)", "0.", text.lower().replace("_", " "))
    return " ".join(text.strip(_EDGES).split())
