"""What an agent wrote, read and had corrected, from whichever tables its study has."""

import polars as pl

from sim.report import blocks
from sim.report.address import Address
from sim.report.blocks import Block
from sim.report.reader import RunReader, among, clipped, paged
from sim.report.views.threads import ORIGINS
from storage.tables import Row

_NOTHING = pl.lit(None, pl.String)
_COLUMNS = {
    "agent_id": pl.col("agent_id"),
    "arm": pl.col("arm").fill_null(""),
    "tick": pl.col("tick"),
    "text": pl.col("text"),
    "context": _NOTHING,
    "view": _NOTHING,
    "key": _NOTHING,
}
_IN_A_THREAD = {"agent_id": pl.col("author_id"), "view": pl.lit("threads"), "key": pl.col("post_id")}
WRITTEN_IN = {
    "comments": _IN_A_THREAD,
    "posts": _IN_A_THREAD | {"context": pl.format("Its own post: {}", "title")},
    "utterances": {"view": pl.lit("dialogues"), "key": pl.col("dialogue_id")},
    "responses": {"context": pl.col("event")},
    "replies": {"context": pl.col("line")},
    "imitations": {
        "arm": pl.concat_str(
            "method", "model", pl.col("defence").replace("none", None), separator=", ", ignore_nulls=True
        ),
        "context": pl.format("The real user wrote: {}", "true_text"),
    },
}
"""The tables that hold agents' texts, and how each differs from the usual columns."""

_READ_CHARACTERS = 240


def writings(reader: RunReader, place: int) -> pl.LazyFrame:
    """Return all that the agents of a place wrote."""
    parts = [pl.LazyFrame(schema={name: pl.Int64 if name == "tick" else pl.String for name in _COLUMNS})]
    for table in filter(reader.has, WRITTEN_IN):
        rows = reader.at(table, place)
        own = rows.filter(origin="agent") if table in ("comments", "posts") else rows
        parts.append(own.select(**_COLUMNS | WRITTEN_IN[table]))
    return pl.concat(parts)


def wrote(reader: RunReader, at: Address, own: pl.Expr) -> list[Row]:
    """Return a page of what some agents wrote in each arm."""
    rows = writings(reader, at.place).filter(own).sort("tick", maintain_order=True)
    found = reader.read(paged(rows, ["agent_id", "arm"], at.start, reader.limits.rows))
    threads = _items(reader, at, "posts", "post_id", {row["key"] for row in found if row["view"] == "threads"})
    return [row | {"title": threads.get((row["arm"], row["key"]), {}).get("title")} for row in found]


def read(reader: RunReader, at: Address, own: pl.Expr) -> list[Row]:
    """Return a page of what some agents read in each arm: not the titles that they scrolled past."""
    if not reader.has("exposures"):
        return []
    rows = reader.at("exposures", at.place).filter(own, pl.col("via") != "feed").sort("tick", maintain_order=True)
    found = reader.read(paged(rows, ["agent_id", "arm"], at.start, reader.limits.rows))
    posts = _items(reader, at, "posts", "post_id", {row["post_id"] for row in found})
    comments = _items(reader, at, "comments", "comment_id", {row["comment_id"] for row in found})

    def with_item(row: Row) -> Row:
        post = posts.get((row["arm"], row["post_id"]), {})
        item = comments.get((row["arm"], row["comment_id"]), {}) if row["comment_id"] else post
        return row | {"title": post.get("title"), "item": item}

    return list(map(with_item, found))


def _items(reader: RunReader, at: Address, table: str, key: str, ids: set[str | None]) -> dict[tuple[str, str], Row]:
    if not (ids and reader.has(table)):
        return {}
    rows = (
        reader.at(table, at.place)
        .filter(among(key, ids))
        .select("arm", key, "author_id", "origin", pl.col("^(title|text)$"))
    )
    return {(row["arm"], row[key]): row for row in clipped(rows, _READ_CHARACTERS).collect().to_dicts()}


def corrections(reader: RunReader, at: Address, own: pl.Expr) -> list[Row]:
    """Return every rewrite by the corrector, with its draft."""
    if not reader.has("critiques"):
        return []
    critiques, key = reader.at("critiques", at.place).filter(own), ["agent_id", "arm", "tick"]
    drafts = critiques.filter(stage="draft").select(*key, draft="text", draft_pcc="pcc")
    rewrites = critiques.filter(pl.col("stage") != "draft").select(*key, "stage", "kept", "text", "pcc")
    return reader.read(rewrites.join(drafts, on=key, nulls_equal=True).sort("tick", "arm", "stage"))


def written_quote(row: Row, place: int) -> Block:
    """Show one row of `wrote`."""
    where = row["key"] and blocks.link(row["title"] or row["key"], Address(row["view"], place, row["key"]))
    return blocks.quote([f"tick {row['tick']}", where], row["text"], "agent", row["context"])


def read_quote(row: Row, place: int) -> Block:
    """Show one row of `read`."""
    item, thread = row["item"], blocks.link(row["title"] or row["post_id"], Address("threads", place, row["post_id"]))
    words, style = ORIGINS.get(item.get("origin"), ("", ""))
    author = item.get("author_id")
    by = blocks.agent_link(author, place, {}) if style == "agent" else author
    byline = [f"tick {row['tick']}", by, words and blocks.badge(words, style), thread]
    return blocks.quote(byline, item.get("text") or item.get("title"), style)


def correction(row: Row) -> Block:
    """Show one row of `corrections`."""
    before, after = ("not measured" if row[name] is None else f"{row[name]:.2f}" for name in ("draft_pcc", "pcc"))
    byline = [
        f"tick {row['tick']}",
        row["arm"],
        f"coherence from {before} to {after}",
        "kept" if row["kept"] else "not kept",
    ]
    return blocks.quote(byline, row["text"], "agent", f"The draft: {row['draft']}")
