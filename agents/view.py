"""What a study puts in front of an agent."""

from collections.abc import Iterable
from dataclasses import dataclass

LONGEST_CHAIN = 12
"""The most comments that are shown of the chain that an agent answers."""


@dataclass(frozen=True)
class Event:
    """Something that an agent has just read or lived through."""

    text: str
    personal: bool = False
    """Whether it was aimed at the agent, as a reply to its own comment is."""


@dataclass(frozen=True)
class Line:
    """One comment in a view. The speaker is an alias that holds only within the view."""

    speaker: str
    text: str
    pinned: bool = False
    """Whether a prompt must show it, however little room there is."""


@dataclass(frozen=True)
class View:
    """What an agent is asked to answer: a post or a situation, and what has been said about it."""

    title: str
    text: str = ""
    lines: tuple[Line, ...] = ()
    parent: Line | None = None
    """The line to answer; None to answer the post."""
    words: int | None = None
    """About how long the answer should be."""
    notes: tuple[str, ...] = ()
    """Further instructions, which stand after the lines."""
    template: str = "thread"
    """The prompt that lays the view out."""
    own: str | None = None
    """In a talk between two, the speaker of the agent's own lines. The lines are then turns of the chat."""
    scene: str | None = None
    """The kind of situation, for the case store. None lets its words decide."""
    traits: tuple[str, ...] = ()
    """The persona's attributes that the situation puts to the test. Without any, a critic judges those that show."""

    @property
    def subject(self) -> str:
        """The view in short, for finding like situations."""
        return subject(self.title, self.parent.text if self.parent else None)

    @property
    def answered(self) -> str:
        """The text that the agent answers: the parent's, or else the post's."""
        return self.parent.text if self.parent else f"{self.title}\n{self.text}".strip()


def subject(title: str, parent: str | None) -> str:
    """Join a title and the comment that is being answered."""
    return f"{title}\n{parent[:400]}" if parent else title


def alias(position: int) -> str:
    """Name the speakers of a view in order: A to Z, then A2."""
    lap, letter = divmod(position, 26)
    return chr(ord("A") + letter) + (str(lap + 1) if lap else "")


def aliased(comments: Iterable[tuple[str, str]], poster: str | None, reader: str) -> tuple[Line, ...]:
    """Return authors' texts as lines by `OP`, `You` and aliases, so that no name or pseudonym shapes a prompt."""
    names = {poster or "": "OP", reader: "You"}
    fixed = len(names)
    return tuple(Line(names.setdefault(author, alias(len(names) - fixed)), text) for author, text in comments)
