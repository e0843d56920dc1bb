"""A metric's record, and how a name that is stored in `metrics` finds its record."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Literal

import polars as pl

from storage.schemas.run import CONDITION


@dataclass(frozen=True)
class Unit:
    """What a value is measured in, and how readers are shown it."""

    words: str
    """What the number in `metrics` is."""
    suffix: str = ""
    """What follows the number in a sentence, with its space."""
    percent: bool = False
    """Whether readers are shown a hundred times the value."""
    decimals: int = 3
    difference: "Unit | None" = None
    """The unit of a difference between two such values, where that is another."""
    signed: bool = False
    """Whether even a level is read as lying above or below 0."""
    whole: bool = False
    """Whether one seed's value is always a whole number."""


def scale(low: float, high: float) -> Unit:
    """Return the unit of a score between two ends."""
    decimals = 1 if high >= 100 else 2 if high > 1 else 3
    return Unit(f"score, {low:g} to {high:g}", decimals=decimals, difference=gap(low, high, decimals))


def gap(low: float, high: float, decimals: int = 3) -> Unit:
    """Return the unit of a difference between two scores."""
    return Unit(f"points on a scale of {low:g} to {high:g}", " points" if high > 1 else "", decimals=decimals)


def count(things: str) -> Unit:
    """Return the unit of a number of things, or of the mean of such numbers."""
    return Unit(things, f" {things}", decimals=1)


def tally(things: str) -> Unit:
    """Return the unit of a whole number of things."""
    return replace(count(things), whole=True, difference=count(things))


SHARE_GAP = Unit("difference of two shares, -1 to 1", " percentage points", percent=True, decimals=1)
SHARE = Unit("share, 0 to 1", "%", percent=True, decimals=1, difference=SHARE_GAP)
RELATIVE = Unit("relative amount; 0.25 is 25%", "%", percent=True, decimals=1, difference=SHARE_GAP)
CORRELATION = Unit("correlation, -1 to 1")
RATIO = Unit("ratio", decimals=2)
POSITION = scale(0, 100)
POSITION_GAP = gap(0, 100, decimals=1)

DIFFERENCE, CONTRAST = "diff_", "contrast_"
_PAIRS = {
    DIFFERENCE: ("difference from the control", "an arm's less the control's"),
    CONTRAST: ("chosen contrast", "one arm's or variant's less another's"),
}
_LABELS = ("variant", "arm", "model", "method", "attack", "dose", "defence", "instrument", "group")

OVER_SEEDS = "Student's t over seeds"
"""The interval of a metric that is measured once in each seed. The `n` of its pooled rows counts seeds."""
WITHIN_LOTS = "Welch's t over the units of the lots"
OVER_LOTS = f"Student's t over seeds from five seeds up, and else {WITHIN_LOTS}"
"""The interval of an effect that `lots` show inside one arm."""


def bootstrap(clusters: str) -> str:
    """Name the interval of a mean whose observations come in clusters."""
    return f"a cluster bootstrap over {clusters}"


@dataclass(frozen=True)
class Metric:
    """One metric, or a family of them.

    In a family's name, NAME and OPTION stand for the user's own words, as in `survey_NAME=OPTION`. They are filled
    into the title and the meaning. Where several families fit a metric, that with the longest name holds.
    """

    name: str
    title: str
    unit: Unit
    counts: str
    """What `n` counts, in the plural. Under `OVER_SEEDS`, what it counts in the row of one seed."""
    interval: str | None = None
    meaning: str = ""
    kind: Literal["level", "difference", "effect"] = "level"
    """A level says how much there is. A difference is one level less another. An effect is 0 if nothing happened."""
    of: "Metric | None" = None
    """For a difference, the metric whose two values it compares."""
    chosen: bool = False
    """For a difference, whether it is between a pair of `analysis.contrasts`, and not from the control."""
    bounded: bool = False
    """Whether its interval over seeds is cut off at 0 and 1."""
    coded: bool = False
    """Whether it rests on a coder's labels that no sample has corrected."""
    named: bool = False
    """Whether it is about something that the scenario names, such as a claim, a question or a code."""
    study: str | None = None
    """The study that it holds for, where two studies use one name."""

    @property
    def signed(self) -> bool:
        """Whether 0 is what a value is read against. Charts then mark it, and the finding says if it is ruled out."""
        return self.kind != "level" or self.unit.signed

    @property
    def pooled_counts(self) -> str:
        """What `n` counts in a row that is pooled over seeds."""
        return "seeds" if self.interval == OVER_SEEDS else self.counts

    def means(self, meaning: str) -> "Metric":
        """Return this record with the sentences that tell a reader what it measures."""
        return replace(self, meaning=meaning)

    def fitted_to(self, metric: str) -> "Metric | None":
        """Return this record in a metric's own words, or None if it is not that metric's."""
        pattern = re.escape(self.name).replace("NAME", "(?P<NAME>.+?)").replace("OPTION", "(?P<OPTION>.+)")
        if not (found := re.fullmatch(pattern, metric, re.DOTALL)):
            return None
        return self._filled(found.groupdict())

    def _filled(self, words: Mapping[str, str]) -> "Metric":
        def fill(text: str) -> str:
            return re.sub("NAME|OPTION", lambda word: words.get(word[0], word[0]), text)

        of = self.of and self.of._filled(words)
        filled = replace(self, name=fill(self.name), title=fill(self.title), meaning=fill(self.meaning))
        return replace(filled, of=of, named=bool(words))

    def as_difference(self) -> "Metric":
        """Return the record of the gap between two values of this metric."""
        return replace(self, unit=self.unit.difference or self.unit, kind="difference", of=self, bounded=False)

    def paired(self, prefix: str) -> "Metric":
        """Return the record of a `DIFFERENCE` from the control, or of a `CONTRAST` that the scenario chose."""
        subtitle, value = _PAIRS[prefix]
        named = replace(self.as_difference(), name=prefix + self.name, title=f"{self.title}: {subtitle}")
        meaning = f"{self.meaning} The value is {value}, in the same seed."
        return replace(named, meaning=meaning, interval=OVER_SEEDS, chosen=prefix == CONTRAST)


def record_of(name: str, records: Iterable[Metric], study: str | None = None) -> Metric:
    """Turn a stored name into its record. A name that none of them fits gets itself as a title."""
    known = [record for record in records if record.study in (None, study)]
    ranked = sorted(known, key=lambda record: (record.name != name, -len(record.name), record.study is None))
    for record in ranked:
        if fitted := record.fitted_to(name):
            return fitted
    for prefix in filter(name.startswith, _PAIRS):
        return record_of(name.removeprefix(prefix), known, study).paired(prefix)
    return Metric(name, name.replace("_", " ").capitalize(), Unit("not stated"), "observations")


def definitions_table(definitions: Iterable[Metric]) -> str:
    """Return a Markdown table of definitions."""
    lines = ["| Metric | Title | Meaning | Unit | `n` counts | 95% interval |", "|---|---|---|---|---|---|"]
    for one in definitions:
        counts = f"seeds; in one seed's row, {one.counts}" if one.interval == OVER_SEEDS else one.counts
        cells = (f"`{one.name}`", one.title, one.meaning, one.unit.words, counts, one.interval or "none")
        lines.append("| " + " | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in cells) + " |")
    return "\n".join(lines) + "\n"


def codebook_section(records: Iterable[Metric]) -> str:
    """Return the part of a codebook that defines its metrics."""
    return "\n## The metrics of this run\n\n" + definitions_table(records)


def labels_of(metrics: pl.DataFrame) -> list[str]:
    """Return the columns that tell apart the rows of one metric."""

    def differing(values: pl.Expr) -> list[str]:
        differs = metrics.select((values.n_unique().over("metric") > 1).any()).row(0, named=True)
        return [label for label in _LABELS if differs[label] or (label == "group" and metrics["group"].count())]

    labels = differing(pl.col(_LABELS).drop_nulls())
    return differing(pl.col(_LABELS)) if metrics.select("metric", *labels).is_duplicated().any() else labels


def number(value: float | None, unit: Unit | None = None) -> str:
    """Write a result with as many digits as are worth reading. A whole number of things has no decimals."""
    if value is None:
        return "undefined"
    whole = value.is_integer() and (abs(value) > 1 or (unit is not None and unit.whole))
    return f"{value:,.0f}" if whole or abs(value) >= 100 else f"{value:.3f}"


def minus(first: pl.DataFrame, other: pl.DataFrame) -> str:
    """Name a difference from one condition: by its method, and by whatever else the other has in its place."""
    unlike = [name for name in CONDITION if name in other and other[name][0] not in (None, first[name][0])]
    names = [name for name in dict.fromkeys(("method", *unlike)) if first[name][0] is not None]
    return "minus " + " / ".join(f"{'dose ' * (name == 'dose')}{first[name][0]}" for name in names)
