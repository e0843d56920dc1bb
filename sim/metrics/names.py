"""How results are named and written for readers."""

import polars as pl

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
