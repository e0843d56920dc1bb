"""Big Five scores from 1 to 7: read from a user's table, or sampled from published norms."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np

from agents.draws import digest
from agents.persona.traits import HIGHEST, LOWEST, TRAITS, Trait
from storage.errors import InputError
from storage.inputs.user_tables import UserRow, UserTable, read_table

Scores: TypeAlias = dict[Trait, float]

# In the order of TRAITS. docs/populations.md gives the sources.
MEANS = (5.38, 5.40, 4.44, 5.23, 3.17)
DEVIATIONS = (1.07, 1.32, 1.45, 1.11, 1.42)
CORRELATIONS = (
    (1.00, 0.14, 0.31, 0.14, -0.12),
    (0.14, 1.00, 0.21, 0.31, -0.32),
    (0.31, 0.21, 1.00, 0.18, -0.26),
    (0.14, 0.31, 0.18, 1.00, -0.26),
    (-0.12, -0.32, -0.26, -0.26, 1.00),
)

# A trait's long spellings may stand anywhere in a column's name. Its short ones must be all of it, but for `_FRILL`.
_SPELLINGS: tuple[tuple[Trait, bool, str, str], ...] = (
    ("openness", False, "open+es|open_?minded|intellect", "o|op[en]?|open|imagination"),
    ("conscientiousness", False, "cons?c?ien[tc]i?o?u", "c|co|con|cons|consc|csn"),
    ("extraversion", False, "extr[ao]ver", "e|ex|ext|extra|extr"),
    ("extraversion", True, "introver", "introversion"),
    ("agreeableness", False, "agg?ree?abl", "a|ag|agr|agre|agree"),
    ("neuroticism", False, "neuroti|negative_?emotion|instabil", "n|ne|neu|neur|neuro"),
    ("neuroticism", True, "(?<!in)stabil", "es|est|ems|sta|stab"),
)
_FRILL = re.compile(r"(?<![a-z])(big_?(5|five)|b5|bfi_?\d*|tipi|ipip|neo|ocean|personality|trait|score|mean|total)")
_ENOUGH_TO_DOUBT = 25

log = logging.getLogger("threadsim")


@dataclass(frozen=True)
class _Column:
    name: str
    trait: Trait
    reverse: bool


def sample_scores(count: int, seed: int) -> list[Scores]:
    """Draw people from a normal distribution that is clipped to the scale. A larger sample starts with a smaller."""
    noise = np.random.default_rng(digest(seed, "scores")).standard_normal((count, len(TRAITS)))
    scores = np.array(MEANS) + noise @ np.linalg.cholesky(np.array(CORRELATIONS)).T * np.array(DEVIATIONS)
    return [dict(zip(TRAITS, row, strict=True)) for row in scores.clip(LOWEST, HIGHEST).tolist()]


def read_scores(path: Path, scale: tuple[float, float] | None = None) -> list[Scores]:
    """Read one person from each row, on the scale from 1 to 7. Missing scores are left out, and counted in the log.

    Raises:
        InputError: No column is a trait's, two are the same trait's, or a score is off the scale.
    """
    table = read_table(path, (*TRAITS, *(f"personality_{trait}" for trait in TRAITS), "stability", *"ocean"))
    columns = _columns(table)
    people = [_person(row, columns, scale or (LOWEST, HIGHEST)) for row in table.rows]
    if not any(people):
        raise InputError(f"{path} holds no score: every cell of {', '.join(c.name for c in columns)} is missing.")
    if not scale:
        _doubt_scale(table, columns)
    _count_missing(table, columns, people)
    return [person for person in people if person]


def _columns(table: UserTable) -> list[_Column]:
    found: dict[Trait, _Column] = {}
    for trait, reverse, long, short in _SPELLINGS:
        names = [name for name in table.columns if re.search(long, name)] or [
            name for name in table.columns if re.fullmatch(short, _FRILL.sub("", name).strip("_"))
        ]
        if len(names) > 1 and trait not in found:
            raise InputError(
                f"{table.source} has several columns for {trait}: {', '.join(names)}. "
                "Keep the one with the trait's whole score, and rename or delete the others."
            )
        if names:
            found.setdefault(trait, _Column(names[0], trait, reverse))
    if not found:
        raise InputError(
            f"{table.source} has no column of Big Five scores. Name them {', '.join(TRAITS)} (or stability). "
            f"It has: {', '.join(table.columns[:12])}."
        )
    if absent := [trait for trait in TRAITS if trait not in found]:
        log.warning("%s has no column for %s, so no persona plays that.", table.source, " or ".join(absent))
    return list(found.values())


def _person(row: UserRow, columns: Sequence[_Column], scale: tuple[float, float]) -> Scores:
    (low, high), scores = scale, {}
    for column in columns:
        if (given := row.number(column.name)) is None:
            continue
        if not low <= given <= high:
            raise row.error(
                f"{column.name} is {row[column.name]}, off the scale from {low:g} to {high:g}. Mend the row, leave the "
                "cell empty if the score is missing, or state the table's scale with population.scale or --scale."
            )
        share = (given - low) / (high - low)
        scores[column.trait] = LOWEST + (HIGHEST - LOWEST) * (1 - share if column.reverse else share)
    return scores


def _doubt_scale(table: UserTable, columns: Sequence[_Column]) -> None:
    """Scores from 1 to 5 fit the default scale, and would be cast as a population of misanthropes."""
    given = [score for row in table.rows for c in columns if (score := row.number(c.name)) is not None]
    if len(given) >= _ENOUGH_TO_DOUBT and max(given) <= 5:
        raise InputError(
            f"{table.source} has no score above 5, so its scale may not be 1 to 7. "
            "State it, with `population.scale: [1, 5]` or `--scale 1 5`."
        )


def _count_missing(table: UserTable, columns: Sequence[_Column], people: Sequence[Scores]) -> None:
    missing = {column.name: sum(column.trait not in person for person in people) for column in columns}
    if counts := [f"{count:,} in {name}" for name, count in missing.items() if count]:
        empty = f" Rows without any score, which cast no one: {people.count({}):,}." if {} in people else ""
        log.warning("%s: missing scores, which are not played: %s.%s", table.source, ", ".join(counts), empty)
