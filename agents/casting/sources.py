"""What a character is cast from: a book, or a corpus's user. All that needs no model is done here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from statistics import fmean
from typing import Protocol

from agents.casting.book.chunks import CHUNK_TOKENS, Chunk, chunks_of, passages_of
from agents.casting.book.quotes import Paragraph
from agents.casting.book.speakers import Book, SpokenLine
from agents.casting.cards import Baseline, Card
from agents.models.tokens import Tokenizer
from agents.persona import Persona
from agents.persona.profile import Lore, Style, Utterance
from agents.prose import sentences, words
from agents.retrieval.history import common_words, lore_of, style_of
from storage.errors import InputError

_CANDIDATES, _NEIGHBOURS = 5, 6
_QUOTED_CHARACTERS = 200


@dataclass(frozen=True)
class Doubt:
    """A line whose speaker the text does not settle."""

    line: int
    text: str
    candidates: tuple[str, ...]


@dataclass(frozen=True)
class CharacterText:
    """A chunk, and what there is to ask about it."""

    chunk: Chunk
    shows_character: bool = True
    doubts: tuple[Doubt, ...] = ()


class Source(Protocol):
    """A character's text."""

    @property
    def name(self) -> str | None:
        """The character's name; None for a real account."""

    def readings(self, tokenizer: Tokenizer) -> list[CharacterText]:
        """Return all chunks, in order."""

    def card(self, speakers: Mapping[int, str]) -> Card:
        """Return the profile without the model's descriptions, given the speakers that it named for doubts."""


class BookSource:
    """A character of a book.

    Raises:
        InputError: Nobody in the book has the name.
    """

    def __init__(self, book: Book, name: str) -> None:
        found = book.names.find(name)
        if found is None:
            raise InputError(_not_found(book, name))
        self._book = book
        self.character = found
        self.name = found.name

    def readings(self, tokenizer: Tokenizer) -> list[CharacterText]:
        book = self._book
        readings = []
        asked = set()
        for chunk in chunks_of(book.paragraphs, tokenizer):
            lines = {n: line for n, line in enumerate(book.lines) if line.paragraph in chunk.paragraphs}
            present = {e for _, e in book.names.mentions(chunk.text)} | {line.speaker for line in lines.values()}
            unknown = [n for n, line in lines.items() if not line.speaker and line.may_be(self.character)]
            doubts = [self._doubt(n) for n in unknown if n not in asked and self.character in present]
            asked |= {doubt.line for doubt in doubts}
            readings.append(CharacterText(chunk, self.character in present, tuple(doubts)))
        return readings

    def card(self, speakers: Mapping[int, str]) -> Card:
        book = self._book
        own = [
            line for n, line in enumerate(book.lines) if line.speaker == self.character or speakers.get(n) == self.name
        ]
        said = [_utterance(line) for line in own]
        texts = [utterance.text for utterance in said]
        entities = {entity.name: entity.aliases for entity in book.names.entities}
        return Card(
            name=self.name,
            habits=_habits(texts),
            style=Style(words=common_words(texts), utterances=tuple(said)),
            memory=Lore(entities=entities, passages=tuple(passages_of(book.paragraphs))),
        )

    def _doubt(self, number: int) -> Doubt:
        lines, line = self._book.lines, self._book.lines[number]
        near = sorted(range(max(0, number - _NEIGHBOURS), number + _NEIGHBOURS), key=lambda n: abs(n - number))
        others = (lines[n].speaker for n in near if n < len(lines))
        names = dict.fromkeys(s.name for s in (self.character, *others) if s and line.may_be(s))
        return Doubt(number, line.text[:_QUOTED_CHARACTERS], tuple(sorted(list(names)[:_CANDIDATES])))


@dataclass(frozen=True)
class UserSource:
    """A corpus's user, as a persona whose history is their train comments."""

    persona: Persona
    name: None = None

    def readings(self, tokenizer: Tokenizer) -> list[CharacterText]:
        passages = lore_of(self.persona.history).passages
        texts = [(tokenizer.clip(" ".join(p.text.split()), CHUNK_TOKENS), p.at) for p in passages]
        paragraphs = [Paragraph(text, at, (text,), (), runs_on=False) for text, at in texts]
        return [CharacterText(chunk) for chunk in chunks_of(paragraphs, tokenizer)]

    def card(self, speakers: Mapping[int, str]) -> Card:
        persona = self.persona
        return Card(
            **{part: getattr(persona, part) for part in ("innate", "learned", "circumstances", "habits")},
            baseline=Baseline(affect=round(persona.baseline.affect, 2)),
            reactivity=round(persona.reactivity, 2),
            style=style_of(persona.history),
            memory=lore_of(persona.history),
        )


def _utterance(line: SpokenLine) -> Utterance:
    heard = line.follows.text[-_QUOTED_CHARACTERS:] if line.follows else None
    return Utterance(text=line.text, at=line.at, answers=heard)


def _habits(texts: Sequence[str]) -> tuple[str, ...]:
    said = [sentence.strip() for text in texts for sentence in sentences(text)]
    if not said:
        return ()
    marks = {"?？": "You often ask questions.", "!！": "You often exclaim."}
    shown = [habit for ends, habit in marks.items() if fmean(sentence[-1] in ends for sentence in said) >= 0.15]
    return (f"Your sentences have about {fmean(len(words(sentence)) for sentence in said):.0f} words.", *shown)


def _not_found(book: Book, name: str) -> str:
    listed = ", ".join(f"{entity.name} ({count})" for entity, count in book.speakers.most_common(12))
    speakers = f"Its speakers, with their lines: {listed}." if listed else "No speech with a named speaker was found."
    if not name:
        return f"Name a character of the book with --character. {speakers}"
    known = {n.lower(): n for entity in book.speakers for n in (entity.name, *entity.aliases)}
    nearest = "".join(f" Did you mean '{known[n]}'?" for n in get_close_matches(name.lower(), known, n=1))
    return f"--character: the book has nobody called '{name}'.{nearest} {speakers}"
