"""Codes: the researcher's own categories. A coder gives a text one of its labels, and a codebook names the coders."""

import asyncio
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from agents.instruments import Instrument, Measurement
from agents.models.asking import Failure
from agents.models.caller import Caller
from agents.settings.codes import NO, STANCES, YES

_TITLE_CHARACTERS, _ANSWERED_CHARACTERS = 300, 1000

Coded: TypeAlias = Mapping[str, Measurement | None]
"""A text's codes by name; None where the coder gave no label."""


def is_yes_or_no(labels: Sequence[str]) -> bool:
    """Tell a code that a text has or lacks from one with several options."""
    return set(labels) == {YES, NO}


def thread_of(title: str, answered: str) -> str:
    """Return what a coder sees of a comment's thread: the post's title, and the post or comment that it answers."""
    return f"{title[:_TITLE_CHARACTERS]}\n{answered.removeprefix(title).strip()[:_ANSWERED_CHARACTERS]}".strip()


class Coder(Instrument):
    """Gives texts the labels of one code. It travels to the shards, so it loads any model on first use."""

    title: str
    """What results call it."""
    labels: tuple[str, ...]
    meaning: str
    """What a person who labels a sample is to decide."""
    reads_thread = False
    asks_model = False
    loads_model = False

    def check(self) -> None:
        """Most need nothing."""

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
