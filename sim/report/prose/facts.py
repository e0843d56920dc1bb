"""Facts about a run, and ways to write its settings, that several sentences need."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

import polars as pl

from sim.report.reader import RunReader
from sim.report.wording import listed

Keys: TypeAlias = Mapping[str, Any]
"""A section of the scenario, as run.json holds it."""
Sentences: TypeAlias = Iterator[object]
"""A paragraph. Whatever is no text is left out, so a sentence can stand behind `condition and`."""


def agent_count(reader: RunReader, table: str = "agents") -> int:
    """Return the number of agents in a table; in a sweep, that of the variant with the most."""
    if not reader.has(table):
        return 0
    return int(reader.scan(table).group_by("variant").agg(pl.n_unique("agent_id")).collect()["agent_id"].max())  # type: ignore[arg-type]


def models(reader: RunReader) -> list[str]:
    """Return the models that were called."""
    if not reader.has("calls"):
        return []
    return reader.scan("calls").select(pl.col("model").unique().sort().str.head(120)).collect()["model"].to_list()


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
