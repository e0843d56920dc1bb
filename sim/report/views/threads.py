"""Threads, as their readers saw them in each arm and at each tick."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from agents.settings.population import BELIEVES_ABOVE
from sim.analysis import wording
from sim.analysis.reader import grouped
from sim.report import blocks
from sim.report.blocks import Address, Block
from sim.report.reader import PageReader, among, paged
from sim.report.views import codes
from sim.report.views.listing import Listing, Pages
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
_SAID_BY_ORIGIN = ("plant_post", "plant_comment", "bots")
_PLANTED = pl.col("origin").is_in(["noise", "planted", "placebo", "bot"])


def _index(reader: PageReader, place: int) -> pl.LazyFrame:
    threads = reader.at("posts", place).group_by("post_id").agg(thread=pl.first("title"), planted=_PLANTED.sum())
    if reader.has("comments"):
        comments = reader.at("comments", place).group_by("post_id")
        counts = comments.agg(written=(pl.col("origin") == "agent").sum(), more=_PLANTED.sum(), last=pl.max("tick"))
        threads = threads.join(counts, on="post_id", how="left").with_columns(pl.col("written", "more").fill_null(0))
    else:
        threads = threads.with_columns(written=0, more=0, last=pl.lit(None, pl.Int64))
    threads = threads.with_columns(planted=pl.col("planted") + pl.col("more"))
    first = (pl.col("planted") > 0) & (pl.col("written") > 0)
    return threads.sort(first, "written", "post_id", descending=True).select(
        pl.col("post_id").alias("key"),
        "thread",
        pl.col("written").alias("agents' comments"),
        pl.when(pl.col("planted").sum() > 0).then("planted").alias("planted items"),
        pl.when(pl.col("last") >= 0).then("last").alias("last comment's tick"),
    )


class _Threads:
    """Some threads of one place, with all that happened to their items."""

    def __init__(self, reader: PageReader, at: Address, keys: Sequence[str]) -> None:
        self._reader, self._at = reader, at
        here = among("post_id", keys)
        posts, comments = reader.rows("posts", at.place, here), self._read_comments(here)
        self.posts = grouped(posts, "post_id")
        self._comments = grouped(comments, "post_id", "arm")
        self._names = reader.names(at.place, (row["author_id"] for row in (*posts, *comments)))
        shown = here & (pl.col("comment_id").is_null() | among("comment_id", {row["comment_id"] for row in comments}))
        self._votes = grouped(self._read_votes(shown), *_ITEM)
        self._treated = grouped(reader.rows("interventions", at.place, shown), *_ITEM)
        coded = shown & ~among("label", ["no", "none"])
        self._codes = grouped((row for table in codes.TABLES for row in reader.rows(table, at.place, coded)), *_ITEM)

    def _read_comments(self, here: pl.Expr) -> list[Row]:
        """Where there are too many for one page, planted comments come first and the corpus's last."""
        reader = self._reader
        if not reader.has("comments"):
            return []
        rows = reader.at("comments", self._at.place).filter(here)
        order = (~_PLANTED, pl.col("origin") == "corpus", "created_at", "comment_id")
        wanted = rows.select(*_ITEM, "origin", "created_at").sort(order)
        page = paged(wanted, ["post_id", "arm"], self._at.start, reader.limits.comments)
        kept = page.select(*_ITEM, "total").collect()
        rows = rows.filter(among("comment_id", kept["comment_id"]))
        return reader.read(rows.join(kept.lazy(), on=_ITEM).sort("created_at", "comment_id"))

    def _read_votes(self, shown: pl.Expr) -> list[Row]:
        if not self._reader.has("votes"):
            return []
        votes = self._reader.at("votes", self._at.place).filter(shown)
        return votes.group_by(*_ITEM, "tick").agg(pl.sum("value")).sort("tick").collect().to_dicts()

    def page(self, post_id: str) -> list[Block | None]:
        """Return a thread's page."""
        posts, reader = {row["arm"]: row for row in self.posts[post_id]}, self._reader
        names = reader.in_order([*reader.arms, *posts])
        arms = [self._arm(name, post_id, posts.get(name)) for name in names[: reader.limits.arms]]
        most = max(arm["total"] for arm in arms)
        beside = max(range(1, len(arms)), key=lambda place: _how_treated(arms[place]), default=None)
        return [
            blocks.title(self.posts[post_id][0]["title"] or post_id),
            blocks.aside(f"The first {len(arms)} of {len(names)} arms.") if len(names) > len(arms) else None,
            {"type": "thread", "arms": arms, "beside": beside},
            blocks.pager(replace(self._at, key=post_id), reader.limits.comments, most),
        ]

    def _arm(self, name: str, post_id: str, post: Row | None) -> Row:
        comments = self._comments[post_id, name]
        total = comments[0]["total"] if comments else 0
        cut = wording.part_of(self._at.start, len(comments), total, "comments") if len(comments) < total else None
        return {
            "name": self._reader.arm_name(name),
            "post": post and self._item(post) | {"title": post["title"]},
            "comments": [self._item(row) | {"id": row["comment_id"], "parent": row["parent_id"]} for row in comments],
            "total": total,
            "cut": cut,
        }

    def _item(self, row: Row) -> Row:
        key = (row["arm"], row["post_id"], row.get("comment_id"))
        words, style = ORIGINS.get(row["origin"], (row["origin"], "placebo"))
        side = row.get("side") is not None and f"{row['claim']}: {_stance(row['side'])}"
        given = (f"{code['code']}: {code['label']}".removesuffix(": yes") for code in self._codes.get(key, ()))
        badges = [blocks.badge(words, style)] if words else []
        events = (event for event in self._treated.get(key, ()) if event["kind"] not in _SAID_BY_ORIGIN)
        author = row["author_id"]
        is_agent = author in self._names or row["origin"] == "agent"
        return {
            "author": blocks.agent_link(author, self._at.place, self._names) if is_agent else author or "unknown",
            "badges": badges + [blocks.badge(text) for text in (side, *given) if text],
            "style": style,
            "tick": row["tick"],
            "time": f"{row['created_at']:%d %b %H:%M}".lstrip("0"),
            "text": row["text"],
            "votes": [(vote["tick"], vote["value"]) for vote in self._votes.get(key, ())],
            "events": [self._event(event) for event in events],
        }

    def _event(self, row: Row) -> Row:
        kind = row["kind"]
        key = f"arms.{row['arm']}.interventions.{row['intervention']}.{kind}"
        text, value = (self._reader.setting(f"{key}.{name}", self._at.place) for name in ("text", "value"))
        words = {
            "note": f"Moderator's note: {text}" if text else "Moderator's note",
            "first_vote": f"A planted first {'downvote' if value == -1 else 'upvote'}",
            "remove": "Removed by moderators",
            "ban": "Its author was banned",
            "sticky": "Pinned to the top",
        }
        return {"tick": row["tick"], "kind": kind, "text": words.get(kind) or wording.capital(kind.replace("_", " "))}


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
