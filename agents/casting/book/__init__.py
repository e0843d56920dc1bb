"""A book, read without a model. The narrator's tags and the turns of a conversation tell who speaks each line."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal, Self, TypeAlias

from agents.casting.book.names import HAN_VERBS, VERBS, Entity, Names, Sex, find_names
from agents.casting.book.text import Paragraph, find_speech, is_heading
from agents.prose import joined, sentences

Basis: TypeAlias = Literal["named", "pronoun", "turn"]

_WHO = (
    r"(?:(?P<name>@\d+@)(?!['’]s)|(?P<pronoun>[Hh]e|[Ss]he|他|她)(?![a-z])"
    r"|(?P<other>I\b|(?:[Hh]is|[Hh]er|[Tt]he|an?) \w+))"
)
_TAGS = (
    re.compile(rf"^\W*(?:\w+ly )?{VERBS} (?:old |young |poor |little )?{_WHO}"),
    re.compile(rf"^\W*{_WHO},? (?:\w+ ){{0,2}}?{VERBS}\b"),
    re.compile(rf"^\W*{_WHO}[^。@]{{0,12}}{HAN_VERBS}"),
)
_SUBJECT = re.compile(
    rf"(?:^|[,;:，] ?|\b(?:and|but|when|till|even|then|afterwards|length|last|[A-Z][a-z]+) ){_WHO}"
    r"(?! (?:and|or)\b|, (?:who|and)\b|[.;:])"
)
_INTRODUCES = re.compile(r"[,:，：—-]$")
_WOMEN = re.compile(r"(?i)\b(?:she|wife|lady|ladyship|mother|aunt|sister|daughter|niece|woman|girl)$|她")
_MEN = re.compile(r"(?i)\b(?:he|husband|lordship|father|uncle|brother|son|nephew|man|boy|gentleman)$|他")
_CALLED = re.compile(
    r"(?:(?:[,，] ?|\b[Dd]ear(?:est)? )(?=@\d+@[,.!?;，。！？])|(?:^|[.!?。！？] ?)(?=@\d+@[,，]))(@\d+@)"
)
_AFTER_THE = re.compile(r"\b[Tt]he (?:old |young |poor |little )?(@\d+@)")
_KIN = {"wife": "Mrs.", "mother": "Mrs.", "husband": "Mr.", "father": "Mr."}


@dataclass
class SpokenLine:
    """What one speaker says without another between."""

    paragraph: int
    """The place of its first paragraph."""
    text: str
    at: float
    follows: "SpokenLine | None" = field(default=None, repr=False)
    """The line before it in the same conversation."""
    speaker: Entity | None = None
    basis: Basis | None = None
    """How the speaker is known."""
    sex: Sex | None = None
    described: bool = False
    """Whether the narrator gives its speaker as "the stranger" or the like, which hints at a third person."""
    addressed: frozenset[Entity] = frozenset()
    """Who is called by name in it, and so is not its speaker."""

    def may_be(self, speaker: Entity) -> bool:
        """Tell whether nothing in the line rules a speaker out."""
        return speaker not in self.addressed and (not self.sex or not speaker.sex or speaker.sex == self.sex)


@dataclass(frozen=True)
class Book:
    """Paragraphs, names and lines."""

    paragraphs: Sequence[Paragraph]
    names: Names
    lines: Sequence[SpokenLine]

    @classmethod
    def of(cls, texts: Sequence[str], until: float = 1) -> Self:
        """Read paragraphs, up to a share of their length. A line whose speaker is in doubt has none."""
        paragraphs = [paragraph for paragraph in find_speech(texts) if paragraph.at <= until]
        names = find_names(paragraphs)
        lines = _Listener(names).lines(paragraphs)
        speakers = {line.speaker for line in lines if line.speaker}
        starts = [place for place, line in enumerate(lines) if line.follows is None]
        for start, end in pairwise([*starts, len(lines)]):
            _take_turns(lines[start:end], speakers)
        return cls(paragraphs, names, lines)

    @property
    def speakers(self) -> Counter[Entity]:
        """How many lines each character has."""
        return Counter(line.speaker for line in self.lines if line.speaker)


def _take_turns(lines: Sequence[SpokenLine], speakers: set[Entity]) -> None:
    """Where the nearest clues on both sides fit two people who speak in turn, give them the lines between."""
    clues = [(place, line.speaker) for place, line in enumerate(lines) if line.speaker]
    for place, line in enumerate(lines):
        if place + 1 < len(lines) and not lines[place + 1].speaker:
            clues += [(place + 1, entity) for entity in line.addressed & speakers if len(line.addressed) == 1]
    clues.sort(key=lambda clue: clue[0])
    for place, line in enumerate(lines):
        if line.speaker or line.described:
            continue
        before, after = [c for c in clues if c[0] <= place], [c for c in clues if c[0] > place]
        for near in (before[-2:] + after[:2], before[-2:] + after[:1], before[-1:] + after[:2]):
            if speaker := _in_turn(lines, near).get(place % 2):
                line.speaker, line.basis = (speaker, "turn") if line.may_be(speaker) else (None, None)
                break


def _in_turn(lines: Sequence[SpokenLine], clues: Sequence[tuple[int, Entity]]) -> dict[int, Entity]:
    """Return the speakers of the even and the odd lines, or nothing if the clues do not fit two."""
    pairs = {(place % 2, speaker) for place, speaker in clues}
    sides = dict(pairs)
    if len(clues) < 2 or not len(pairs) == len(sides) == len(set(sides.values())):
        return {}
    between = range(clues[0][0], clues[-1][0] + 1)
    return sides if all(lines[place].may_be(sides[place % 2]) for place in between if place % 2 in sides) else {}


class _Listener:
    """Goes through a book, and notes the speakers that the narrator points to."""

    def __init__(self, names: Names) -> None:
        self._names = names
        self._numbers = {entity: number for number, entity in enumerate(names.entities)}
        self._last: SpokenLine | None = None

    def lines(self, paragraphs: Sequence[Paragraph]) -> list[SpokenLine]:
        lines: list[SpokenLine] = []
        for number, paragraph in enumerate(paragraphs):
            before = paragraphs[number - 1] if number else None
            if not paragraph.speeches:
                continue
            if before and before.runs_on and not paragraph.narration[0]:
                lines[-1].text = joined(lines[-1].text, paragraph.speech)
                lines[-1].at = paragraph.at
            else:
                lines.append(self._spoken(number, paragraph, before))
                self._last = lines[-1]
        return lines

    def _spoken(self, number: int, paragraph: Paragraph, before: Paragraph | None) -> SpokenLine:
        called = frozenset(map(self._entity, _CALLED.findall(self._marked(paragraph.speech))))
        narrated = before.text if before and not before.speeches else ""
        line = SpokenLine(number, paragraph.speech, paragraph.at, None if narrated else self._last, addressed=called)
        ending = before.narration[-1] if before and not is_heading(before.text) else ""
        lead = paragraph.narration[0] or (ending if _INTRODUCES.search(ending) else "")
        tags = (tag.match(self._narrated(part)) for part in paragraph.narration[1:] for tag in _TAGS)
        subjects = self._subjects(paragraph.narration[0] or narrated or lead)
        if who := next(filter(None, tags), None) or (subjects[-1] if lead and subjects else None):
            self._identify(line, who, [self._entity(subject["name"]) for subject in subjects if subject["name"]])
        return line

    def _identify(self, line: SpokenLine, who: re.Match[str], subjects: Sequence[Entity]) -> None:
        if who["name"]:
            line.speaker = self._entity(who["name"])
            line.basis = "named"
            return
        word = who["pronoun"] or who["other"]
        line.sex = "f" if _WOMEN.search(word) else "m" if _MEN.search(word) else None
        if who["pronoun"]:
            fitting = {subject for subject in subjects[-3:] if subject.sex and line.may_be(subject)}
            line.speaker = fitting.pop() if len(fitting) == 1 else None
        else:
            line.described = True
            last = self._last.speaker if self._last else None
            addressed = sorted(line.addressed, key=self._numbers.__getitem__)
            line.speaker = self._relative(word, [*subjects, last, *addressed])
        line.basis = "pronoun" if line.speaker else None

    def _relative(self, words: str, about: Sequence[Entity | None]) -> Entity | None:
        """Read "his wife" or "her father" as the Mrs. or Mr. of the family that was last spoken of."""
        title = _KIN.get(words.split()[-1])
        surname = next((entity.surname for entity in reversed(about) if entity and entity.surname), None)
        return self._names.find(f"{title} {surname}") if title and surname else None

    def _subjects(self, text: str) -> list[re.Match[str]]:
        """Return the names and pronouns that seem to be the subjects of a text's clauses."""
        found = (match for sentence in sentences(self._narrated(text)) for match in _SUBJECT.finditer(sentence))
        return [match for match in found if not match["other"]]

    def _narrated(self, text: str) -> str:
        """Mark the names, with the article of "the Queen" as a part of hers."""
        return _AFTER_THE.sub(lambda m: m[1] if self._entity(m[1]).titular else m[0], self._marked(text))

    def _marked(self, text: str) -> str:
        """Put `@number@` in place of each name, so that patterns need not know the names."""
        return self._names.pattern.sub(lambda m: f"@{self._numbers[self._names[m[0]]]}@", text.replace("@", ""))

    def _entity(self, mark: str) -> Entity:
        return self._names.entities[int(mark.strip("@"))]
