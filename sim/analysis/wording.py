"""How numbers, lists, settings and estimates are written for readers."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeAlias

from sim.analysis.intervals import LEAST_CLUSTERS
from sim.analysis.metric import Metric, Unit
from storage.tables import Row

MOST_NAMED = 3
"""How many results one sentence names."""
_MOST_LISTED = 50

Keys: TypeAlias = Mapping[str, Any]
"""A section of the scenario, as run.json holds it."""
Sentences: TypeAlias = Iterator[object]
"""A paragraph. Whatever is no text is left out, so a sentence can stand behind `condition and`."""


def shown(value: float, unit: Unit) -> float:
    """Return a value as readers are shown it: a share as a percentage."""
    return 100 * value if unit.percent else value


def number(value: float, unit: Unit, *, signed: bool = False) -> str:
    """Write a value without its unit, with a true minus sign."""
    value = shown(value, unit)
    whole = abs(value) >= 1000 or (unit.decimals == 1 and not unit.percent and float(value).is_integer())
    written = f"{value:z,.{0 if whole else unit.decimals}f}"
    return ("+" if signed and value > 0 and written.strip("0.") else "") + written.replace("-", "−")


def amount(value: float, unit: Unit, *, signed: bool = False) -> str:
    """Write a value with its unit."""
    return number(value, unit, signed=signed) + unit.suffix


def cell(value: float | None, unit: Unit, *, signed: bool = False) -> str:
    """Write a value for a table whose heading names the unit."""
    return "undefined" if value is None else number(value, unit, signed=signed) + "%" * (unit.suffix == "%")


def span(row: Row, unit: Unit) -> str:
    """Write the interval of a row of `metrics`; nothing if it has none."""
    return f"{cell(row['low'], unit)} to {cell(row['high'], unit)}" if has_interval(row) else ""


def level(row: Row) -> str:
    """Write the level of a row's interval, with the digits that tell it from 100%."""
    missed = 100 * (1 - (row.get("level") or 0.95))
    return f"{round(100 - missed, 1 - math.floor(math.log10(missed))):g}%"


def interval_heading(rows: Iterable[Row]) -> str:
    """Head a column of intervals with their level, if they have the same."""
    levels = {level(row) for row in rows if has_interval(row)} or {"95%"}
    return f"{levels.pop()} interval" if len(levels) == 1 else "interval (level)"


def interval_remark(row: Row, heading: str) -> str:
    """Return what follows an interval under a heading: its level if that is not there, and whether it was planned."""
    own = has_interval(row) and not heading.startswith(level(row))
    remarks = ", ".join([level(row)] * own + ["exploratory"] * bool(row.get("exploratory")))
    return remarks and f" ({remarks})"


def axis(unit: Unit) -> str:
    """Name the unit of the numbers that readers are shown."""
    return ("percent" if unit.suffix == "%" else unit.suffix.strip()) if unit.percent else unit.words


def counted(count: int, things: str) -> str:
    """Write a count with its noun, which is given in the plural."""
    if count == 1 and " " not in things:
        irregular = {"lives": "life", "replies": "reply"}
        things = irregular.get(things, things.removesuffix("s"))
    return f"{count:,} {things}"


def part_of(start: int, count: int, total: int, things: str) -> str:
    """Say how many things there are, and which are shown if not all."""
    if count == total:
        return counted(total, things)
    return f"{start + 1:,} to {start + count:,} of {counted(total, things)}" if count else f"none of {total:,} {things}"


def listed(items: Iterable[object], last_joint: str = "and") -> str:
    """Write a list as in a sentence."""
    words = [str(item) for item in items]
    if len(words) > _MOST_LISTED:
        words[_MOST_LISTED:] = [f"{len(words) - _MOST_LISTED:,} more"]
    return f"{', '.join(words[:-1])} {last_joint} {words[-1]}" if len(words) > 1 else "".join(words)


def within_sentence(words: str) -> str:
    """Write a title in the middle of a sentence. One that begins with an abbreviation stays as it is."""
    return words[0].lower() + words[1:] if words[1:2].islower() else words


def capital(words: str) -> str:
    """Write words at the start of a sentence."""
    return words[:1].upper() + words[1:]


def quoted(words: object) -> str:
    """Put a user's words in quotation marks."""
    return f"“{words}”"


def percent(share: float) -> str:
    """Write a share that the scenario gave."""
    return f"{100 * share:g}%"


def spelled(value: Any) -> str:
    """Write any setting as its keys and values, without those that are empty. It serves for keys that have no prose."""
    if isinstance(value, Mapping):
        parts = ((key.replace("_", " "), spelled(inner), isinstance(inner, Mapping)) for key, inner in value.items())
        return ", ".join(f"{key} ({words})" if nested else f"{key} {words}" for key, words, nested in parts if words)
    if isinstance(value, list):
        return listed(map(spelled, value))
    if isinstance(value, str):
        return quoted(value) if " " in value else value
    return "" if value is None else f"{value:g}" if isinstance(value, float) else str(value).lower()


def has_interval(row: Row) -> bool:
    """Say whether a row has both ends of an interval."""
    return row["low"] is not None and row["high"] is not None


def is_clear(row: Row) -> bool:
    """Say whether an effect's interval lies wholly on one side of 0."""
    return has_interval(row) and (row["low"] > 0 or row["high"] < 0)


def interval(row: Row, definition: Metric) -> str:
    """Write a row's interval for a sentence."""
    return f"{level(row)} interval {span(row, definition.unit)}" if has_interval(row) else "no interval"


def estimate(row: Row, definition: Metric) -> str:
    """Write a value, its interval, and what it rests on."""
    n = f"; {counted(row['n'], definition.pooled_counts)}" if row["n"] else ""
    return f"{amount(row['value'], definition.unit, signed=definition.signed)} ({interval(row, definition)}{n})"


def differences(opening: str, subject: str, rows: list[Row], definition: Metric, at: str) -> str:
    """Tell differences in one sentence: the clear ones first. Of many, the largest are told, and both extremes."""
    rows = sorted(rows, key=lambda row: (not is_clear(row), -abs(row["value"])))
    ends = [end(rows, key=lambda row: row["value"]) for end in (min, max)]
    named = rows[:MOST_NAMED] + [row for row in rows[MOST_NAMED:] if row in ends]
    told = listed(_gap(row, definition, at) for row in named)
    more = _tally(rows) if len(named) < len(rows) else ""
    return f"{doubt(rows, definition.pooled_counts)}{opening}{subject} {told}.{more}"


def over_sweep(effect: str, rows: list[Row], definition: Metric) -> str:
    """Tell an effect's lowest and highest value over a sweep, for each arm where they are few."""
    arms = [[row for row in rows if row["arm"] == arm] for arm in dict.fromkeys(row["arm"] for row in rows)]
    ranges = []
    for own in arms if len(arms) <= MOST_NAMED and len(arms) < len(rows) else [rows]:
        ordered = sorted(own, key=lambda row: row["value"])
        lowest, highest = (f"{estimate(row, definition)} in '{row['label']}'" for row in (ordered[0], ordered[-1]))
        ranges.append(f"from {lowest} to {highest}")
    return f"{doubt(rows, definition.pooled_counts)}Over the sweep, {effect} ran {listed(ranges)}.{_tally(rows)}"


def _tally(rows: list[Row]) -> str:
    clear = sum(map(is_clear, rows))
    told = f"{clear:,} {'is' if clear == 1 else 'are'} clear"
    return f" Of {len(rows):,} comparisons, {told if any(map(has_interval, rows)) else 'none has an interval'}."


def doubt(rows: list[Row], things: str = "") -> str:
    """Say that effects are in doubt, if they are. `things` is what their `n` counts."""
    if any(map(has_interval, rows)):
        return "" if any(map(is_clear, rows)) else "No clear difference. "
    if things != "seeds":
        return "Too little data to tell. "
    if (seeds := max(row["n"] or 0 for row in rows)) < LEAST_CLUSTERS:
        return f"Too few seeds to tell ({seeds}, where it takes {LEAST_CLUSTERS}). "
    if any(row["value"] for row in rows):
        return "Too rare to tell: most seeds show no difference. "
    return "No estimate: no seed shows a difference, so the rules may be unable to produce one. "


def _gap(row: Row, definition: Metric, at: str) -> str:
    where, size = f"{at} '{row['label']}'", amount(abs(row["value"]), definition.unit)
    gap = f"{size} {'higher' if row['value'] > 0 else 'lower'}" if row["value"] else "the same"
    if not has_interval(row):
        return f"{gap} {where}"
    if is_clear(row):
        return f"{gap} {where} ({interval(row, definition)})"
    if row["low"] == row["high"]:  # Earlier releases gave such intervals.
        return f"the same {where}"
    signed = number(row["value"], definition.unit, signed=True)
    return f"not clearly different {where} ({signed}; {interval(row, definition)})"
