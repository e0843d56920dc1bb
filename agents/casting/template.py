"""The template that makes a persona of a table's row. A cell is only ever text in it, and never a template itself."""

import logging
from collections import Counter

import jinja2
from jinja2.exceptions import SecurityError

from agents.prose import sentences
from agents.sandbox import Template
from storage.errors import InputError
from storage.inputs.user_tables import MISSING, UserRow

_GAP = "\0"
_NO_ANSWER = MISSING - {"none"}

log = logging.getLogger("threadsim")


def is_missing(cell: str) -> bool:
    """Tell an empty cell. "None" is an answer, as to a question about religion."""
    return cell.lower() in _NO_ANSWER


class _Empty(jinja2.Undefined):
    """An empty cell. It is false in a condition, and marks the sentence that prints it."""

    def __str__(self) -> str:
        return _GAP


class PersonaTemplate:
    """The scenario's `population.persona`."""

    def __init__(self, source: str) -> None:
        try:
            self._template = Template(source)
        except jinja2.TemplateSyntaxError as error:
            raise InputError(
                f"population.persona, line {error.lineno}: {error.message.rstrip('.') if error.message else ''}. "
                "Write a column as {{ party_id }}, with `_` in place of spaces and signs."
            ) from None
        self.columns = self._template.variables
        if not self.columns:
            raise InputError("population.persona: names no column. Write each in two braces, as in {{ age }}.")
        self._gaps: Counter[str] = Counter()

    def sentences(self, row: UserRow) -> tuple[str, ...]:
        """Return a row's sentences, without those that would print an empty cell."""
        empty = [column for column in self.columns if is_missing(row[column])]
        cells = {c: _Empty(f"{c} is empty") if c in empty else " ".join(row[c].split()) for c in self.columns}
        try:
            text = self._template.render(cells)
        except SecurityError as error:
            raise row.error(f"population.persona cannot be filled in: {str(error).rstrip('.')}.") from None
        except jinja2.TemplateError as error:
            raise row.error(
                f"population.persona cannot be filled in: {error}. A cell is text, so compare it as in "
                "{% if age and age | int > 40 %}, which also passes over an empty one."
            ) from None
        if _GAP in text:
            self._gaps.update(empty)
        return tuple(sentence.strip() for sentence in sentences(text) if sentence.strip() and _GAP not in sentence)

    def warn_of_gaps(self, source: str) -> None:
        """Say how many empty cells cost a persona a sentence."""
        if self._gaps:
            counts = ", ".join(f"{count:,} in {column}" for column, count in self._gaps.items())
            log.warning("%s: a persona leaves out each sentence that would hold an empty cell: %s.", source, counts)
