"""Codes: how often each was given, before and after correction, and texts to check the coder by."""

from collections.abc import Iterator

import polars as pl

from sim.report import blocks
from sim.report.address import Address
from sim.report.blocks import Block
from sim.report.estimates import Estimates
from sim.report.reader import Reader, among, grouped
from sim.report.views import charts

_TABLES = ("codes", "added_codes")
_EXAMPLES, _MOST_LABELS = 3, 8
_CAPTION = "The coder's errors bias a share, until a labelled sample corrects it. Lines are 95% intervals."


def exists(reader: Reader) -> bool:
    """Say whether any text has a code."""
    return any(map(reader.has, _TABLES))


def coded(reader: Reader, place: int) -> pl.LazyFrame:
    """Return the codes of a place's items, whether the run gave them or a later command."""
    return pl.concat(reader.at(table, place) for table in _TABLES if reader.has(table))


def page(reader: Reader, at: Address) -> Iterator[Block | None]:
    """Yield each code's shares over all seeds, and examples from one place."""
    estimates = Estimates(reader) if reader.run.finished else None
    yield blocks.title("Codes")
    yield blocks.columns([reader.place_picker(at)], "controls")
    for code, labels in _examples(reader, at).items():
        pictures = blocks.columns(_shares(estimates, code) if estimates else (), "wide")
        how = blocks.aside(f"Texts drawn by lot from {reader.place_name(at.place)}, for each of the coder's labels.")
        yield blocks.section(f"The code '{code}'", [pictures, how, blocks.columns(labels[:_MOST_LABELS])])


def _shares(estimates: Estimates, code: str) -> Iterator[Block | None]:
    named = (
        metric
        for metric in estimates.whole["metric"].unique(maintain_order=True)
        if metric.partition("=")[0] == f"code_{code}"
    )
    for metric in named:
        definition = estimates.reader.define(metric)
        series = {"as coded": estimates.of(metric), "corrected": estimates.of(f"corrected_{metric}")}
        yield charts.side_by_side(definition.title.removesuffix(", uncorrected"), series, definition, _CAPTION)
        if course := charts.course(estimates, metric, "tick"):
            yield course | {"title": f"{definition.title}, over time"}


def _examples(reader: Reader, at: Address) -> dict[str, list[Block | None]]:
    """Return for each code a card of examples for each label."""
    given = (
        coded(reader, at.place).drop_nulls(["comment_id", "label"]).with_columns(total=pl.len().over("code", "label"))
    )
    lots = given.sort("arm", "comment_id").unique(["code", "label", "comment_id"], keep="first", maintain_order=True)
    drawn = (
        lots.sort(pl.col("comment_id").hash(0))
        .group_by("code", "label")
        .head(_EXAMPLES)
        .sort("code", "label")
        .collect()
    )
    comments = reader.rows("comments", at.place, among("comment_id", drawn["comment_id"]))
    texts = {(row["arm"], row["comment_id"]): row["text"] for row in comments}
    cards: dict[str, list[Block | None]] = {}
    for (code, label), rows in grouped(drawn.to_dicts(), "code", "label").items():
        quotes = (
            blocks.quote(
                [
                    row["arm"],
                    row["instrument"],
                    blocks.link("its thread", Address("threads", at.place, row["post_id"])),
                ],
                texts.get((row["arm"], row["comment_id"])),
                "agent",
            )
            for row in rows
        )
        count = blocks.aside(f"{len(rows)} of {rows[0]['total']:,} comments, over all arms")
        cards.setdefault(code, []).append(blocks.section(f"Coded '{label}'", [count, *quotes], "card"))
    return cards
