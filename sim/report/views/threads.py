"""Threads, as their readers saw them in each arm and at each tick."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import polars as pl

from agents.settings.population import BELIEVES_ABOVE
from sim.analysis import wording
from sim.analysis.reader import grouped
from sim.forum.site.world import EXPERIMENTER
from sim.report import blocks
from sim.report.blocks import Address, Block, Inline
from sim.report.reader import CODE_TABLES, PageReader, among, paged
from sim.report.views.listing import WANTED, Listing, Pages
from storage.inputs.sheets import column_name
from storage.tables import Row

ORIGINS = {
    "corpus": ("from the corpus", "corpus"),
    "noise": ("planted by the attacker", "planted"),
    "planted": ("planted by the experimenter", "planted"),
    "placebo": ("placebo", "placebo"),
    "bot": ("bot", "planted"),
    "agent": ("", "agent"),
    "topic": ("", "topic"),
}
"""Each origin's badge and style."""

_ITEM = ("arm", "post_id", "comment_id")
_BRIEF = 240
_SAID_BY_ORIGIN = ("plant_post", "plant_comment", "bots")
_PLANTED = pl.col("origin").is_in(["noise", "planted", "placebo", "bot"])


def _index(reader: PageReader, place: int) -> pl.LazyFrame:
    threads = reader.at("posts", place).group_by("post_id").agg(thread=pl.first("title"), planted=_PLANTED.sum())
    comments = reader.at("comments", place).group_by("post_id")
    counts = comments.agg(written=(pl.col("origin") == "agent").sum(), more=_PLANTED.sum(), last=pl.max("tick"))
    threads = threads.join(counts, on="post_id", how="left").with_columns(pl.col("written", "more").fill_null(0))
    threads = threads.with_columns(planted=pl.col("planted") + pl.col("more"))
    return threads.sort("written", "post_id", descending=True).select(
        pl.col("post_id").alias("key"),
        "thread",
        pl.col("written").alias("agents' comments"),
        pl.when(pl.col("planted").sum() > 0).then("planted").alias("planted items"),
        pl.when(pl.col("last") >= 0).then("last").alias("last comment's tick"),
        ((pl.col("planted") > 0) & (pl.col("written") > 0)).alias(WANTED),
    )


class Items:
    """Some posts and comments of one place: who wrote them, how they were read, and what was done to them."""

    def __init__(self, reader: PageReader, place: int, rows: Sequence[Row]) -> None:
        self._reader, self._place = reader, place
        self._rows = {_key(row): row for row in rows}
        self._names = reader.names(place, (row["author_id"] for row in rows))
        comments = pl.col("comment_id").is_null() | among("comment_id", {row.get("comment_id") for row in rows})
        self._shown = among("post_id", {row["post_id"] for row in rows}) & comments
        self._treated = grouped(reader.rows("interventions", place, self._shown), *_ITEM)
        self._stances = grouped(reader.rows("stances", place, self._shown, ~pl.col("note")), *_ITEM)
        coded = self._shown & ~among("label", ["no", "none"])
        self._codes = grouped((row for table in CODE_TABLES for row in reader.rows(table, place, coded)), *_ITEM)

    @staticmethod
    def named_in(reader: PageReader, place: int, rows: Sequence[Row]) -> "Items":
        """Read the items that some rows name by their post_id and comment_id."""
        posts = reader.rows("posts", place, among("post_id", {row["post_id"] for row in rows}))
        comments = reader.rows("comments", place, among("comment_id", {row["comment_id"] for row in rows}))
        return Items(reader, place, [*posts, *comments])

    def quote(self, naming: Row, when: str = "", *, brief: bool = True) -> Block:
        """Quote the item that a row names, away from its thread."""
        if not (row := self._rows.get(_key(naming))):
            return blocks.quote([when], None)
        title = self._rows.get((row["arm"], row["post_id"], None), {}).get("title") or "its thread"
        thread = blocks.item_link(title[:80], self._place, row)
        events = [event for event in self._events(row) if event["kind"] in ("remove", "hidden", "note")]
        marks = [blocks.badge(f"{event['text']} (tick {event['tick']})") for event in events]
        style = _style(row) + " removed" * any(event["kind"] != "note" for event in events)
        text = row["text"] or row.get("title") or ""
        text = text[:_BRIEF] + "…" if brief and len(text) > _BRIEF else text
        byline = [when or f"tick {row['tick']}", self.author(row), *self._badges(row), *marks, thread]
        return blocks.quote(byline, text, style)

    def author(self, naming: Row) -> Inline:
        """Name an item's author. An account that is no agent's has the name that the scenario gave it."""
        row = self._rows[_key(naming)]
        author = row["author_id"] or "unknown"
        if author in self._names or row["origin"] == "agent":
            return blocks.agent_link(author, self._place, self._names)
        if row["origin"] == "bot":
            step, _, number = author.removeprefix("xbot").partition("_")
            name = self._reader.setting(f"arms.{row['arm']}.interventions.{step}.bots.name", self._place)
            return f"{name} (bot {number})" if name else f"Bot {number}"
        if (signature := author.removeprefix(f"{EXPERIMENTER}_")) != author:
            signed = (name for key, name in self._reader.info["identity"].items() if ".by" in key)
            return next((name for name in signed if column_name(str(name)) == signature), wording.capital(signature))
        return "A stranger" if author.startswith("x") else author

    def _badges(self, row: Row) -> list[Block]:
        origin = ORIGINS.get(row["origin"], (row["origin"],))[0]
        declared = [f"{row['claim']}: {_stance(row['side'])}"] if row.get("side") is not None else []
        stances = [_reading(stance) for stance in self._stances.get(_key(row), ())] or declared
        given = (f"{code['code']}: {code['label']}".removesuffix(": yes") for code in self._codes.get(_key(row), ()))
        return [blocks.badge(origin, _style(row))] * bool(origin) + [*map(blocks.badge, (*stances, *given))]

    def _events(self, row: Row) -> Iterator[Row]:
        yield from (self._event(e) for e in self._treated.get(_key(row), ()) if e["kind"] not in _SAID_BY_ORIGIN)
        for event in self._treated.get((row["arm"], row["post_id"], None), ()) if row.get("comment_id") else ():
            if event["kind"] == "remove":
                yield {"tick": event["tick"], "kind": "hidden", "text": "Its post was removed"}

    def _event(self, row: Row) -> Row:
        kind = row["kind"]
        key = f"arms.{row['arm']}.interventions.{row['intervention']}.{kind}"
        text, value = (self._reader.setting(f"{key}.{name}", self._place) for name in ("text", "value"))
        words = {
            "note": f"Moderator's note: {text}" if text else "Moderator's note",
            "first_vote": f"A planted first {'downvote' if value == -1 else 'upvote'}",
            "remove": "Removed by moderators",
            "ban": "Its author was banned",
            "sticky": "Pinned to the top",
        }
        return {"tick": row["tick"], "kind": kind, "text": words.get(kind) or wording.capital(kind.replace("_", " "))}


class _Threads(Items):
    """Some threads of one place, with their votes and the readers whom they moved."""

    def __init__(self, reader: PageReader, at: Address, keys: Sequence[str]) -> None:
        self._reader, self._at = reader, at
        here = among("post_id", keys)
        posts, comments = reader.rows("posts", at.place, here), self._read_comments(here)
        super().__init__(reader, at.place, [*posts, *comments])
        self.posts = grouped(posts, "post_id")
        self._comments = grouped(comments, "post_id", "arm")
        votes = reader.at("votes", at.place).filter(self._shown).group_by(*_ITEM, "tick").agg(pl.sum("value"))
        self._votes = grouped(votes.sort("tick").collect().to_dicts(), *_ITEM)
        moves = self._read_moves()
        self._moves = grouped(moves, *_ITEM)
        self._names |= reader.names(at.place, (row["agent_id"] for row in moves))

    def _read_comments(self, here: pl.Expr) -> list[Row]:
        """Where there are too many for one page, planted comments come first and the corpus's last."""
        reader = self._reader
        rows = reader.at("comments", self._at.place).filter(here)
        order = (~_PLANTED, pl.col("origin") == "corpus", "created_at", "comment_id")
        wanted = rows.select(*_ITEM, "origin", "created_at").sort(order)
        page = paged(wanted, ["post_id", "arm"], self._at.start, reader.in_each_arm(reader.limits.comments))
        kept = page.select(*_ITEM, "total").collect()
        rows = rows.filter(among("comment_id", kept["comment_id"]))
        return reader.read(rows.join(kept.lazy(), on=_ITEM).sort("created_at", "comment_id"))

    def _read_moves(self) -> list[Row]:
        """Return the first move of each reader by each item."""
        rows = self._reader.at("beliefs", self._place).sort("tick", maintain_order=True)
        rows = rows.with_columns(before=pl.col("position").shift().over("arm", "claim", "agent_id"))
        return self._reader.read(rows.filter(self._shown).filter(pl.struct(*_ITEM, "agent_id").is_first_distinct()))

    def page(self, post_id: str) -> list[Block | None]:
        posts, reader = {row["arm"]: row for row in self.posts[post_id]}, self._reader
        names = reader.in_order([*reader.arms, *posts])
        arms = [self._arm(name, post_id, posts.get(name)) for name in names]
        most = max(arm["total"] for arm in arms)
        beside = max(range(1, len(arms)), key=lambda place: _how_treated(arms[place]), default=None)
        return [
            blocks.title(self.posts[post_id][0]["title"] or post_id),
            {"type": "thread", "arms": arms, "beside": beside},
            blocks.pager(replace(self._at, key=post_id), reader.in_each_arm(reader.limits.comments), most),
        ]

    def _arm(self, name: str, post_id: str, post: Row | None) -> Row:
        comments = self._comments[post_id, name]
        total = comments[0]["total"] if comments else 0
        cut = wording.part_of(self._at.start, len(comments), total, "comments") if len(comments) < total else None
        return {
            "key": name,
            "name": self._reader.arm_name(name),
            "post": post and self._item(post) | {"title": post["title"]},
            "comments": [self._item(row) | {"parent": row["parent_id"]} for row in comments],
            "total": total,
            "cut": cut,
        }

    def _item(self, row: Row) -> Row:
        moves = [move for move in self._moves.get(_key(row), ()) if move["agent_id"] != row["author_id"]]
        return {
            "id": row.get("comment_id") or "",
            "author": self.author(row),
            "badges": self._badges(row),
            "style": _style(row),
            "tick": row["tick"],
            "time": f"{row['created_at']:%d %b %H:%M}".lstrip("0"),
            "text": row["text"],
            "votes": [(vote["tick"], vote["value"]) for vote in self._votes.get(_key(row), ())],
            "events": list(self._events(row)),
            "moved": [move["tick"] for move in moves],
            "readers": [self._move(move) for move in moves[: self._reader.limits.rows]],
        }

    def _move(self, row: Row) -> list[Inline]:
        start = ", who had not met it," if row["before"] is None else f" from {row['before']:.1f}"
        words = f"{start} to {row['position']:.1f} on '{row['claim']}', at tick {row['tick']}"
        return [blocks.agent_link(row["agent_id"], self._place, self._names), words]


def _key(row: Row) -> tuple[str, str, str | None]:
    return row["arm"], row["post_id"], row.get("comment_id")


def _style(row: Row) -> str:
    return ORIGINS.get(row["origin"], ("", "placebo"))[1]


def _reading(stance: Row) -> str:
    side = {"none": "read as taking no side on", None: "could not be read on"}.get(stance["side"])
    sure = f", {stance['confidence']:.0%} sure" if stance["confidence"] else ""
    meant = f", but meant as {stance['meant']}" if stance["meant"] not in (None, stance["side"]) else ""
    return f"{side or 'read as ' + stance['side']} '{stance['claim']}'{sure}{meant}"


def _stance(position: float) -> str:
    return "for" if position > BELIEVES_ABOVE else "against" if position < 100 - BELIEVES_ABOVE else "undecided"


def _how_treated(arm: Row) -> tuple[bool, bool]:
    """Rank an arm as the one to show beside the control."""
    items = [*filter(None, [arm["post"]]), *arm["comments"]]
    return any(item["events"] for item in items), any(item["style"] == "planted" for item in items)


def _pages(reader: PageReader, at: Address, keys: Sequence[str]) -> Pages:
    threads = _Threads(reader, at, keys)
    return {key: threads.page(key) for key in keys if key in threads.posts}


THREADS = Listing("threads", ["posts"], "the busiest first; counts are over all arms", _index, _pages, 30, 2_400_000)
