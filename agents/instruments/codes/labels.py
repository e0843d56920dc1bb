"""Labels as people type them."""

from collections.abc import Sequence
from contextlib import suppress

from agents.instruments.codes import is_yes_or_no
from agents.instruments.polarity import SCALES
from agents.settings.codes import NO, STANCES, YES
from storage.inputs.user_tables import parse_number

_YES_OR_NO = {**dict.fromkeys(("1", "true", "y"), YES), **dict.fromkeys(("0", "false", "n"), NO)}
_SIGNS = ("1", "0", "-1")
_STANCES = {"1": "for", "favor": "for", "favour": "for", "-1": "against", "0": "none", "neutral": "none"}


def plain_label(typed: str) -> str:
    """Return a label in lower case, and a number in one spelling, so that `+1`, `1,0` and `1` are alike."""
    with suppress(ValueError):
        if (number := parse_number(typed)) is not None:
            return f"{number + 0:g}"
    return " ".join(typed.casefold().split())


def label_among(typed: str, labels: Sequence[str]) -> str | None:
    """Return the label that a cell stands for, if any. 1 and 0 are yes and no; 1, 0 and -1 are a scale's steps."""
    return {**_other_spellings(labels), **{plain_label(label): label for label in labels}}.get(plain_label(typed))


def labels_in(cells: Sequence[str], scale: Sequence[str]) -> tuple[str, ...]:
    """Return the labels that a column has: yes and no, the steps of a scale, or else its own words."""
    typed = set(cells)
    for known in ((YES, NO), scale, STANCES):
        found = {label_among(cell, known) for cell in typed}
        if None not in found:
            return tuple(label for label in known if label in found)
    return tuple(sorted(set(map(plain_label, typed))))


def _other_spellings(labels: Sequence[str]) -> dict[str, str]:
    if is_yes_or_no(labels):
        return _YES_OR_NO
    spellings = [*(dict(zip(_SIGNS, scale, strict=True)) for scale in SCALES.values()), _STANCES]
    fitting = next((known for known in spellings if set(labels) <= set(known.values())), {})
    return {typed: label for typed, label in fitting.items() if label in labels}
