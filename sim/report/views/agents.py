"""Agents: who each is, how its beliefs and mood moved, and what it wrote and read."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import polars as pl

from sim.report import blocks, wording
from sim.report.address import Address
from sim.report.blocks import Block
from sim.report.reader import RunReader, among, grouped
from sim.report.views import diary
from sim.report.views.shelf import Listing, Pages
from storage.tables import Row

_MOST_POINTS, _MOST_CLAIMS = 150, 6
_STATES = {
    "affect": ("Mood (affect)", "0 is miserable, 10 elated"),
    "meaning": ("Sense of meaning", "0 is pointless, 10 purposeful"),
    "strain": ("Strain", "0 is at ease, 10 overwhelmed"),
}
_PERSONA = {"innate": "Nature", "learned": "Experience", "circumstances": "Circumstances", "habits": "Writing habits"}


def _index(reader: RunReader, place: int) -> pl.LazyFrame:
    counts = diary.writings(reader, place).group_by("agent_id").agg(texts=pl.len())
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

    def __init__(self, reader: RunReader, at: Address, keys: Sequence[str]) -> None:
        self._reader, self._at = reader, at
        own = among("agent_id", keys)
        self._personas = grouped(reader.rows("agents", at.place, own), "agent_id")
        self._names = reader.names(at.place, keys)
        self._states = grouped(self._course("states", own, "arm"), "agent_id")
        self._beliefs = grouped(self._course("beliefs", own, "arm", "claim"), "agent_id")
        self._bans = grouped(reader.rows("interventions", at.place, own), "agent_id")
        self._wrote = grouped(diary.wrote(reader, at, own), "agent_id")
        self._read = grouped(diary.read(reader, at, own), "agent_id")
        self._corrections = grouped(diary.corrections(reader, at, own), "agent_id")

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
            blocks.columns([*self._belief_charts(agent), *self._state_charts(agent)]),
            blocks.section("What it wrote", [self._by_arm(self._wrote[agent], "texts", diary.written_quote)]),
            blocks.section("What it read", [self._by_arm(self._read[agent], "items", diary.read_quote)], "folded"),
            blocks.section("Corrections", [which, *map(diary.correction, some)] if some else []),
            blocks.pager(at, size, longest),
        ]

    def _persona(self, agent: str) -> Iterator[Block]:
        if not self._reader.run.finished:
            yield blocks.aside("Its persona is shown once the run has finished.")
        for persona in self._personas[agent][:1]:
            yield blocks.text(*(blocks.badge(trait) for trait in persona["traits"] or ()))
            for column, heading in _PERSONA.items():
                if words := " ".join(persona[column] or ()):
                    yield blocks.text(
                        {"text": f"{heading}. ", "strong": True}, words[: 4 * self._reader.limits.characters]
                    )
        for row in self._bans[agent][: self._reader.limits.rows]:
            event = "Banned" if row["kind"] == "ban" else wording.capital(row["kind"].replace("_", " "))
            yield blocks.text(f"{event} at tick {row['tick']} in the arm '{row['arm']}'.", style="note")

    def _belief_charts(self, agent: str) -> Iterator[Block | None]:
        for claim, rows in list(grouped(self._beliefs[agent], "claim").items())[:_MOST_CLAIMS]:
            yield self._chart(
                f"Position on '{claim}'", rows, "position", y="0 is against, 100 for", domain=[0, 100], steps=True
            )

    def _state_charts(self, agent: str) -> Iterator[Block | None]:
        marks = sorted({row["tick"] for row in self._corrections[agent]})
        caption = f"Dashed lines mark the {wording.counted(len(marks), 'ticks')} with a correction." if marks else None
        for column, (heading, scale) in _STATES.items():
            yield self._chart(
                heading, self._states[agent], column, y=scale, domain=[0, 10], marks=marks, caption=caption
            )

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


def _pages(reader: RunReader, at: Address, keys: Sequence[str]) -> Pages:
    agents = _Agents(reader, at, keys)
    return {key: agents.page(key) for key in keys if agents.knows(key)}


AGENTS = Listing("agents", ["agents", *diary.WRITTEN_IN], "those who wrote most first", _index, _pages)
