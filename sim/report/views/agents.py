"""Agents: who each is, how its beliefs and mood moved, and what it wrote, read and had corrected."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import polars as pl

from sim.analysis import wording
from sim.analysis.reader import grouped
from sim.report import blocks
from sim.report.blocks import Address, Block
from sim.report.reader import PageReader, among, paged
from sim.report.views.beliefs import links_of, what_it_did
from sim.report.views.listing import WANTED, Listing, Pages
from sim.report.views.threads import Items
from storage.tables import Row

_MOST_POINTS, _MOST_CLAIMS = 150, 6
_STATES = {
    "affect": ("Mood (affect)", "0 is miserable, 10 elated"),
    "meaning": ("Sense of meaning", "0 is pointless, 10 purposeful"),
    "strain": ("Strain", "0 is at ease, 10 overwhelmed"),
}
_PERSONA = {"innate": "Nature", "learned": "Experience", "circumstances": "Circumstances", "habits": "Writing habits"}
_NOTHING = pl.lit(None, pl.String)
_OPENED = pl.col("via") != "feed"
_BY_AN_AGENT = among("origin", ["agent", "planted"]) & ~pl.col("author_id").str.starts_with("x")
_COLUMNS = {
    "agent_id": pl.col("agent_id"),
    "arm": pl.col("arm").fill_null(""),
    "tick": pl.col("tick"),
    "text": pl.col("text"),
    "context": _NOTHING,
    **dict.fromkeys(("post_id", "comment_id", "dialogue_id"), _NOTHING),
}
_IN_A_THREAD = {"agent_id": pl.col("author_id"), "post_id": pl.col("post_id")}
_WRITTEN_IN = {
    "comments": _IN_A_THREAD | {"comment_id": pl.col("comment_id")},
    "posts": _IN_A_THREAD,
    "utterances": {"dialogue_id": pl.col("dialogue_id")},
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
    named = pl.coalesce(pl.format("{} ({})", "name", "agent_id"), "agent_id")
    # An unfinished run has no table of agents yet, and knows only those who have written.
    cast = reader.at("agents", place).join(counts, on="agent_id", how="left" if reader.has("agents") else "right")
    known = cast.select("agent_id", pl.col("texts").fill_null(0), pl.col("traits").list.join(", "), agent=named)
    persuaded = reader.at("believers", place).drop_nulls("post_id").collect()
    wanted = among("agent_id", persuaded["agent_id"]).cast(pl.Int8) + among("agent_id", persuaded["author_id"])
    ordered = known.sort("texts", "agent_id", descending=[True, False]).rename({"texts": "texts written"})
    return ordered.select(pl.col("agent_id").alias("key"), "agent", "traits", "texts written", wanted.alias(WANTED))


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
        wrote = _a_page_of(reader, at, _writings(reader, at.place).filter(own))
        read = _a_page_of(reader, at, reader.at("exposures", at.place).filter(own, _OPENED))
        links = links_of(reader, at.place, own).filter(cause="read").to_dicts()
        self._wrote, self._read, self._links = (grouped(rows, "agent_id") for rows in (wrote, read, links))
        self._items = Items.named_in(reader, at.place, [*wrote, *read, *links])
        dialogues = reader.rows("dialogues", at.place, among("dialogue_id", {row["dialogue_id"] for row in wrote}))
        self._topics = {row["dialogue_id"]: row["topic"] for row in dialogues}
        self._corrections = grouped(_corrections(reader, at, own), "agent_id")
        self.known = {*self._personas, *self._states, *self._wrote, *self._read}

    def _course(self, table: str, own: pl.Expr, *lines: str) -> list[Row]:
        """Return an agent's rows in order of time. A long line is thinned evenly, and keeps its last point."""
        turn, turns = (n.over("agent_id", *lines) for n in (pl.int_range(pl.len()), pl.len()))
        rows = self._reader.at(table, self._at.place).filter(own).sort("tick", maintain_order=True)
        return rows.filter((turns - 1 - turn) % (turns // _MOST_POINTS + 1) == 0).collect().to_dicts()

    def page(self, agent: str) -> list[Block | None]:
        at, size = replace(self._at, key=agent), self._reader.limits.rows
        corrections = self._corrections[agent]
        longest = max([len(corrections), *(row["total"] for row in (*self._wrote[agent], *self._read[agent]))])
        some = corrections[at.start : at.start + size]
        which = blocks.aside(wording.part_of(at.start, len(some), len(corrections), "corrections") + ".")
        return [
            blocks.title(self._names.get(agent, f"Agent {agent}")),
            *self._persona(agent),
            blocks.section("Who persuaded it", [self._by_arm(self._links[agent], self._link_blocks)]),
            blocks.section("Over time", [blocks.columns(self._charts(agent), "wide")]),
            blocks.section("What it wrote", [self._by_arm(self._wrote[agent], self._written_blocks)]),
            blocks.section("What it read", [self._by_arm(self._read[agent], self._read_blocks)], "folded"),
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
        arms = reader.in_order(row["arm"] or "" for row in rows)
        points = [
            {"label": reader.arm_name(row["arm"] or ""), "x": row["tick"], "value": round(row[column], 2)}
            for row in rows
            if row[column] is not None
        ]
        order = [reader.arm_name(arm) for arm in reader.arms or arms]
        who = rows and self._names.get(rows[0]["agent_id"], rows[0]["agent_id"])
        basis = f"It shows the agent {who} in {reader.place_name(self._at.place)}."
        return blocks.chart("lines", heading, points, x="tick", order=order, basis=basis, **options)

    def _by_arm(self, rows: list[Row], blocks_of: Callable[[list[Row]], Iterator[Block]]) -> Block | None:
        """Every arm of a forum has its column, so that one arm's rows never stand below another's."""
        reader, by_arm = self._reader, grouped(rows, "arm")

        def column(arm: str) -> Block | None:
            inner = blocks_of(by_arm[arm]) if by_arm[arm] else [blocks.aside("Nothing in this arm.")]
            return blocks.section(reader.arm_name(arm), inner, "card")

        return blocks.columns(map(column, reader.in_order([*reader.arms, *by_arm]))) if rows else None

    def _link_blocks(self, links: list[Row]) -> Iterator[Block]:
        for link in links:
            yield self._items.quote(link)
            yield blocks.text(f"On '{link['claim']}', it {what_it_did(link)}")

    def _written_blocks(self, rows: list[Row]) -> Iterator[Block]:
        yield blocks.aside(wording.part_of(self._at.start, len(rows), rows[0]["total"], "texts"))
        for row in rows:
            if row["post_id"]:
                yield self._items.quote(row, brief=False)
                continue
            key = row["dialogue_id"]
            where = key and blocks.link(self._topics.get(key) or key, Address("dialogues", self._at.place, key))
            yield blocks.quote([f"tick {row['tick']}", where], row["text"], "agent", row["context"])

    def _read_blocks(self, rows: list[Row]) -> Iterator[Block]:
        yield blocks.aside(wording.part_of(self._at.start, len(rows), rows[0]["total"], "items"))
        yield from (self._items.quote(row, f"read at tick {row['tick']}") for row in rows)


def _pages(reader: PageReader, at: Address, keys: Sequence[str]) -> Pages:
    agents = _Agents(reader, at, keys)
    return {key: agents.page(key) for key in keys if key in agents.known}


def _writings(reader: PageReader, place: int) -> pl.LazyFrame:
    tables = {table: reader.at(table, place) for table in _WRITTEN_IN}
    tables |= {table: tables[table].filter(_BY_AN_AGENT) for table in ("comments", "posts")}
    return pl.concat(rows.select(**_COLUMNS | _WRITTEN_IN[table]) for table, rows in tables.items())


def _a_page_of(reader: PageReader, at: Address, rows: pl.LazyFrame) -> list[Row]:
    """Return a page of each agent's rows in each arm."""
    return reader.read(paged(rows.sort("tick", maintain_order=True), ["agent_id", "arm"], at.start, reader.limits.rows))


def _corrections(reader: PageReader, at: Address, own: pl.Expr) -> list[Row]:
    """Return every rewrite by the corrector, with its draft."""
    critiques, key = reader.at("critiques", at.place).filter(own), ["agent_id", "arm", "tick"]
    drafts = critiques.filter(stage="draft").select(*key, draft="text", draft_pcc="pcc")
    rewrites = critiques.filter(pl.col("stage") != "draft").select(*key, "stage", "kept", "text", "pcc")
    return reader.read(rewrites.join(drafts, on=key, nulls_equal=True).sort("tick", "arm", "stage"))


def _correction(row: Row) -> Block:
    before, after = ("not measured" if row[name] is None else f"{row[name]:.2f}" for name in ("draft_pcc", "pcc"))
    kept = "kept" if row["kept"] else "not kept"
    byline = [f"tick {row['tick']}", row["arm"], f"coherence from {before} to {after}", kept]
    return blocks.quote(byline, row["text"], "agent", f"The draft: {row['draft']}")


AGENTS = Listing("agents", ["agents", *_WRITTEN_IN], "those who wrote most first", _index, _pages, sampled=250)
