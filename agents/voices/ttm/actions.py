"""Keeps bracketed actions, such as "(She laughs.)", away from a rewrite, and puts them back after it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from agents.prose import joined, sentences

_BRACKETS = r"\((?:[^()]|\([^()]*\))*\)|\[[^\[\]]*\](?:\([^()\s]*\))?|（[^（）]*）|【[^【】]*】"
_BRACKETED = re.compile(_BRACKETS)
_NO_END = re.compile(rf"{_BRACKETS}|(?:\.\.\.|…)(?= [a-z])")
_ACTION = re.compile(rf"(?:{_BRACKETS}|\*[^*\n]+\*(?=\s*$|\s+[^a-z\s]))[.。]?\s*")


@dataclass(frozen=True)
class Script:
    """A text as its spoken sentences, and the actions before, between and after them."""

    spoken: tuple[str, ...]
    actions: tuple[str, ...]
    """One more than there are sentences; most are empty."""

    @classmethod
    def of(cls, text: str) -> Self:
        """Take a text apart. Brackets inside a sentence stay in it."""
        spoken = []
        actions = [""]
        rest = text.strip()
        while rest:
            if action := _ACTION.match(rest):
                piece = action[0]
                actions[-1] += piece
            else:
                masked = _NO_END.sub(lambda match: "x" * len(match[0]), rest)
                piece = rest[: len(sentences(masked)[0])]
                spoken.append(piece)
                actions.append("")
            rest = rest[len(piece) :]
        return cls(tuple(spoken), tuple(actions))

    @property
    def speech(self) -> str:
        """The text without its actions."""
        return "".join(self.spoken).strip()

    def with_sentences(self, new: Sequence[str]) -> str:
        """Return the text with another in place of each sentence."""
        text = self.actions[0]
        for old, sentence, action in zip(self.spoken, new, self.actions[1:], strict=True):
            text += _with_brackets(old, sentence.strip()) + old[len(old.rstrip()) :] + action
        return text.strip()

    def with_speech(self, speech: str) -> str:
        """Return the text with all its speech replaced. Each action keeps its relative place."""
        new = Script.of(speech).spoken or (speech,)
        pieces = [(place + 0.5, sentence) for place, sentence in enumerate(new)]
        pieces += [(round(n * len(new) / max(1, len(self.spoken))), a) for n, a in enumerate(self.actions) if a]
        text = ""
        for _, piece in sorted(pieces, key=lambda pair: pair[0]):
            text = text + piece if text[-1:].isspace() else joined(text, piece)
        return _with_brackets(self.speech, text.strip())


def _with_brackets(old: str, new: str) -> str:
    """Add the brackets that a rewrite has dropped from inside a sentence."""
    for bracketed in _BRACKETED.findall(old):
        new = new if bracketed in new else joined(new, bracketed)
    return new
