"""Codes: how often each was given, before and after correction, and texts to check the coder by."""

from collections.abc import Iterator

import polars as pl

from sim.analysis.reader import grouped
from sim.report import blocks
from sim.report.blocks import Address, Block
from sim.report.reader import PageReader, among
from sim.report.views import results
from storage.tables import Row

TABLES = ("codes", "added_codes")
_LABEL = ("code", "label")
_EXAMPLES = 3
_CAPTION = "The coder's errors bias a share, until a labelled sample corrects it. Lines are 95% intervals."


def exists(reader: PageReader) -> bool:
    """Say whether any text has a code."""
    return any(map(reader.has, TABLES))


def page(reader: PageReader, at: Address) -> Iterator[Block | None]:
    """Yield each code's shares over all seeds, and in a forum some coded comments from one place."""
    examples = grouped(_drawn(reader, at.place) if reader.has("comments") else [], "code")
    how = blocks.aside(f"Comments drawn by lot from {reader.place_name(at.place)}, for each of the coder's labels.")
    yield blocks.title("Codes")
    yield blocks.columns([reader.place_picker(at)], "controls")
    for code in _coded(reader, at.place).select(pl.col("code").unique().sort()).collect()["code"]:
        pictures = blocks.columns(_shares(reader, code) if reader.run.finished else (), "wide")
        cards = [_card(label, rows, at.place) for label, rows in grouped(examples[code], "label").items()]
        yield blocks.section(f"The code '{code}'", [pictures, how if cards else None, blocks.columns(cards)])


def _coded(reader: PageReader, place: int) -> pl.LazyFrame:
    """Return the codes of a place's items, whether the run gave them or a later command."""
    return pl.concat(reader.at(table, place) for table in TABLES if reader.has(table))


def _shares(reader: PageReader, code: str) -> Iterator[Block | None]:
    metrics = reader.whole["metric"].unique(maintain_order=True)
    named = (metric for metric in metrics if metric.partition("=")[0] == f"code_{code}")
    for metric in named:
        definition = reader.define(metric)
        series = {"as coded": reader.estimates(metric), "corrected": reader.estimates(f"corrected_{metric}")}
        yield results.side_by_side(reader, definition.title.removesuffix(", uncorrected"), series, definition, _CAPTION)
        if course := results.course(reader, metric, "tick"):
            yield course | {"title": f"{definition.title}, over time"}


def _drawn(reader: PageReader, place: int) -> list[Row]:
    """Return a few comments for each code and label. One that several arms share is drawn once."""
    given = _coded(reader, place).drop_nulls(["comment_id", "label"]).with_columns(total=pl.len().over(_LABEL))
    shuffled = given.sort(pl.col("comment_id").hash(0), "arm")
    distinct = shuffled.unique([*_LABEL, "comment_id"], keep="first", maintain_order=True)
    drawn = distinct.group_by(_LABEL).head(_EXAMPLES).sort(_LABEL, maintain_order=True).collect()
    comments = reader.rows("comments", place, among("comment_id", drawn["comment_id"]))
    texts = {(row["arm"], row["comment_id"]): row["text"] for row in comments}
    return [row | {"text": texts.get((row["arm"], row["comment_id"]))} for row in drawn.to_dicts()]


def _card(label: str, rows: list[Row], place: int) -> Block | None:
    def quote(row: Row) -> Block:
        thread = blocks.item_link("its thread", place, row)
        return blocks.quote([row["arm"], row["instrument"], thread], row["text"], "agent")

    count = blocks.aside(f"{len(rows)} of {rows[0]['total']:,} comments, over all arms")
    return blocks.section(f"Coded '{label}'", [count, *map(quote, rows)], "card")
