"""Turns a text file into paragraphs."""

import re
from collections.abc import Sequence
from functools import reduce
from itertools import pairwise
from pathlib import Path

from agents.prose import joined
from storage.errors import InputError
from storage.inputs.encodings import read_text
from storage.inputs.sizes import read_bytes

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


def read_paragraphs(path: Path) -> list[str]:
    """Return a book's paragraphs, each on one line, without Project Gutenberg's header and licence.

    Raises:
        InputError: The file is not plain text, or is empty.
    """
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
