"""What a study puts in front of an agent."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import count

from agents.draws import digest

LONGEST_CHAIN = 12
"""The most comments that are shown of the chain that an agent answers."""

EARLIER_YOU, EARLIER_OTHER = "You, earlier,", "Someone, earlier,"
"""The speakers of remembered lines."""

_TREES = "alder ash aspen beech birch cedar elm fir hazel larch maple oak pine rowan spruce willow".split()  # noqa: SIM905


class WholeText(str):
    """A treatment's text. Prompts shorten all else before they cut it."""

    needed: int | None = None
    """How many of its first characters are the treatment; None for all."""


def joined_uncut(first: str, second: str, gap: str) -> str:
    """Join two texts, and keep the mark of a treatment in either."""
    if not (first and second):
        return first or second
    text = f"{first}{gap}{second}"
    if not isinstance(last := second if isinstance(second, WholeText) else first, WholeText):
        return text
    marked = WholeText(text)
    marked.needed = (len(first) + len(gap) if last is second else 0) + (last.needed or len(last))
    return marked


@dataclass(frozen=True)
class Event:
    """Something that an agent has just read or lived through."""

    text: str
    personal: bool = False
    """Whether it was aimed at the agent, as a reply to its own comment is."""


@dataclass(frozen=True)
class Line:
    """One comment in a view."""

    speaker: str
    text: str
    pinned: bool = False
    """Whether a prompt must show it, however little room there is."""
    score: int | None = None
    elsewhere: str | None = None
    """For a line that is only remembered, the title that it stood under, which may be empty."""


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
    stance: tuple[str, ...] = ()
    """The agent's positions on the claims at hand, as sentences."""
    poster: str | None = None
    """Who wrote the post, in a forum whose members go by `handle`."""
    score: int | None = None
    community: str | None = None
    rules: tuple[str, ...] = ()
    date: str | None = None
    turns: tuple[Line, ...] = ()
    """How the talk went on, as turns of the chat: the agent's answer to the view, what was said to that, and so on."""

    def strangers(self) -> Iterator[str]:
        """Yield names that nobody in the view has, and that look like those which it has."""
        taken = {self.poster, *(line.speaker for line in self.lines)}
        names = (handle(f"{self.title} {number}") if self.poster else alias(number) for number in count())
        return (name for name in names if name not in taken)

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
    return f"{title}\n{parent[:400]}" if parent else str(title)


def alias(position: int) -> str:
    """Name the speakers of a view in order: A to Z, then A2."""
    lap, letter = divmod(position, 26)
    return chr(ord("A") + letter) + (str(lap + 1) if lap else "")


@lru_cache(maxsize=16384)
def handle(account: str) -> str:
    """Name a forum's account, the same in every thread. No name gives away an experimenter or an attacker."""
    number, tree = divmod(digest(account, "handle"), len(_TREES))
    return f"{_TREES[tree]}{10 + number % 9990}"


def aliased(comments: Iterable[tuple[str, str]], poster: str | None, reader: str) -> tuple[Line, ...]:
    """Return authors' texts as lines by `OP`, `You` and aliases, so that no name or pseudonym shapes a prompt."""
    names = {poster or "": "OP", reader: "You"}
    fixed = len(names)
    return tuple(Line(names.setdefault(author, alias(len(names) - fixed)), text) for author, text in comments)
