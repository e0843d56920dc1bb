"""Facts about a run, and ways to write its settings, that several sentences need."""

import polars as pl

from sim.report.reader import RunReader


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
