"""How the run was made, and what it cost."""

import json
from collections.abc import Iterator

import polars as pl

from sim.report import blocks
from sim.report.blocks import Address, Block
from sim.report.estimates import Estimates
from sim.report.prose.methods import methods
from sim.report.reader import RunReader, clipped

_MOST_SETTINGS = 400


def page(reader: RunReader, _: Address) -> Iterator[Block | None]:
    """Yield the methods text, the settings, and the calls that were paid for."""
    yield blocks.title("Methods")
    yield {"type": "copyable", "paragraphs": methods(Estimates(reader))}
    yield blocks.section("Settings that differ from the defaults", _settings(reader), "folded")
    yield blocks.section("Cost", _cost(reader))


def _settings(reader: RunReader) -> Iterator[Block | None]:
    settings = [(key, value) for key, value in reader.info["identity"].items() if value != "present"]
    rows = ([key, json.dumps(value, ensure_ascii=False).strip('"')[:300]] for key, value in settings[:_MOST_SETTINGS])
    yield blocks.table(["key", "value"], rows)
    yield blocks.aside(
        "A file stands as a hash of its content, and a list of sections as its length. run.json has all."
    )


def _cost(reader: RunReader) -> Iterator[Block | None]:
    if not reader.has("calls"):
        yield blocks.text("This run called no model.")
        return
    purpose = pl.col("purpose").str.split("/").list.last().str.split(":").list.first()
    paid = reader.scan("calls").filter(pl.col("call_id").hash().is_first_distinct()).group_by("model", purpose)
    totals = paid.agg(pl.len(), (pl.col("outcome") != "ok").sum(), pl.sum("prompt_tokens"), pl.sum("completion_tokens"))
    rows = clipped(totals.sort("model", "purpose"), 120).collect().rows()
    numbers = ["calls", "failed", "tokens read", "tokens written"]
    yield blocks.table(["model", "purpose", *numbers], ([*r[:2], *(f"{n:,}" for n in r[2:])] for r in rows), numbers)
    if cost := reader.info.get("cost"):
        yield blocks.text(f"At the scenario's prices, these calls cost {cost:,.2f}.")
