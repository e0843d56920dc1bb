"""What a column's cells mean: a number, yes or no, or no answer. That is decided once, from all of them."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

NO_ANSWER = frozenset({"", "-", ".", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "#null!", "\\n"})
"""How people and programs write an empty cell, in lower case."""

PLAIN_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,2})?", re.IGNORECASE)
_FRACTION = re.compile(r"[+-]?(?:0([.,])\d+|\d+([.,])(?:\d{1,2}|\d{4,}))")
_WHOLE = re.compile(r"-?\d+(\.0)?")
_YES_OF = {"false": "true", "no": "yes", "f": "t", "n": "y", "falsch": "wahr", "faux": "vrai", "nein": "ja"}
_NUMBERING = re.compile(r"^\(?-?\d+[.:)] ")
_CODE = re.compile(r"-[1-9]|[7-9]|-?(66+|77+|88+|9+[6-9])")
_EVASION = re.compile(
    r"(i )?(do ?n[o']?t know|prefer not to|rather not say|can'?t choose)|(dk|refus(ed|al)|declined|skipped|missing)\b"
    r"|no (answer|response|data)|not (applicable|asked|answered|available)|inap(plicable)?\b"
    r"|data_expired|consent_revoked|\.[a-z]$|#.+[!?]$|\?+$"
)
_LONGEST_EVASION = 80


class Value(NamedTuple):
    """One cell."""

    text: str = ""
    """As a person reads it: the label of its code, if the file has one."""
    code: str = ""
    """As it is stored."""
    decimal_mark: str | None = None
    true: bool = False
    """What it is in a condition."""

    def is_among(self, spellings: Iterable[str]) -> bool:
        """Tell whether its text or its code is one of some that a user typed."""
        return not {_plain(self.text), _plain(self.code)}.isdisjoint(map(_plain, spellings))


def values_of(cells: set[str], labels: Mapping[str, str], usual_mark: str | None) -> dict[str, Value]:
    """Return the value of each cell of a column. pandas stores whole numbers with a gap as 31.0, 58.0 and so on."""
    given = {cell for cell in cells if cell.lower() not in NO_ANSWER}
    whole = all(map(_WHOLE.fullmatch, given))
    codes = {cell: cell.removesuffix(".0") if whole else cell for cell in cells}
    words = {cell: _NUMBERING.sub("", _plain(labels.get(code, code))) for cell, code in codes.items()}
    said = {words[cell] for cell in given}
    false = {"", "0", *(no for no, yes in _YES_OF.items() if yes in said or len(said) == 1)}
    if given == {"0", "1"}:
        false.add(words["0"])
    mark = decimal_mark(given) or usual_mark
    return {cell: Value(labels.get(code, code), code, mark, words[cell] not in false) for cell, code in codes.items()}


def _plain(text: str) -> str:
    return re.sub(r"(?<=\d)[.,]00?$", "", text.lower().replace("’", "'").replace("−", "-"))


def like_no_answer(values: Collection[Value]) -> list[Value]:
    """Return those of a column's values that surveys write for "no answer": their phrases, and their codes."""
    numbers = {value: float(_plain(value.code)) for value in values if PLAIN_NUMBER.fullmatch(_plain(value.code))}
    apart = _codes_apart(set(numbers.values()))
    # A label makes an answer of a code such as 9 or 97, which often stands for "Other".
    found = {value for value, n in numbers.items() if n in apart and (value.text == value.code or not 0 < n < 98)}
    found |= {value for value in set(values) if _EVASION.match(_NUMBERING.sub("", _plain(value.text)))}
    words = [value for value in values if not re.search(r"\d", value.code)]
    if len(words) < len(values) / 2:
        found.update(words)
    return [value for value in dict.fromkeys(values) if value in found and len(value.text) <= _LONGEST_EVASION]


def _codes_apart(numbers: set[float]) -> set[float]:
    """A number such as 9, 98 or -1 is a code if it stands apart from the others, and an answer if it continues them."""
    answers = {number for number in numbers if not _CODE.fullmatch(f"{number:.15g}")}
    for code in sorted(number for number in numbers - answers if number > 0):
        top = max(answers, default=code)
        past_a_full_scale = 1 < top == len(answers - {0}) < code - 1
        if not (past_a_full_scale or code > max(3 * top, 9) or code > max(top + 3, 95)):
            answers.add(code)
    bipolar = 0 in answers and all(-answer in numbers for answer in answers)
    floor = -max(answers) if bipolar else 3 * min(answers | {0})
    return {code for code in numbers - answers if not floor <= code <= 0}


def decimal_mark(cells: Iterable[str]) -> str | None:
    """Return `,` or `.`, if some numbers show which they use."""
    marks = {match[1] or match[2] for cell in cells if (match := _FRACTION.fullmatch(cell))}
    return marks.pop() if len(marks) == 1 else None
