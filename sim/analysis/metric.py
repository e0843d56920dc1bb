"""What is said of a metric: its title, meaning and unit, what `n` counts, and how its interval is made.

How results are named and written for readers.
"""

import re
from dataclasses import dataclass, replace

import polars as pl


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


SHARE_GAP = Unit("difference of two shares, -1 to 1", " percentage points", percent=True, decimals=1)
SHARE = Unit("share, 0 to 1", "%", percent=True, decimals=1, difference=SHARE_GAP)
RELATIVE = Unit("relative amount; 0.25 is 25%", "%", percent=True, decimals=1, difference=SHARE_GAP)
CORRELATION = Unit("correlation, -1 to 1")
RATIO = Unit("ratio", decimals=2)
POSITION = scale(0, 100)
POSITION_GAP = gap(0, 100, decimals=1)

DIFFERENCE, CONTRAST = "diff_", "contrast_"

OVER_SEEDS = "Student's t over seeds"
"""The interval of a metric that is measured once in each seed. The `n` of its pooled rows counts seeds."""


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
    meaning: str
    unit: Unit
    counts: str
    """What `n` counts, in the plural. Under `OVER_SEEDS`, what it counts in the row of one seed."""
    interval: str | None = None
    effect: bool = False
    """Whether 0 means that nothing happened. Charts then mark 0, and the finding says if the interval covers it."""
    study: str | None = None
    """The study that it holds for, where two studies use one name."""

    @property
    def pooled_counts(self) -> str:
        """What `n` counts in a row that is pooled over seeds."""
        return "seeds" if self.interval == OVER_SEEDS else self.counts

    def fitted_to(self, metric: str) -> "Metric | None":
        """Return this definition in a metric's own words, or None if it is not that metric's."""
        pattern = re.escape(self.name).replace("NAME", "(?P<NAME>.+?)").replace("OPTION", "(?P<OPTION>.+)")
        if not (found := re.fullmatch(pattern, metric, re.DOTALL)):
            return None

        def filled(text: str) -> str:
            return re.sub("NAME|OPTION", lambda word: found.groupdict().get(word[0], word[0]), text)

        return replace(self, name=metric, title=filled(self.title), meaning=filled(self.meaning))

    def as_difference(self) -> "Metric":
        """Return the definition of the gap between two values of this metric."""
        return replace(self, unit=self.unit.difference or self.unit, effect=True)


_LABELS = ("variant", "arm", "model", "method", "attack", "dose", "defence", "instrument", "group")
_COUNTS = ("n1", "n2", "changes", "trials_dropped", "comments")


def labels_of(metrics: pl.DataFrame) -> list[str]:
    """Return the columns that tell apart the rows of one metric."""

    def differing(values: pl.Expr) -> list[str]:
        differs = metrics.select((values.n_unique().over("metric") > 1).any()).row(0, named=True)
        return [label for label in _LABELS if differs[label] or (label == "group" and metrics["group"].count())]

    labels = differing(pl.col(_LABELS).drop_nulls())
    return differing(pl.col(_LABELS)) if metrics.select("metric", *labels).is_duplicated().any() else labels


def number(value: float | None, metric: str = "") -> str:
    """Write a result with as many digits as are worth reading. A metric that is a count has no decimals."""
    if value is None:
        return "undefined"
    whole = value.is_integer() and (abs(value) > 1 or metric in _COUNTS)
    return f"{value:,.0f}" if whole or abs(value) >= 100 else f"{value:.3f}"


def minus(first: pl.DataFrame, other: pl.DataFrame) -> str:
    """Name a difference from the first entrant: by its method, and its model and defence where those differ."""
    unlike = [first[name][0] for name in ("model", "defence") if other[name][0] not in (None, first[name][0])]
    return "minus " + " / ".join(filter(None, (first["method"][0], *unlike)))
