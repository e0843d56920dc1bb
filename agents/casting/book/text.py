"""A book's text: its paragraphs, their speech and narration, and its chunks for a model and for retrieval."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate, pairwise
from pathlib import Path

from agents.models.tokens import Tokenizer
from agents.persona import Passage
from agents.prose import joined, sentences
from storage.errors import InputError
from storage.inputs.encodings import read_bytes, read_text

_HEADER = re.compile(r"^\W*START OF (?:THE|THIS) PROJECT GUTENBERG[^*]*?(?:\*\*\*|$)", re.MULTILINE | re.IGNORECASE)
_FOOTER = re.compile(r"^\W*END OF (?:THE |THIS )?PROJECT GUTENBERG", re.MULTILINE | re.IGNORECASE)
_CREDIT = re.compile(r"\A\s*(?:Produced|E-?text prepared) by .*?\n\s*\n", re.DOTALL)
_ILLUSTRATION = re.compile(r"\[Illustration(?:[^\[\]]|\[[^\[\]]*\])*\]")
_ENDED = re.compile(r"[.!?:…。！？：—\"'”’」』»_*)]$")
_OPENS = re.compile(r"\s|[\"“‘`「«]")
_HEADING = re.compile(
    r"(?i)(?:(?:chapter|book|part|volume)\s+\w+\b.{0,60}|[IVXLC\d]+\.?|第.{1,6}[章回节].{0,40}|[\W_]+)"
)
_WIDEST_WRAP = 130
_NOT_TEXT = (b"PK\x03", b"%PDF", b"{\\rtf", b"\x1f\x8b", b"\xd0\xcf")

# A mark that is also an apostrophe opens only before a word, and closes only after punctuation.
_STYLES = tuple(
    re.compile(f"{opening}(.+?)(?:({closing})|$)")
    for opening, closing in (
        ('(?<!„)["“](?!\\s)', '["”]'),
        ("``", "''"),
        ("「", "」"),
        ("『", "』"),
        ("«", "»"),
        ("„", "[“”]"),
        (r"(?<![A-Za-z.,!?])['‘`](?=\w)", r"(?<=[^\w\s])['’](?![A-Za-z])"),
    )
)
_SPOKEN_END = re.compile(r"[.,;:!?…—\-。，！？；]['’』]?$")
_MID_SENTENCE = re.compile(r"\w\s*$")

CHUNK_TOKENS, _OVERLAP_TOKENS = 512, 64
_PASSAGE_TOKENS = 170  # By the estimate. The default embedding model reads no further.


def read_paragraphs(path: Path) -> list[str]:
    """Return a book's paragraphs, each on one line, without Project Gutenberg's header and licence."""
    if read_bytes(path).startswith(_NOT_TEXT):
        raise InputError(f"{path} is not plain text. Save the book as a .txt file in UTF-8.")
    paragraphs = split_paragraphs(read_text(path).replace("\0", "").rstrip("\x1a"))
    if not paragraphs:
        raise InputError(f"{path} holds no text.")
    return paragraphs


def split_paragraphs(text: str) -> list[str]:
    """Do the work of `read_paragraphs` on a text."""
    text = _FOOTER.split(_HEADER.split("\n".join(text.splitlines()), maxsplit=1)[-1], maxsplit=1)[0]
    lines = [line.rstrip() for line in _ILLUSTRATION.sub("", _CREDIT.sub("", text)).split("\n")]
    groups = _unwrapped(lines) if _is_wrapped(lines) else [[line] for line in lines if line]
    paragraphs = (reduce(joined, (" ".join(line.split()) for line in group)) for group in groups)
    return [re.sub(r"(?<!\w)_|_(?!\w)", "", paragraph) for paragraph in paragraphs]


def is_heading(paragraph: str) -> bool:
    """Tell whether a paragraph starts a chapter or a scene."""
    return bool(_HEADING.fullmatch(paragraph)) and not _OPENS.match(paragraph)


def _is_wrapped(lines: Sequence[str]) -> bool:
    """Hard-wrapped lines are short, and many of them stop in the middle of a sentence."""
    filled = [line for line in lines if line and not is_heading(line.strip())]
    if not filled or (width := _width(filled)) > _WIDEST_WRAP:
        return False
    return sum(len(line) > 0.7 * width and not _ENDED.search(line) for line in filled) >= 0.15 * len(filled)


def _width(lines: Sequence[str]) -> int:
    return sorted(map(len, lines))[len(lines) * 9 // 10]


def _unwrapped(lines: Sequence[str]) -> list[list[str]]:
    filled = [line for line in lines if line]
    width = _width(filled)
    gaps = sum(bool(line) and not before for before, line in pairwise(lines))
    gaps_divide = len(filled) / 20 < gaps < len(filled) * 0.9
    groups: list[list[str]] = []
    for before, line in pairwise(["", *lines]):
        if not line:
            continue
        if not groups or (not before if gaps_divide else _starts_paragraph(groups[-1][-1], line, width)):
            groups.append([])
        groups[-1].append(line)
    return groups


def _starts_paragraph(before: str, line: str, width: int) -> bool:
    """Without blank lines to go by: the last line had room for the next word, or ended before an indent or a quote."""
    has_room = len(before) + len(line.split()[0]) + 1 < 0.9 * width
    return is_heading(before.strip()) or bool(_ENDED.search(before) and (has_room or _OPENS.match(line)))


@dataclass(frozen=True)
class Paragraph:
    """A paragraph, as narration and speech in turn."""

    text: str
    at: float
    """Where it ends in the book, from 0 to 1."""
    narration: tuple[str, ...]
    """What stands before, between and after the speeches: one more than there are of those."""
    speeches: tuple[str, ...]
    runs_on: bool
    """Whether its last speech is left open, and so goes on in the next paragraph."""

    @property
    def speech(self) -> str:
        """All that is said in it. A comma before "she said." stands for the full stop."""
        stopped = (not after or after.endswith((".", "。")) for after in self.narration[1:])
        said = (_with_stop(speech) if stop else speech for speech, stop in zip(self.speeches, stopped, strict=True))
        return reduce(joined, said, "")


def find_speech(texts: Sequence[str]) -> list[Paragraph]:
    """Split paragraphs by the kind of quotation mark that encloses the most. Others are quotes within quotes."""
    style = max(_STYLES, key=lambda style: sum(len(m[1]) for text in texts for m in style.finditer(text) if m[2]))
    total = sum(map(len, texts))
    ends = accumulate(map(len, texts))
    return [_split(text, round(end / total, 5), style) for text, end in zip(texts, ends, strict=True)]


def _with_stop(speech: str) -> str:
    return speech[:-1] + {",": ".", "，": "。"}.get(speech[-1], speech[-1])


def _split(text: str, at: float, style: re.Pattern[str]) -> Paragraph:
    narration = []
    speeches = []
    start = 0
    runs_on = False
    for match in style.finditer(text):
        before, speech = text[start : match.start()], match[1].strip()
        is_a_quoted_phrase = _MID_SENTENCE.search(before) and (speech[:1].islower() or not _SPOKEN_END.search(speech))
        if speech and not is_a_quoted_phrase:
            narration.append(before.strip())
            speeches.append(speech)
            start, runs_on = match.end(), not match[2]
    return Paragraph(text, at, (*narration, text[start:].strip()), tuple(speeches), runs_on)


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
    paragraphs: Sequence[Paragraph], tokenizer: Tokenizer, size: int = CHUNK_TOKENS, overlap: int = _OVERLAP_TOKENS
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
