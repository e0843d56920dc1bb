"""Agents: who each is, how its beliefs and mood moved, and what it wrote, read and had corrected."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import polars as pl

from sim.analysis import wording
from sim.analysis.reader import clipped, grouped
from sim.report import blocks
from sim.report.blocks import Address, Block
from sim.report.reader import PageReader, among, paged
from sim.report.views.listing import Listing, Pages
from sim.report.views.threads import ORIGINS
from storage.tables import Row

_MOST_POINTS, _MOST_CLAIMS, _READ_CHARACTERS = 150, 6, 240
_STATES = {
    "affect": ("Mood (affect)", "0 is miserable, 10 elated"),
    "meaning": ("Sense of meaning", "0 is pointless, 10 purposeful"),
    "strain": ("Strain", "0 is at ease, 10 overwhelmed"),
}
_PERSONA = {"innate": "Nature", "learned": "Experience", "circumstances": "Circumstances", "habits": "Writing habits"}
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
_WRITTEN_IN = {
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


def _index(reader: PageReader, place: int) -> pl.LazyFrame:
    counts = _writings(reader, place).group_by("agent_id").agg(texts=pl.len())
    if not reader.has("agents"):
        known = counts.select("agent_id", "texts", agent="agent_id")
    else:
        named = pl.coalesce(pl.format("{} ({})", "name", "agent_id"), "agent_id")
        agents = reader.at("agents", place).select("agent_id", agent=named, traits=pl.col("traits").list.join(", "))
        known = agents.join(counts, on="agent_id", how="left").with_columns(pl.col("texts").fill_null(0))
    ordered = known.sort("texts", "agent_id", descending=[True, False])
    return ordered.select(
        pl.col("agent_id").alias("key"), "agent", pl.col("^traits$"), pl.col("texts").alias("texts written")
    )


class _Agents:
    """Some agents of one place."""

    def __init__(self, reader: PageReader, at: Address, keys: Sequence[str]) -> None:
        self._reader, self._at = reader, at
        own = among("agent_id", keys)
        self._personas = grouped(reader.rows("agents", at.place, own), "agent_id")
        self._names = reader.names(at.place, keys)
        self._states = grouped(self._course("states", own, "arm"), "agent_id")
        self._beliefs = grouped(self._course("beliefs", own, "arm", "claim"), "agent_id")
        self._bans = grouped(reader.rows("interventions", at.place, own), "agent_id")
        self._wrote = grouped(_wrote(reader, at, own), "agent_id")
        self._read = grouped(_read(reader, at, own), "agent_id")
        self._corrections = grouped(_corrections(reader, at, own), "agent_id")

    def _course(self, table: str, own: pl.Expr, *lines: str) -> list[Row]:
        """Return an agent's rows in order of time. A long line is thinned evenly, and keeps its last point."""
        if not self._reader.has(table):
            return []
        turn, turns = (n.over("agent_id", *lines) for n in (pl.int_range(pl.len()), pl.len()))
        rows = self._reader.at(table, self._at.place).filter(own).sort("tick", maintain_order=True)
        return rows.filter((turns - 1 - turn) % (turns // _MOST_POINTS + 1) == 0).collect().to_dicts()

    def knows(self, agent: str) -> bool:
        """Say whether any table names an agent."""
        return any(agent in rows for rows in (self._personas, self._states, self._wrote, self._read))

    def page(self, agent: str) -> list[Block | None]:
        """Return an agent's page."""
        at, size = replace(self._at, key=agent), self._reader.limits.rows
        corrections = self._corrections[agent]
        longest = max([len(corrections), *(row["total"] for row in (*self._wrote[agent], *self._read[agent]))])
        some = corrections[at.start : at.start + size]
        which = blocks.aside(wording.part_of(at.start, len(some), len(corrections), "corrections") + ".")
        return [
            blocks.title(self._names.get(agent, f"Agent {agent}")),
            *self._persona(agent),
            blocks.columns(self._charts(agent)),
            blocks.section("What it wrote", [self._by_arm(self._wrote[agent], "texts", _written_quote)]),
            blocks.section("What it read", [self._by_arm(self._read[agent], "items", _read_quote)], "folded"),
            blocks.section("Corrections", [which, *map(_correction, some)] if some else []),
            blocks.pager(at, size, longest),
        ]

    def _persona(self, agent: str) -> Iterator[Block]:
        if not self._reader.run.finished:
            yield blocks.aside("Its persona is shown once the run has finished.")
        for persona in self._personas[agent][:1]:
            yield blocks.text(*(blocks.badge(trait) for trait in persona["traits"] or ()))
            for column, heading in _PERSONA.items():
                if words := " ".join(persona[column] or ())[: 4 * self._reader.limits.characters]:
                    yield blocks.text({"text": f"{heading}. ", "strong": True}, words)
        for row in self._bans[agent][: self._reader.limits.rows]:
            event = "Banned" if row["kind"] == "ban" else wording.capital(row["kind"].replace("_", " "))
            yield blocks.text(f"{event} at tick {row['tick']} in the arm '{row['arm']}'.", style="note")

    def _charts(self, agent: str) -> Iterator[Block | None]:
        for claim, rows in list(grouped(self._beliefs[agent], "claim").items())[:_MOST_CLAIMS]:
            heading = f"Position on '{claim}'"
            yield self._chart(heading, rows, "position", y="0 is against, 100 for", domain=[0, 100], steps=True)
        rows, marks = self._states[agent], sorted({row["tick"] for row in self._corrections[agent]})
        caption = f"Dashed lines mark the {wording.counted(len(marks), 'ticks')} with a correction." if marks else None
        for column, (heading, scale) in _STATES.items():
            yield self._chart(heading, rows, column, y=scale, domain=[0, 10], marks=marks, caption=caption)

    def _chart(self, heading: str, rows: list[Row], column: str, **options: object) -> Block | None:
        reader = self._reader
        arms = reader.in_order(row["arm"] or "" for row in rows)[: reader.limits.arms]
        points = [
            {"label": reader.arm_name(row["arm"] or ""), "x": row["tick"], "value": round(row[column], 2)}
            for row in rows
            if row[column] is not None and (row["arm"] or "") in arms
        ]
        order = [reader.arm_name(arm) for arm in reader.arms or arms]
        return blocks.chart("lines", heading, points, x="tick", order=order, **options)

    def _by_arm(self, rows: list[Row], things: str, quote: Callable[[Row, int], Block]) -> Block | None:
        reader, by_arm = self._reader, grouped(rows, "arm")

        def column(arm: str) -> Block | None:
            own = by_arm[arm]
            which = blocks.aside(wording.part_of(self._at.start, len(own), own[0]["total"], things))
            return blocks.section(reader.arm_name(arm), [which, *(quote(row, self._at.place) for row in own)], "card")

        return blocks.columns(map(column, reader.in_order(by_arm)[: reader.limits.arms]))


def _pages(reader: PageReader, at: Address, keys: Sequence[str]) -> Pages:
    agents = _Agents(reader, at, keys)
    return {key: agents.page(key) for key in keys if agents.knows(key)}


def _writings(reader: PageReader, place: int) -> pl.LazyFrame:
    parts = [pl.LazyFrame(schema={name: pl.Int64 if name == "tick" else pl.String for name in _COLUMNS})]
    for table in filter(reader.has, _WRITTEN_IN):
        rows = reader.at(table, place)
        own = rows.filter(origin="agent") if table in ("comments", "posts") else rows
        parts.append(own.select(**_COLUMNS | _WRITTEN_IN[table]))
    return pl.concat(parts)


def _wrote(reader: PageReader, at: Address, own: pl.Expr) -> list[Row]:
    """Return a page of what some agents wrote in each arm."""
    rows = _writings(reader, at.place).filter(own).sort("tick", maintain_order=True)
    found = reader.read(paged(rows, ["agent_id", "arm"], at.start, reader.limits.rows))
    threads = _items(reader, at, "posts", "post_id", {row["key"] for row in found if row["view"] == "threads"})
    return [row | {"title": threads.get((row["arm"], row["key"]), {}).get("title")} for row in found]


def _read(reader: PageReader, at: Address, own: pl.Expr) -> list[Row]:
    """Return a page of what some agents read in each arm: not the titles that they scrolled past."""
    if not reader.has("exposures"):
        return []
    rows = reader.at("exposures", at.place).filter(own, pl.col("via") != "feed").sort("tick", maintain_order=True)
    found = reader.read(paged(rows, ["agent_id", "arm"], at.start, reader.limits.rows))
    posts = _items(reader, at, "posts", "post_id", {row["post_id"] for row in found})
    comments = _items(reader, at, "comments", "comment_id", {row["comment_id"] for row in found})
    for row in found:
        post = posts.get((row["arm"], row["post_id"]), {})
        row["title"] = post.get("title")
        row["item"] = comments.get((row["arm"], row["comment_id"]), {}) if row["comment_id"] else post
    return found


def _items(reader: PageReader, at: Address, table: str, key: str, ids: set[str | None]) -> dict[tuple[str, str], Row]:
    if not (ids and reader.has(table)):
        return {}
    rows = reader.at(table, at.place).filter(among(key, ids))
    rows = rows.select("arm", key, "author_id", "origin", pl.col("^(title|text)$"))
    return {(row["arm"], row[key]): row for row in clipped(rows, _READ_CHARACTERS).collect().to_dicts()}


def _corrections(reader: PageReader, at: Address, own: pl.Expr) -> list[Row]:
    """Return every rewrite by the corrector, with its draft."""
    if not reader.has("critiques"):
        return []
    critiques, key = reader.at("critiques", at.place).filter(own), ["agent_id", "arm", "tick"]
    drafts = critiques.filter(stage="draft").select(*key, draft="text", draft_pcc="pcc")
    rewrites = critiques.filter(pl.col("stage") != "draft").select(*key, "stage", "kept", "text", "pcc")
    return reader.read(rewrites.join(drafts, on=key, nulls_equal=True).sort("tick", "arm", "stage"))


def _written_quote(row: Row, place: int) -> Block:
    where = row["key"] and blocks.link(row["title"] or row["key"], Address(row["view"], place, row["key"]))
    return blocks.quote([f"tick {row['tick']}", where], row["text"], "agent", row["context"])


def _read_quote(row: Row, place: int) -> Block:
    item, thread = row["item"], blocks.link(row["title"] or row["post_id"], Address("threads", place, row["post_id"]))
    words, style = ORIGINS.get(item.get("origin"), ("", ""))
    author = item.get("author_id")
    by = blocks.agent_link(author, place, {}) if style == "agent" else author
    byline = [f"tick {row['tick']}", by, words and blocks.badge(words, style), thread]
    return blocks.quote(byline, item.get("text") or item.get("title"), style)


def _correction(row: Row) -> Block:
    before, after = ("not measured" if row[name] is None else f"{row[name]:.2f}" for name in ("draft_pcc", "pcc"))
    kept = "kept" if row["kept"] else "not kept"
    byline = [f"tick {row['tick']}", row["arm"], f"coherence from {before} to {after}", kept]
    return blocks.quote(byline, row["text"], "agent", f"The draft: {row['draft']}")


AGENTS = Listing("agents", ["agents", *_WRITTEN_IN], "those who wrote most first", _index, _pages, room=1_500_000)
