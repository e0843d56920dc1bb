"""Findings that any metric can have: arms against their control, methods against each other, or plain levels."""

import re

from sim.analysis import wording
from sim.analysis.intervals import LEAST_CLUSTERS
from sim.report.estimates import Estimates, has_interval, is_clear
from sim.scenario.metrics import DIFFERENCE, Metric
from storage.tables import Row

MOST_NAMED = 3


def interval(row: Row, definition: Metric) -> str:
    """Write a row's interval for a sentence."""
    return f"95% interval {wording.span(row, definition.unit)}" if has_interval(row) else "no interval"


def estimate(row: Row, definition: Metric) -> str:
    """Write a value, its interval, and what it rests on."""
    n = f"; {wording.counted(row['n'], definition.pooled_counts)}" if row["n"] else ""
    return f"{wording.amount(row['value'], definition.unit, signed=definition.effect)} ({interval(row, definition)}{n})"


def defined(rows: list[Row]) -> list[Row]:
    """Leave out the rows that have no value."""
    return [row for row in rows if row["value"] is not None]


def by_lot(estimates: Estimates) -> str | None:
    """Tell what a treatment did to the units that lots gave it to, if the first headline is such an effect."""
    if not (estimates.reader.arms and estimates.headline and estimates.headline[0].startswith("effect_")):
        return None
    definition, rows = estimates.reader.define(estimates.headline[0]), defined(estimates.of(estimates.headline[0]))
    rows.sort(key=lambda row: not is_clear(row))
    told = (estimate(row, definition) + (f" in '{row['label']}'" if row["label"] else "") for row in rows[:MOST_NAMED])
    effect = wording.within_sentence(definition.title)
    return (
        f"{_verdict(rows)}Against the controls that the lots left untreated, the {effect} was {wording.listed(told)}."
    )


def against_control(estimates: Estimates) -> str | None:
    """Tell how each arm differs from the control, if the first headline is such a difference."""
    if not (estimates.headline and estimates.reader.arms):
        return None
    metric, reader = estimates.headline[0], estimates.reader
    definition, rows = reader.define(metric), defined(estimates.of(metric))
    if not definition.effect or not all(row["arm"] for row in rows):
        return None
    title = reader.define(metric.removeprefix(DIFFERENCE)).title
    measure = wording.within_sentence(title).removeprefix("change in ")
    control = "the control" + ("" if reader.arms[0] == "control" else f" ('{reader.arms[0]}')")
    if (coded := re.fullmatch(r"comments (.*), (\w*corrected)", measure)) is not None:
        measure = f"the {coded[2]} share of comments {coded[1]}"
    verb = "were" if "comments" in measure.split()[:1] or metric.endswith("_lift") else "was"
    article = "the " if measure.startswith(("share", "mean", "spread")) else ""
    return differences(f"Against {control}, ", f"{article}{measure} {verb}", rows, definition, "in")


def between_methods(estimates: Estimates) -> str | None:
    """Tell how methods differ from the first on the same samples, where a study pairs them."""
    for metric in estimates.headline[:1]:
        measure = wording.within_sentence(estimates.reader.define(metric).title)
        if rows := defined(estimates.of(metric, "difference")):
            first, definition = rows[0]["group"].removeprefix("minus "), estimates.definition(rows[0])
        elif leads := defined(estimates.of(f"{metric}_lead", "against")):
            first, definition = leads[0]["method"], estimates.definition(leads[0])
            rows = [row for row in leads if row["group"] == first]
        else:
            return None
        named = [row | {"label": row["label"].removesuffix(row["group"]).rstrip(", ") or row["method"]} for row in rows]
        return differences(f"Against '{first}', ", f"{measure} was", named, definition, "for")
    return None


def differences(opening: str, subject: str, rows: list[Row], definition: Metric, at: str) -> str:
    """Tell differences in one sentence: the clear ones first, and the largest where there are many."""
    rows = sorted(rows, key=lambda row: (not is_clear(row), -abs(row["value"])))
    told = wording.listed(_gap(row, definition, at) for row in rows[:MOST_NAMED])
    clear, rest = sum(map(is_clear, rows)), len(rows) - MOST_NAMED
    more = f" Of {len(rows):,} comparisons, {clear:,} {'is' if clear == 1 else 'are'} clear." if rest > 0 else ""
    return f"{_verdict(rows, definition.pooled_counts)}{opening}{subject} {told}.{more}"


def _verdict(rows: list[Row], things: str = "") -> str:
    """Say first that a result is in doubt, where it is."""
    if any(map(has_interval, rows)):
        return "" if any(map(is_clear, rows)) else "No clear difference. "
    most = max(row["n"] or 0 for row in rows)
    return (
        f"Too few seeds to tell ({most}, where it takes {LEAST_CLUSTERS}). "
        if things == "seeds"
        else "Too little data to tell. "
    )


def _gap(row: Row, definition: Metric, at: str) -> str:
    size = wording.amount(abs(row["value"]), definition.unit)
    gap = f"{size} {'higher' if row['value'] > 0 else 'lower'}" if row["value"] else "the same"
    if not has_interval(row):
        return f"{gap} {at} '{row['label']}'"
    if is_clear(row):
        return f"{gap} {at} '{row['label']}' ({interval(row, definition)})"
    signed = wording.number(row["value"], definition.unit, signed=True)
    words = "not clearly different" if row["low"] != row["high"] else "the same"
    return f"{words} {at} '{row['label']}'" + (
        f" ({signed}; {interval(row, definition)})" if row["low"] != row["high"] else ""
    )


def levels(estimates: Estimates) -> str | None:
    """Tell the first headline metric's value, or its range over conditions."""
    if not estimates.headline:
        return None
    definition = estimates.reader.define(estimates.headline[0])
    rows = sorted(defined(estimates.of(definition.name)), key=lambda row: row["value"])
    lowest, highest = rows[0], rows[-1]
    if len(rows) == 1:
        return f"{definition.title}: {estimate(lowest, definition)}."
    if (value := wording.amount(lowest["value"], definition.unit)) == wording.amount(highest["value"], definition.unit):
        return f"{definition.title}: {value} in each of {len(rows):,} conditions."
    ends = [f"{estimate(row, definition)} for '{row['label']}'" for row in (lowest, highest)]
    return f"{definition.title} ran from {ends[0]} to {ends[1]}."
