"""Casts the people of any table, such as a survey's respondents, by a template over its columns.

A cell is only ever text in the template, and never a template itself.
"""

import logging
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import TypeAlias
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
from storage.inputs.user_tables import MISSING, UserRow, UserTable, read_table

_GAP = "\0"
_NO_ANSWER = MISSING - {"none"}

Scales: TypeAlias = Mapping[str, tuple[float, float]]
"""The columns from which claims start, each with the two ends of its scale."""

_MOST_LEVELS = 12
_WHOLE = re.compile(r"-?\d+\.0")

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


def table_personas(settings: PopulationSettings, scales: Scales) -> tuple[UserTable, list[Persona]]:
    """Return the rows that `where` keeps, and a persona for each.

    A persona holds only what the template, the labels and the claims name, so the other columns reach no prompt.
    """
    assert settings.table and settings.persona
    template = PersonaTemplate(settings.persona)
    named = [*template.columns, *filter(None, (settings.id, settings.weight)), *(settings.labels or ())]
    named += [*settings.where, *settings.answers, *scales]
    table = read_table(settings.table, named)
    for name in named:
        table.column(name)
    table = _kept(_with_whole_numbers(table), settings.where)
    for column in template.columns:
        if all(is_missing(row[column]) for row in table.rows):
            raise InputError(f"{table.source}: the column '{column}' is empty. Take it out of population.persona.")
    labels = {column: _levels(table, column) for column in sorted(_labels(table, settings, template))}
    answers = {table.column(column): options for column, options in settings.answers.items()}
    starts = {column: (scale, answers.get(table.column(column), ())) for column, scale in scales.items()}
    personas = [
        Persona(
            agent_id(number),
            "table",
            source_id=name,
            circumstances=template.sentences(row),
            traits=tuple(f"{name}={levels[row[name]]}" for name, levels in labels.items() if row[name] in levels),
            cells={column: _position(row, column, *start) for column, start in starts.items()},
        )
        for number, (row, name) in enumerate(zip(table.rows, _names(table, settings.id), strict=True))
    ]
    if settings.weight:
        weights = _weights(table, settings.weight)
        personas = [replace(persona, weight=weight) for persona, weight in zip(personas, weights, strict=True)]
    template.warn_of_gaps(table.source)
    return table, personas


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


def is_missing(cell: str) -> bool:
    """Tell an empty cell. "None" is an answer, as to a question about religion."""
    return cell.lower() in _NO_ANSWER


class _Empty(jinja2.Undefined):
    """An empty cell. It is false in a condition, and marks the sentence that prints it."""

    def __str__(self) -> str:
        return _GAP


def _with_whole_numbers(table: UserTable) -> UserTable:
    """pandas and parquet store a column of whole numbers that has a gap as 31.0, 58.0 and so on."""
    floats = [c for c in table.columns if all(_WHOLE.fullmatch(row[c]) or is_missing(row[c]) for row in table.rows)]
    rows = (replace(r, cells={**r.cells, **{c: r.cells[c].removesuffix(".0") for c in floats}}) for r in table.rows)
    return replace(table, rows=tuple(rows))


def _kept(table: UserTable, where: Mapping[str, Sequence[str]]) -> UserTable:
    rows = table.rows
    for column, values in where.items():
        wanted = {value.lower() for value in values}
        kept = tuple(r for r in rows if wanted & {r[column].lower(), r.cells[table.column(column)].lower()})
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
    labels = []
    for column in table.columns:
        levels = _levels(table, column)
        count, answers = len(set(levels.values())), sum(row[column] in levels for row in table.rows)
        if 2 <= count <= _MOST_LEVELS and (column in played or 2 * count <= answers):
            labels.append(column)
    return [
        column for column in labels if column not in (table.find(settings.id or ""), table.find(settings.weight or ""))
    ]


def _levels(table: UserTable, column: str) -> dict[str, str]:
    """Return the level of each cell. Those that differ only in case, spaces or a full stop take the commonest form."""
    cells = Counter(row[column] for row in table.rows if not is_missing(row[column]))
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


def _position(row: UserRow, column: str, scale: tuple[float, float], options: Sequence[str]) -> str | None:
    """Return the number of an answer that a claim starts from, written plainly."""
    worded = [option.lower() for option in options]
    if row[column].lower() in worded:
        value: float | None = worded.index(row[column].lower()) + 1
    elif options and not is_missing(row[column]):
        raise row.error(
            f"{column} is '{row[column]}', which is not in population.answers. {suggest(row[column], options)}"
        )
    else:
        try:
            value = row.number(column)
        except InputError as error:
            raise InputError(f"{error} If the answers are words, list them in order in population.answers.") from None
    if value is not None and not min(scale) <= value <= max(scale):
        raise row.error(
            f"{column} is {value:g}, off the scale from {min(scale):g} to {max(scale):g}. "
            "Leave the cell empty if the answer is missing, or mend the claim's start.scale."
        )
    return None if value is None else f"{value:.15g}"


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
