"""Prompt templates. Each is a Jinja file in this folder, and a scenario may replace any of them.

`threadsim stress` tries other wordings of what a forum's agents are asked. Each means what the shipped one does.
"""

from collections.abc import Mapping
from functools import cache, lru_cache
from hashlib import sha256
from pathlib import Path
from typing import Any

import jinja2

from agents.sandbox import Template
from storage.errors import InputError, suggest
from storage.inputs.encodings import read_text

FOLDER = Path(__file__).parent

WORDINGS = 2
REWORDED = ("persona", "thread", "post", "decide", "survey", "private", "belief")
"""The templates that speak to an agent. Those of instruments stay as they were checked."""
OTHER_WORDS = {
    "You are a person who comments on a forum.": (
        "You take part in an online discussion.",
        "Play a user of a message board.",
    ),
    "Give only your comment, in your own voice.": (
        "Answer with just your comment, as you would put it.",
        "Write as that person would, and add nothing else.",
    ),
    "Write your reply to": ("Now answer", "Type what you would say to"),
    "Start a thread": ("Open a new discussion", "Write a post"),
    "You are a member of a forum.": ("You take part in an online discussion.", "Play a user of a message board."),
    "You are reading a forum.": ("You are looking through an online discussion.", "Play a visitor to a message board."),
    "You may do one thing:": ("Choose a single action:", "Pick one of these:"),
    "A researcher asks for your own view, in private.": (
        "Only a researcher will see your answer. Say what you really think.",
        "A researcher sends you an anonymous questionnaire.",
    ),
    "The claim:": ("Consider this statement:", "Some people say:"),
    "Where do you stand?": ("How far do you agree?", "What is your opinion of it?"),
    "Do you {{ verb }} with it?": (
        "Would you say that you {{ verb }}?",
        "Is it right to say that you {{ verb }} with that?",
    ),
}


class Prompts:
    """The templates of one run. What they are filled with is never read as a template itself."""

    def __init__(self, sources: Mapping[str, str]) -> None:
        self.sources = dict(sources)
        self.used: set[str] = set()
        """The names of those that this process has filled in."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Prompts, (self.sources,)

    @classmethod
    def load(cls, replacements: Mapping[str, Path]) -> "Prompts":
        """Return the shipped templates, with the user's files in place of some."""
        shipped = _shipped()
        for name in replacements.keys() - shipped.keys():
            hint = suggest(name, shipped, most=len(shipped))
            raise InputError(f"prompts.{name}: there is no such prompt. {hint} Their files are in {FOLDER}.")
        own = {name: read_text(file).replace("\r\n", "\n") for name, file in replacements.items()}
        for name, source in own.items():
            _compiled(name, source)
        return cls(shipped | own)

    def hashes(self) -> dict[str, str]:
        """Return a hash of each template, for the run's identity."""
        return {name: sha256(source.encode()).hexdigest()[:16] for name, source in sorted(self.sources.items())}

    def render(self, name: str, /, **values: Any) -> str:
        """Fill a template in."""
        self.used.add(name)
        try:
            return _compiled(name, self.sources[name]).render(values).strip()
        except jinja2.UndefinedError as error:
            raise InputError(f"prompts.{name}: {error}. It can use: {', '.join(values)}.") from None
        except jinja2.TemplateError as error:
            raise InputError(f"prompts.{name} cannot be filled in: {str(error).rstrip('.')}.") from None


@lru_cache(maxsize=256)
def _compiled(name: str, source: str) -> Template:
    try:
        return Template(source, shipped=source in _shipped().values())
    except jinja2.TemplateSyntaxError as error:
        raise InputError(f"prompts.{name}, line {error.lineno}: {error.message}") from None


@cache
def _shipped() -> dict[str, str]:
    return {file.stem: file.read_text("utf-8") for file in FOLDER.glob("*.j2")}


def reworded(template: str, number: int) -> str:
    """Return a template in the other wording of some number, from 0."""
    for shipped, others in OTHER_WORDS.items():
        template = template.replace(shipped, others[number])
    return template
