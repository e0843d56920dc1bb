"""Reads the table `stress`: whether a finding held under each doubt, and the sentences that say so."""

from collections.abc import Iterator

from sim.analysis.metric import Metric
from sim.analysis.reader import RunReader, grouped
from sim.analysis.wording import MOST_NAMED, amount, counted, has_interval, is_clear, listed
from storage.tables import Row

OWN = "run"
"""The `check` of the rows that repeat the run's own result."""


def holds(check: str, found: Row, own: Row) -> bool | None:
    """Say whether an estimate is what the finding leads one to expect: of its sign, or under `nonsense` gone."""
    if found["value"] is None or not own["value"]:
        return None
    if check == "nonsense":
        if has_interval(own) and not is_clear(own):  # There is no effect that could vanish.
            return None
        return bool(abs(found["value"]) < abs(own["value"]) / 2 and not is_clear(found))
    return bool(found["value"] * own["value"] > 0)


def comparisons(reader: RunReader) -> dict[str, list[Row]]:
    """Return the estimates of each comparison, by its name. The run's own is the first."""
    rows = reader.scan("stress").drop_nulls("metric").collect().to_dicts()
    return {
        ", ".join([variant] * reader.swept + [arm]): own
        for (variant, arm), own in grouped(rows, "variant", "arm").items()
    }


def left_out(reader: RunReader) -> list[str]:
    """Say which checks did not apply, and why."""
    rows = reader.scan("stress").collect().to_dicts()
    return [f"The check `{row['check']}` does not apply: {row['setting']}." for row in rows if not row["metric"]]


def verdict(reader: RunReader) -> str:
    """Tell how the first few comparisons stood the checks; nothing if the run was not stressed."""
    if not reader.has("stress"):
        return ""
    found = {name: rows for name, rows in comparisons(reader).items() if len(rows) > 1}
    told = [
        sentence
        for name, (own, *checks) in list(found.items())[:MOST_NAMED]
        for sentence in _told(f" of '{name}'" if len(found) > 1 else "", own, checks, reader.define(own["metric"]))
    ]
    more = [f"The table `stress` has {len(found) - MOST_NAMED:,} more."] if len(found) > MOST_NAMED else []
    return " ".join(told + more)


def _told(whose: str, own: Row, checks: list[Row], definition: Metric) -> Iterator[str]:
    def size(row: Row) -> str:
        return amount(row["value"], definition.unit, signed=True)

    if not own["value"]:
        yield f"The run shows no effect{whose}, and {sum(map(is_clear, checks))} of its checks show a clear one."
        return
    judged = [row for row in checks if row["holds"] is not None]
    signs = [row for row in judged if row["check"] != "nonsense"]
    parts = [f"kept its sign in {sum(row['holds'] for row in signs)} of {counted(len(signs), 'checks')}"] * bool(signs)
    if any(map(has_interval, signs)):
        parts[0] += f" (clearly in {sum(row['holds'] and is_clear(row) for row in signs)})"
    for row in (row for row in judged if row["check"] == "nonsense"):
        parts.append("vanished with nonsense" if row["holds"] else f"did not vanish with nonsense ({size(row)})")
    if parts:
        yield f"The effect{whose} {', and '.join(parts)}."
    if lost := [row for row in signs if not row["holds"]]:
        yield f"It turns or goes with {listed(row['setting'] for row in lost)}."
    assumed = (row | {"key": row["setting"].partition("=")[0]} for row in signs if row["check"] == "assumed")
    ranges = {
        key: sorted([*rows, *[own] * (len(rows) == 1)], key=lambda row: row["value"])
        for key, rows in grouped(assumed, "key").items()
    }
    widths = {key: high["value"] - low["value"] for key, (low, high) in ranges.items()}
    if any(widths.values()):
        key = max(widths, key=lambda key: widths[key])
        ends = (
            f"{size(row)} {'as run' if row is own else 'at ' + row['setting'].partition('=')[2]}" for row in ranges[key]
        )
        yield f"Of the assumed keys, `{key}` moves it most: {listed(ends)}."
