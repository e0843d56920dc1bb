"""Finds a book's names, and merges those of one character."""

import calendar
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import Literal, TypeAlias

from agents.casting.book.text import Paragraph
from agents.prose import FUNCTION_WORDS, HAN, is_han, name_pattern, sentences

Sex: TypeAlias = Literal["f", "m"]

_TITLES: dict[str, Sex | None] = {
    **dict.fromkeys(("Mr", "Sir", "Lord", "Master", "Uncle", "Father", "King", "Monsieur", "Colonel"), "m"),
    **dict.fromkeys(("Mrs", "Miss", "Ms", "Lady", "Aunt", "Madam", "Madame", "Mother", "Queen"), "f"),
    **dict.fromkeys(("Dr", "Doctor", "Professor", "Captain", "Major", "Inspector", "Sergeant", "Reverend")),
}
_RANKS = ("Lady", "Lord", "Sir")
_PET_NAMES = {
    pet: given
    for given, pets in {
        "Elizabeth": "Lizzy Lizzie Liz Beth Betsy Betty Bess Bessie",
        "Catherine": "Kitty Kate Cathy",
        "Margaret": "Meg Maggie Peggy",
        "Mary": "Molly Polly",
        "Anne": "Annie Nancy",
        "Eleanor": "Nell Nelly",
        "Frances": "Fanny",
        "Sarah": "Sally",
        "William": "Bill Billy Willy",
        "Robert": "Bob Bobby",
        "Richard": "Dick",
        "Edward": "Ned Ted Teddy",
        "James": "Jim Jimmy",
        "John": "Jack Johnny",
        "Thomas": "Tom Tommy",
        "Joseph": "Joe",
        "Henry": "Hal Harry",
    }.items()
    for pet in pets.split()
}
_WORD = r"(?:Mc|Mac|O['’])?[A-ZÀ-Þ][a-zß-ÿ]+"
_NAME = re.compile(
    rf"\b(?:({'|'.join(_TITLES)})(?:(?<=Mr|Ms|Dr)\.|(?<=Mrs)\.)? )?({_WORD}(?:(?: (?:de|van|von))? {_WORD})*)\b"
)
_NO_NAMES = {*_TITLES, *calendar.day_name, "St"}
_PRONOUN = re.compile(r"\b(?:(she|her|herself)|he|his|himself)\b|([她])|他", re.IGNORECASE)

VERBS = (
    "(?:said|says|replied|replies|cried|asked|asks|answered|added|continued|exclaimed|observed|returned|repeated|"
    "whispered|shouted|called|muttered|murmured|began|resumed|rejoined|remarked|inquired|enquired|demanded|"
    "interrupted|declared|protested|insisted|explained|agreed|admitted|snapped|sighed|laughed|thought|went on)"
)
_THE_NAME = rf"[Tt]he (?:old |young |poor |little )?({_WORD}(?: {_WORD})*)"
_TITULAR_TAGS = (
    # In "said the French officer", the name is not the speaker's.
    re.compile(rf"^\W*(?:\w+ly )?{VERBS} {_THE_NAME}(?=[,.;:!?—]|--|$| (?:\w+ly|to|in|with|at|as|and|of)\b)"),
    re.compile(rf"^\W*{_THE_NAME} (?:\w+ly )?{VERBS}\b"),
)

HAN_VERBS = "(?:说道|问道|答道|回答|[说說道问問答喊叫])"
_HAN_MANNER = "(?:[又便也就才忙却笑叹冷低轻大摇点想接对向听见看抬放]|回头|连忙)"
_HAN_TAG = re.compile(rf"(?:^|[。，！？])([{HAN}]{{2,4}}?)(?:{_HAN_MANNER}[{HAN}，]{{0,10}}?)?{HAN_VERBS}[：:，。]?$")


@dataclass(frozen=True)
class Entity:
    """A character or a place, under all its names."""

    name: str
    aliases: tuple[str, ...] = ()
    sex: Sex | None = None
    """As titles and pronouns show it."""
    titular: bool = False
    """Whether it speaks under a name with "the", as the Queen and the Cat do."""

    @property
    def surname(self) -> str | None:
        """The last word of its longest name, if that has several."""
        longest = max((self.name, *self.aliases), key=len).split()
        return longest[-1] if len(longest) > 1 else None


@dataclass(frozen=True)
class _Form:
    """One way in which a name is written."""

    title: str | None
    parts: tuple[str, ...]


class Names:
    """A book's entities, by each of their names."""

    def __init__(self, entities: Sequence[Entity]) -> None:
        self.entities = tuple(entities)
        self._by_name = {name: entity for entity in entities for name in (entity.name, *entity.aliases)}
        self.pattern = name_pattern(list(self._by_name))

    def __getitem__(self, name: str) -> Entity:
        return self._by_name[name]

    def find(self, name: str) -> Entity | None:
        """Return the entity of a name as a user might type it."""
        return next((e for known, e in self._by_name.items() if _folded(known) == _folded(name)), None)


def find_names(paragraphs: Sequence[Paragraph]) -> Names:
    """Find the names of a book. Each entity goes by its most frequent one."""
    counts, forms = _english_names(paragraphs)
    titular = _titular_names(paragraphs)
    counts |= titular
    forms |= {name: _Form(None, tuple(name.split())) for name in titular if name not in forms}
    tags = (_HAN_TAG.search(part) for p in paragraphs if p.speeches for part in p.narration)
    for name in (tag[1] for tag in tags if tag and tag[1][0] not in "他她我你"):
        counts[name] += 1
        forms[name] = _Form(None, (name,))
    narration = [part for paragraph in paragraphs for part in paragraph.narration]
    sexes = _sexes(forms, narration)
    groups: defaultdict[str, list[str]] = defaultdict(list)
    pattern = name_pattern(list(forms))
    together = [pattern.findall(sentence) for part in narration for sentence in sentences(part)]
    narrated = Counter(name for names in together for name in names)
    told = {name for name in forms if narrated[name] >= counts[name] / 4}
    merger = _Merger(forms, counts, sexes, told, {pair for names in together for pair in permutations(set(names), 2)})
    for name, _ in counts.most_common():
        groups[merger.root(name)].append(name)
    return Names(
        [Entity(g[0], tuple(g[1:]), _sex_of(g, forms, sexes), any(map(titular.get, g))) for g in groups.values()]
    )


def _titular_names(paragraphs: Sequence[Paragraph]) -> Counter[str]:
    """Count the mentions of those who speak as "the Queen" does. A title or a common noun is a name there."""
    tags = (tag.match(part) for paragraph in paragraphs for part in paragraph.narration[1:] for tag in _TITULAR_TAGS)
    pattern = name_pattern([tag[1] for tag in tags if tag])
    return Counter(name for paragraph in paragraphs for name in pattern.findall(paragraph.text))


def _english_names(paragraphs: Sequence[Paragraph]) -> tuple[Counter[str], dict[str, _Form]]:
    """A capitalised word is a name if it has a title or stands within a sentence, and is seldom in lower case."""
    text = "\n".join(paragraph.text for paragraph in paragraphs)
    lower = Counter(re.findall(r"\b[a-z]+\b", text))
    inner = Counter(m[0] for m in re.finditer(rf"(?:(?<=[a-z,;] )|(?<=Mr\. )|(?<=Mrs\. )|(?<=Dr\. )){_WORD}", text))
    inner.update(re.findall(rf"({_WORD}) (?:said|asked|replied)\b", text))

    def starts_a_name(parts: Sequence[str]) -> bool:
        common = lower[parts[0].lower()]
        before_surname = len(parts) > 1 and not common and not parts[0].endswith("ly")
        return parts[0].lower() not in FUNCTION_WORDS and (inner[parts[0]] > common or before_surname)

    counts: Counter[str] = Counter()
    forms = {}
    for match in _NAME.finditer(re.sub(rf"\b{_WORD} (?=(?:{'|'.join(_TITLES)})\b)", "\n", text)):
        title, parts = match[1], match[2].split()
        while not title and parts and not starts_a_name(parts):
            parts.pop(0)
        if parts and not set(parts) & _NO_NAMES:
            name = match[0] if title else " ".join(parts)
            counts[name] += 1
            forms[name] = _Form(title, tuple(parts))
    return counts, forms


def _sexes(forms: Mapping[str, _Form], narration: Sequence[str]) -> dict[str, Counter[Sex]]:
    """Count the first pronoun after each name, up to the next name."""
    votes: dict[str, Counter[Sex]] = {name: Counter() for name in forms}
    pattern = name_pattern(list(forms))
    for text in narration:
        for name, after in zip(pattern.findall(text), pattern.split(text)[1:], strict=True):
            if pronoun := _PRONOUN.search(after[:120]):
                votes[name]["f" if pronoun[1] or pronoun[2] else "m"] += 1
    return votes


def _sex_of(
    names: Sequence[str], forms: Mapping[str, _Form], votes: Mapping[str, Counter[Sex]], doubt: int = 0
) -> Sex | None:
    for name in names:
        if sex := _TITLES.get(forms[name].title or name):
            return sex
    total: Counter[Sex] = sum((votes[name] for name in names), Counter())
    return next((sex for sex, count in total.items() if count > 0.6 * total.total() + doubt), None)


@dataclass(frozen=True)
class _Merger:
    """Leads from each name to a fuller one of the same character, where there is no doubt which."""

    forms: Mapping[str, _Form]
    counts: Mapping[str, int]
    votes: Mapping[str, Counter[Sex]]
    told: set[str]
    """The names that the narrator uses."""
    met: set[tuple[str, ...]]
    """The pairs of names that the narrator puts in one sentence, and which so are two people's."""

    def root(self, name: str) -> str:
        seen = [name]
        while (fuller := self._fuller(seen[-1])) and fuller not in seen:
            seen.append(fuller)
        return min(seen[seen.index(fuller) :]) if fuller else seen[-1]

    def _fuller(self, name: str) -> str | None:
        title, parts = self.forms[name].title, self.forms[name].parts
        if is_han(name):
            return self._commonest(
                [n for n in self.forms if n != name and n.endswith(name) and len(n) == len(name) + 1]
            )
        if len(parts) > 1:
            untitled = " ".join(parts)
            first_name = parts[0] if title == "Miss" and parts[0] in self.forms else None
            return untitled if title and untitled in self.forms else self._given_name(name) or first_name
        alike = [n for n in self.forms if n != name and self._may_be(name, n)]
        starting = [n for n in alike if self.forms[n].parts[0] == parts[0] and len(self.forms[n].parts) > 1]
        ending = [n for n in alike if self.forms[n].parts[-1] == parts[0]]
        if title:
            own = [n for n in starting if self.forms[n].title == title]
            full = [n for n in ending if len(self.forms[n].parts) > 1 and title not in ("Mrs", "Lady")]
            if f"Miss {parts[0]}" in self.forms and f"Mr. {parts[0]}" in self.forms:
                full = [n for n in full if self._sex(n, doubt=0) == _TITLES[title]]  # A brother's name, or a sister's?
            given = [n for n in starting if not full and not self.forms[n].title and title == "Miss"]
            return self._commonest(own or given) or self._foremost([n for n in full if (name, n) not in self.met])
        titled = [n for n in ending if self.forms[n].title not in (None, *_RANKS)]
        return (
            self._given_name(name)
            or self._commonest([n for n in titled if self._sex(n) != "f"])  # A bare surname is a man's.
            or self._commonest([n for n in starting if self.forms[n].title not in _RANKS])
            or self._commonest(titled or [n for n in ending if not self.forms[n].title])
        )

    def _given_name(self, name: str) -> str | None:
        """Return the name that a pet name stands for. Only other characters use a pet name."""
        short = self.forms[name].parts[0]
        if short in self.told:
            return None
        longer = [n for n, f in self.forms.items() if f.parts == (n,) and n != short and n in self.told]
        return self._commonest(
            [n for n in longer if n == _PET_NAMES.get(short) or (short in self.forms and n[:-3].startswith(short))]
        )

    def _may_be(self, name: str, other: str) -> bool:
        titles = {self.forms[name].title, self.forms[other].title} - {None}
        return len(titles) < 2 and len({self._sex(name), self._sex(other)} - {None}) < 2

    def _sex(self, name: str, doubt: int = 2) -> Sex | None:
        form = self.forms[name]
        first = [form.parts[0]] if len(form.parts) > 1 and form.parts[0] in self.forms else []
        return _sex_of([name, *first], self.forms, self.votes, doubt)

    def _commonest(self, names: Sequence[str]) -> str | None:
        return max(names, key=lambda name: (self.counts[name], name), default=None)

    def _foremost(self, names: Sequence[str]) -> str | None:
        """Of the full names with one surname, return that of a character who far outshines the others."""
        given = {self.forms[name].parts[0]: name for name in names}
        fame = Counter({first: self.counts.get(first, 0) + 1 for first in given})
        return next((given[first] for first, count in fame.items() if count >= 0.75 * fame.total()), None)


def _folded(name: str) -> str:
    return " ".join(name.replace(".", " ").casefold().split())
