"""Tells speech from narration."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

from agents.prose import joined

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
    read = 0
    paragraphs = []
    for text in texts:
        read += len(text)
        paragraphs.append(_split(text, round(read / total, 5), style))
    return paragraphs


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
