"""Casts the people of any table, such as a survey's respondents, by a template over its columns.

A cell is only ever text in the template, and never a template itself.
"""

import json
import logging
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Self, TypeAlias
from unicodedata import normalize

import jinja2
import numpy as np
from jinja2.exceptions import SecurityError

from agents.draws import digest, draws
from agents.persona import Persona
from agents.persona.cast import Cast, agent_id
from agents.prose import sentences
from agents.sandbox import Template
from agents.settings.population import PopulationSettings
from storage.errors import InputError, suggest
from storage.inputs.user_tables import UserRow, UserTable, Value, like_no_answer, read_table

_GAP = "\0"
_GLUE = "\1"
_GUARD = re.compile(r"\b(\w+)(?= and \(?\1 ?\|)")
"""As in `age and age | int > 40`, which asks whether there is an answer, and not whether it is true."""
_COMPARING = " A cell is text. Compare it as in {% if age and age | int > 40 %}, which passes over an empty one."

Scales: TypeAlias = Mapping[str, tuple[float, float]]
"""The columns from which claims start, each with the two ends of its scale."""

_MOST_LEVELS = 12

log = logging.getLogger("threadsim")


def cast_table(settings: PopulationSettings, scales: Scales, *, weighs: bool = False) -> Cast:
    """Cast the table's rows in order. `size` makes them a seeded sample, as do weights that no result `weighs`."""
    _, personas = table_personas(settings, scales)
    size = settings.size or len(personas)
    weights = [persona.weight or 0 for persona in personas]
    if settings.weight and weighs and not settings.size:
        counts = np.sign(weights).astype(int)
        size = int(counts.sum())
    elif settings.weight:
        counts = _weighted_counts(weights, size, settings.seed)
        personas = [replace(persona, weight=None) for persona in personas]
        log.info("By their weights, %s of %s people stand for the agents.", f"{sum(counts > 0):,}", f"{len(counts):,}")
    else:
        lots = np.array([digest(settings.seed, row) for row in range(len(personas))])
        counts = (lots.argsort().argsort() < size).astype(int)
    firsts = {row: agent_id(number) for number, row in enumerate(np.flatnonzero(counts).tolist())}
    cast = [replace(personas[row], agent_id=name) for row, name in firsts.items()]
    for row, name in firsts.items():
        cast += [replace(personas[row], agent_id=agent_id(len(cast) + n), reuses=name) for n in range(counts[row] - 1)]
    return Cast(cast, size, settings.seed)


def table_personas(settings: PopulationSettings, scales: Scales, *more: str) -> tuple[UserTable, list[Persona]]:
    """Return the rows that `where` keeps, and a persona for each.

    A persona holds only what the template, the labels and the claims name, so the other columns reach no prompt.
    The caller reads `more` columns itself.
    """
    assert settings.table and settings.persona
    template = PersonaTemplate(settings.persona)
    shown = [*template.columns, *(settings.labels or ())]
    named = [*shown, *filter(None, (settings.id, settings.weight, settings.activity))]
    named += [*settings.where, *settings.answers, *settings.missing.keys() - {"all"}, *scales]
    table = read_table(settings.table, [*named, *more])
    for name in named:
        table.column(name)
    table = _kept(table, settings.where).emptied(settings.missing_in(table.columns), [*shown, *scales, *more])
    for column in template.columns:
        if not any(row[column] for row in table.rows):
            raise InputError(f"{table.source}: the column '{column}' is empty. Take it out of population.persona.")
    answers = {table.column(column): options for column, options in settings.answers.items()}
    _refuse_undeclared(table, settings, shown, answers)
    labels = {column: _levels(table, column) for column in sorted(_labels(table, settings, template))}
    starts = {}
    for column, scale in scales.items():
        worded = {option: place for place, option in enumerate(answers.get(table.column(column), ()), 1)}
        starts[column] = on_scale(table, column, scale, worded, ("the claim's start.scale", "population.answers"))
    personas = [
        Persona(
            agent_id(number),
            "table",
            source_id=name,
            talk=_talk(row, settings.activity) if settings.activity else None,
            circumstances=template.sentences(row),
            traits=tuple(f"{name}={levels[row[name]]}" for name, levels in labels.items() if row[name] in levels),
            cells={column: None if own[number] is None else f"{own[number]:.15g}" for column, own in starts.items()},
        )
        for number, (row, name) in enumerate(zip(table.rows, _names(table, settings.id), strict=True))
    ]
    if settings.weight:
        weights = _weights(table, settings.weight)
        personas = [replace(persona, weight=weight) for persona, weight in zip(personas, weights, strict=True)]
    fullest = max(personas, key=lambda persona: len(persona.circumstances))
    log.info('One of its people is told: "%s"', " ".join(fullest.circumstances))
    return table, personas


class PersonaTemplate:
    """The scenario's `population.persona`."""

    def __init__(self, source: str) -> None:
        try:
            self._template = Template(_GUARD.sub(r"\1 is defined", source))
        except jinja2.TemplateSyntaxError as error:
            raise InputError(
                f"population.persona, line {error.lineno}: {error.message.rstrip('.') if error.message else ''}. "
                "Write a column as {{ party_id }}, with `_` in place of spaces and signs."
            ) from None
        self.columns = self._template.variables
        if not self.columns:
            raise InputError("population.persona: names no column. Write each in two braces, as in {{ age }}.")

    def sentences(self, row: UserRow) -> tuple[str, ...]:
        """Return a row's sentences, without those that would print an empty cell."""
        cells = {c: _Cell(row.value(c)) if row[c] else _Empty(f"{c} is empty") for c in self.columns}
        try:
            text = self._template.render(cells)
        except jinja2.TemplateError as error:
            hint = "" if isinstance(error, SecurityError) else _COMPARING
            raise row.error(f"population.persona cannot be filled in: {str(error).rstrip('.')}.{hint}") from None
        if _GAP in text:
            # A full stop inside a cell, as in "1. Green", ends no sentence of the template.
            printed = "|".join(re.escape(cell) for cell in cells.values() if isinstance(cell, str) and " " in cell)
            text = re.sub(printed, lambda cell: cell[0].replace(" ", _GLUE), text, flags=re.IGNORECASE)
            text = "".join(sentence for sentence in sentences(text) if _GAP not in sentence).replace(_GLUE, " ")
        return tuple(sentence.strip() for sentence in sentences(text) if sentence.strip())


class _Cell(str):
    """A cell in a template. It prints as its text, counts as its code, and equals either."""

    def __new__(cls, value: Value) -> Self:
        return super().__new__(cls, " ".join(value.text.split()))

    def __init__(self, value: Value) -> None:
        self._value = value

    def __bool__(self) -> bool:
        return self._value.true

    def __float__(self) -> float:
        try:
            return self._value._replace(code=self._value.code.removesuffix("%")).number()
        except ValueError as error:
            raise ValueError(f"a cell {error}") from None

    def __eq__(self, other: object) -> bool:
        return bool(self) == other if isinstance(other, bool) else self._value.is_among([str(other)])

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__


class _Empty(jinja2.Undefined):
    """An empty cell. It is false in a condition, and marks the sentence that prints it."""

    def __str__(self) -> str:
        return _GAP


def _refuse_undeclared(
    table: UserTable, settings: PopulationSettings, columns: Sequence[str], answers: Mapping[str, Sequence[str]]
) -> None:
    trusted = {table.find(column) for column, declared in settings.missing.items() if not declared}
    found = {}
    for column in map(table.column, columns):
        values = like_no_answer([row.value(column) for row in table.rows if row[column]])
        if column not in trusted and (own := [v.text for v in values if not v.is_among(answers.get(column, ()))]):
            found[column] = own[:_MOST_LEVELS]
    if found:
        raise InputError(
            f"{table.source} has values that seem to mean no answer. If they do, add to `population`: "
            f"`missing: {json.dumps(found, ensure_ascii=False)}`. Give a column `[]` there if its values are answers."
        )


def _kept(table: UserTable, where: Mapping[str, Sequence[str]]) -> UserTable:
    rows = table.rows
    for column, values in where.items():
        kept = tuple(row for row in rows if row.value(column).is_among(values))
        if not kept:
            hint = suggest(values[0] if values else "", {row[column] for row in rows})
            raise InputError(f"population.where.{column}: keeps no row of {table.source}. {hint}")
        rows = kept
    return replace(table, rows=rows)


def _labels(table: UserTable, settings: PopulationSettings, template: PersonaTemplate) -> list[str]:
    """A column in which everybody differs, such as an address, is no label even in a table of a few rows."""
    if settings.labels is not None:
        return [table.column(name) for name in settings.labels]
    played = {table.column(name) for name in template.columns}
    barred = (table.find(settings.id or ""), table.find(settings.weight or ""))
    labels = []
    for column in table.columns:
        levels = _levels(table, column)
        count, answers = len(set(levels.values())), sum(row[column] in levels for row in table.rows)
        if column not in barred and 2 <= count <= _MOST_LEVELS and (column in played or 2 * count <= answers):
            labels.append(column)
    return labels


def _levels(table: UserTable, column: str) -> dict[str, str]:
    """Return the level of each cell. Those that differ only in case, spaces or a full stop take the commonest form."""
    cells = Counter(row[column] for row in table.rows if row[column])
    spellings: dict[str, str] = {}
    return {
        cell: spellings.setdefault(" ".join(normalize("NFKC", cell).casefold().split()).removesuffix("."), cell)
        for cell, _ in cells.most_common()
    }


def _names(table: UserTable, column: str | None) -> Sequence[str | None]:
    if column is None:
        return [None] * len(table.rows)
    lines: dict[str, int] = {}
    for row in table.rows:
        if not row[column]:
            raise row.error(f"{column} is empty. Give each person an id, or leave population.id out.")
        if lines.setdefault(row[column], row.line) != row.line:
            raise row.error(f"the {column} '{row[column]}' is also in line {lines[row[column]]}. Keep one row of each.")
    return list(lines)


def on_scale(
    table: UserTable, column: str, ends: tuple[float, float], worded: Mapping[str, float], keys: tuple[str, str]
) -> list[float | None]:
    """Return each row's answer as a number, and refuse a scale that the answers do not fit.

    `worded` has the numbers of answers in words. `keys` are where the user states the scale and those words.
    """
    values = dict.fromkeys(row.value(column) for row in table.rows if row[column])
    first_rows = {row.value(column): row for row in reversed(table.rows)}
    low, high = sorted(ends)
    suspects = like_no_answer(values)
    found = {value: number for value in values for word, number in worded.items() if value.is_among([word])}
    by_code = [value for value in values if value not in found]
    for value in by_code:
        row = first_rows[value]
        mend = f'If it means no answer, add to `population`: `missing: {{{column}: ["{value.text}"]}}`.'
        try:
            found[value] = number = value.number()
        except ValueError as error:
            raise row.error(f"{column} {error} {mend} If it is an answer, list them in order in {keys[1]}.") from None
        if not low <= number <= high or (value in suspects and value.text != value.code):
            off = f"{column} is {value.text}, off the scale from {low:g} to {high:g}"
            raise row.error(f"{off}. {mend} Or else mend {keys[0]}.")
    for value, number in found.items():
        backwards = "disagree" in value.text.lower() and not worded and abs(number - ends[1]) < abs(number - ends[0])
        if by_code and value.text != value.code and (backwards or number != value.number()):
            raise InputError(
                f"{table.source} codes '{value.text}' as {value.code}, against the order of the scale. "
                f"In {keys[0]}, give the code of the lowest answer and then that of the highest, such as [5, 1]."
            )
    usual = {number for value, number in found.items() if value not in suspects}
    if len(usual) > 1 and max(usual) - low <= (high - low) / 5 and high - low > 10:
        raise InputError(
            f"{table.source}: {column} runs from {min(usual):g} to {max(usual):g}, so its scale is hardly {low:g} to "
            f"{high:g}. State the lowest and the highest possible answer in {keys[0]}, such as [1, 7]."
        )
    return [found.get(row.value(column)) for row in table.rows]


def _talk(row: UserRow, column: str) -> float | None:
    if (talk := row.number(column)) is not None and talk < 0:
        raise row.error(f"{column} is {talk:g}, and an activity is 0 or more. Leave the cell empty if it is unknown.")
    return talk


def _weights(table: UserTable, column: str) -> list[float]:
    weights = []
    for row in table.rows:
        if (weight := row.number(column)) is None or weight < 0:
            raise row.error(f"{column} is '{row[column]}', and a weight is 0 or more. Write 0 to leave the person out.")
        weights.append(weight)
    if not any(weights):
        raise InputError(f"{table.source}: every weight in {column} is 0, so nobody can be cast.")
    usual = fmean(filter(None, weights))
    return [weight / usual for weight in weights]


def _weighted_counts(weights: Sequence[float], size: int, seed: int) -> np.ndarray:
    """Sample systematically: each person gets the number of agents that their weight is worth, rounded up or down."""
    order = np.argsort([digest(seed, row) for row in range(len(weights))])
    bounds = np.cumsum(np.array(weights)[order])
    points = (np.arange(size) + draws(seed, "", 0, "weights").random()) * bounds[-1] / size
    return np.bincount(order[np.searchsorted(bounds, points, side="right")], minlength=len(weights))
