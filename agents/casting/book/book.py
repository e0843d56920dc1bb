"""A book, as far as it can be read without a model."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from agents.casting.book.names import Entity, Names, find_names
from agents.casting.book.quotes import Paragraph, find_speech
from agents.casting.book.speakers import Line, find_lines


@dataclass(frozen=True)
class Book:
    """Paragraphs, names and lines."""

    paragraphs: Sequence[Paragraph]
    names: Names
    lines: Sequence[Line]

    @classmethod
    def of(cls, texts: Sequence[str], until: float = 1) -> Self:
        """Read paragraphs, up to a share of their length."""
        paragraphs = [paragraph for paragraph in find_speech(texts) if paragraph.at <= until]
        names = find_names(paragraphs)
        return cls(paragraphs, names, find_lines(paragraphs, names))

    @property
    def speakers(self) -> Counter[Entity]:
        """How many lines each character has."""
        return Counter(line.speaker for line in self.lines if line.speaker)
