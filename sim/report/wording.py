"""How numbers and lists are written for readers."""

from collections.abc import Iterable

from sim.analysis.metric import Unit
from storage.tables import Row

_MOST_LISTED = 50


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
    if row["low"] is None or row["high"] is None:
        return ""
    return f"{cell(row['low'], unit)} to {cell(row['high'], unit)}"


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
