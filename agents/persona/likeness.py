"""How much a text sounds like its author's own history, with no model call."""

import math
import re
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, repeat
from typing import TypeAlias

from agents.persona import Persona

Marks: TypeAlias = tuple[set[Hashable], ...]
"""What a text has of each kind: words, shapes and habits."""

WEIGHTS = (1.482, 1.242, 0.638, -0.1, -0.609, 0.166, 1.126)
"""Fitted by benchmarks/lexical_critic.py: one weight for each of `Likeness.signs`."""

_PRIOR_TEXTS = (80, 80, 6)  # By kind: an author's counts are smoothed with this many texts of the others.
_LEAST_HISTORY = 3
_MOST_BACKGROUND = 6000
_MOST_CHARACTERS = 1500
_MASKS = ((re.compile(r"[a-z][a-z ]*[a-z]|[a-z]"), "a"), (re.compile(r"[A-Z]+"), "A"), (re.compile(r"[0-9]+"), "9"))


@dataclass(frozen=True)
class _Profile:
    """For one kind of mark, the log of how much likelier an author is to use each than the others are."""

    bonus: dict[Hashable, float]
    base: float
    """That of a mark which the author never used. A used one has its bonus on top."""

    def ratio(self, marks: set[Hashable]) -> float:
        return math.fsum(map(self.bonus.get, marks, repeat(0))) + self.base * len(marks)


class Likeness:
    """Weighs a text's words, the shapes of its punctuation and capitals, and its habits: the author's or the others'?

    The scale is set on real people's comments: about a tenth of an author's own later ones fall below 0.6,
    and half reach 0.85.
    """

    def __init__(self, personas: Sequence[Persona]) -> None:
        writers = [persona for persona in personas if persona.history][:_MOST_BACKGROUND]
        each = _MOST_BACKGROUND // max(1, len(writers))
        self._lent = {persona.agent_id: min(each, len(persona.history)) for persona in writers}
        self._texts = sum(self._lent.values())
        self._everyone = _counts(_marks(example.text) for persona in writers for example in persona.history[-each:])
        self._totals = [counts.total() for counts in self._everyone]
        self._profiles: dict[str, list[_Profile]] = {}

    def score(self, persona: Persona, text: str) -> float | None:
        """Return a score from 0 to 1, or None when there is too little history or no one to compare with."""
        signs = self.signs(persona, text)
        if signs is None:
            return None
        odds = sum(weight * sign for weight, sign in zip(WEIGHTS, signs, strict=True))
        return round(0.5 + math.tanh(odds / 2) / 2, 9)

    def signs(self, persona: Persona, text: str) -> list[float] | None:
        """Return each kind's likelihood ratio, what a text of this size gets for having no known mark, and 1."""
        if len(persona.history) < _LEAST_HISTORY or len(self._lent) < 2 or not text.strip():
            return None
        if (author := persona.source_agent_id) not in self._profiles:
            self._profiles[author] = self._profile(persona)
        kinds = list(zip(self._profiles[author], _marks(text), strict=True))
        ratios = [profile.ratio(marks) / math.sqrt(len(marks)) for profile, marks in kinds]
        return [*ratios, *(profile.base * math.sqrt(len(marks)) for profile, marks in kinds), 1.0]

    def _profile(self, persona: Persona) -> list[_Profile]:
        marked = [_marks(example.text) for example in persona.history]
        lent = _counts(marked[len(marked) - self._lent.get(persona.source_agent_id, 0) :])
        profiles = []
        for kind, own in enumerate(_counts(marked)):
            everyone, mine = self._everyone[kind], lent[kind]
            prior = _PRIOR_TEXTS[kind] * self._totals[kind] / self._texts
            scale = (self._totals[kind] - mine.total()) / prior
            bonus = {m: math.log1p(n * scale / (everyone.get(m, 0) - mine.get(m, 0) + 0.5)) for m, n in own.items()}
            profiles.append(_Profile(bonus, -math.log1p(own.total() / prior)))
        return profiles


def _counts(texts: Iterable[Marks]) -> list[Counter[Hashable]]:
    marked = list(texts)
    return [Counter(chain.from_iterable(marks[kind] for marks in marked)) for kind in range(len(_PRIOR_TEXTS))]


def _marks(text: str) -> Marks:
    text = text.strip()[:_MOST_CHARACTERS] or " "
    words, shape = text.split(), text
    for pattern, mask in _MASKS:
        shape = pattern.sub(mask, shape)
    shapes = zip(f"^^{shape}", f"^{shape}$", f"{shape}$$", strict=True)
    return set(words), set(shapes), _habits(text, words, shape)


def _habits(text: str, words: Sequence[str], shape: str) -> set[Hashable]:
    """Name each choice that the text shows. One that it gave no occasion for is left out."""
    habits: set[Hashable] = {("start", shape[0]), ("end", shape[-1]), ("length", min(7, len(words).bit_length()))}
    for name, one, other in (
        ("apostrophe", "’" in text, "'" in text),
        ("pronoun", "i" in words, "I" in words),
        ("capital", ". a" in shape, ". A" in shape),
        ("gap", ".  " in shape, ". A" in shape),
        ("paragraph", "a\nA" in shape or ".\nA" in shape, "\n\n" in shape),
    ):
        if one or other:
            habits.add((name, one))
    if len(words) > 12:
        habits.add(("commas", min(3, text.count(",") * 25 // len(words))))
    return habits
