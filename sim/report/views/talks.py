"""Dialogues between two agents, and a character's conversations with a visitor, each in the order spoken."""

from collections.abc import Iterator, Sequence

import polars as pl

from sim.analysis.reader import grouped
from sim.report import blocks
from sim.report.blocks import Address, Block
from sim.report.reader import PageReader, among
from sim.report.views.listing import Listing, Pages
from storage.tables import Row

_ENDINGS = {"marker": "A speaker ended it.", "limit": "It reached the limit of turns."}
_CONVERSATION = pl.format("{}/{}", "agent_id", "conversation")


def _named(reader: PageReader, place: int, column: str) -> pl.Expr:
    """Return a column of agents' ids as their names, where they have any."""
    return pl.col(column).replace(*reader.at("agents", place).drop_nulls("name").select("agent_id", "name").collect())


def _dialogue_index(reader: PageReader, place: int) -> pl.LazyFrame:
    rows = reader.at("dialogues", place).sort(pl.col("arm") != "full", maintain_order=True)
    return rows.unique("dialogue_id", keep="first", maintain_order=True).select(
        key="dialogue_id",
        topic="topic",
        speakers=pl.format("{} and {}", *(_named(reader, place, role) for role in ("opener_id", "partner_id"))),
        passed=pl.when("passed").then(pl.lit("yes")).otherwise(pl.lit("no")),
        turns="turns",
    )


def _dialogue_pages(reader: PageReader, at: Address, keys: Sequence[str]) -> Pages:
    here = among("dialogue_id", keys)
    dialogues = reader.rows("dialogues", at.place, here)
    verdicts = grouped(reader.rows("portrayals", at.place, here, pl.col("level").is_not_null()), "dialogue_id", "arm")
    names = reader.names(at.place, (row[role] for row in dialogues for role in ("opener_id", "partner_id")))

    def speaker(agent: str) -> Block:
        return blocks.agent_link(agent, at.place, names)

    def arm(row: Row) -> Iterator[Block | None]:
        for turn, words in enumerate(row["texts"]):
            who = speaker(row["partner_id" if turn % 2 else "opener_id"])
            yield blocks.quote([who], words, "partner" if turn % 2 else "agent")
        ending = _ENDINGS.get(row["ending"], f"It ended early: {row['ending']}.")
        yield blocks.aside(f"{ending} It {'passed' if row['passed'] else 'did not pass'} the back-test.")
        judged = verdicts[row["dialogue_id"], row["arm"]]
        cells = (
            [speaker(v["agent_id"]), v["trait"], v["level"], v["verdict"] or v["outcome"], v["judge"]] for v in judged
        )
        yield blocks.table(["speaker", "trait", "on its card", "verdict", "judge"], cells)

    def page(arms: list[Row]) -> list[Block | None]:
        by_name = {row["arm"]: row for row in arms}
        shown = (blocks.section(f"Arm: {name}", arm(by_name[name]), "card") for name in reader.in_order(by_name))
        return [blocks.title(arms[0]["topic"]), blocks.columns(shown, "wide")]

    return {key: page(arms) for key, arms in grouped(dialogues, "dialogue_id").items()}


def _conversation_index(reader: PageReader, place: int) -> pl.LazyFrame:
    replies = reader.at("replies", place).sort("tick", maintain_order=True)
    found = replies.group_by(key=_CONVERSATION, maintain_order=True).agg(
        pl.first("line").alias("first line"), character=pl.first("agent_id"), lines=pl.n_unique("tick")
    )
    return found.with_columns(_named(reader, place, "character"))


def _conversation_pages(reader: PageReader, at: Address, keys: Sequence[str]) -> Pages:
    replies = reader.rows("replies", at.place, _CONVERSATION.is_in(list(keys)))
    names = reader.names(at.place, (row["agent_id"] for row in replies))

    def method(rows: list[Row]) -> Iterator[Block]:
        for row in sorted(rows, key=lambda row: row["tick"]):
            yield blocks.quote(["Visitor"], row["line"], "corpus")
            who = blocks.agent_link(row["agent_id"], at.place, names)
            yield blocks.quote([who, row["outcome"] != "ok" and row["outcome"]], row["text"], "partner")

    def page(agent: str, number: int, rows: list[Row]) -> list[Block | None]:
        shown = (blocks.section(f"Method: {name}", method(own), "card") for name, own in grouped(rows, "arm").items())
        heading = blocks.title(f"Conversation {number + 1} with {names.get(agent, agent)}")
        return [heading, blocks.columns(shown, "wide")]

    conversations = grouped(replies, "agent_id", "conversation")
    return {f"{agent}/{number}": page(agent, number, rows) for (agent, number), rows in conversations.items()}


DIALOGUES = Listing("dialogues", ["dialogues"], "in the order held", _dialogue_index, _dialogue_pages)
CONVERSATIONS = Listing("conversations", ["replies"], "in the order held", _conversation_index, _conversation_pages)
