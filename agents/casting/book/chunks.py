"""Cuts a book into chunks for a model to read, and into smaller passages for retrieval."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from agents.casting.book.quotes import Paragraph
from agents.casting.book.reader import is_heading
from agents.models.tokens import Tokenizer
from agents.persona.profile import Passage
from agents.prose import sentences

CHUNK_TOKENS, OVERLAP_TOKENS = 512, 64
_PASSAGE_TOKENS = 170  # By the estimate. The default embedding model reads no further.


@dataclass(frozen=True)
class Chunk:
    """Whole sentences, and where they stand."""

    text: str
    at: float
    paragraphs: range = range(0)


@dataclass(frozen=True)
class _Piece:
    text: str
    tokens: int
    paragraph: int


def chunks_of(
    paragraphs: Sequence[Paragraph], tokenizer: Tokenizer, size: int = CHUNK_TOKENS, overlap: int = OVERLAP_TOKENS
) -> list[Chunk]:
    """Return chunks of at most `size` tokens. Each starts with the last one's final sentences, up to `overlap`."""
    groups: list[list[_Piece]] = []
    for piece in _pieces(paragraphs, tokenizer, size - overlap):
        if not groups or sum(held.tokens for held in groups[-1]) + piece.tokens > size:
            groups.append(_tail(groups[-1], overlap) if groups else [])
        groups[-1].append(piece)
    spans = [range(group[0].paragraph, group[-1].paragraph + 1) for group in groups]
    return [
        Chunk("".join(piece.text for piece in group).strip(), paragraphs[span[-1]].at, span)
        for group, span in zip(groups, spans, strict=True)
    ]


def passages_of(paragraphs: Sequence[Paragraph]) -> list[Passage]:
    """Return the passages of a memory. They do not depend on the model."""
    chunks = chunks_of(paragraphs, Tokenizer(), _PASSAGE_TOKENS, 0)
    return [Passage(text=chunk.text.replace("\n", " "), at=chunk.at) for chunk in chunks]


def _pieces(paragraphs: Sequence[Paragraph], tokenizer: Tokenizer, most: int) -> Iterator[_Piece]:
    for number, paragraph in enumerate(paragraphs):
        for sentence in () if is_heading(paragraph.text) else sentences(paragraph.text + "\n"):
            for part in _halved(sentence, tokenizer, most):
                yield _Piece(part, tokenizer.count(part), number)


def _halved(text: str, tokenizer: Tokenizer, most: int) -> list[str]:
    if tokenizer.count(text) <= most:
        return [text]
    middle = text.rfind(" ", len(text) // 4, len(text) // 2) + 1 or len(text) // 2
    return _halved(text[:middle], tokenizer, most) + _halved(text[middle:], tokenizer, most)


def _tail(pieces: list[_Piece], tokens: int) -> list[_Piece]:
    start = next(n for n in range(len(pieces) + 1) if sum(piece.tokens for piece in pieces[n:]) <= tokens)
    return pieces[start:]
