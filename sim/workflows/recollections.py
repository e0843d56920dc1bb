"""Rebuilds an agent's reading memory from a forum's tables, for `chat`."""

from collections.abc import Sequence

import polars as pl

from agents.mind.reading import Episode, unforgotten
from agents.view import Uncut
from sim.scenario.schema import Scenario
from storage.run import Run
from storage.tables import Row

_ITEM = ["post_id", "comment_id"]


def reading_of(run: Run, arm: Sequence[pl.Expr], agent: str, tick: int, scenario: Scenario) -> tuple[Episode, ...]:
    """Return what an agent remembered after a tick. `arm` picks one arm's rows up to that tick."""
    if "exposures" not in run.tables:
        return ()
    posts = run.scan("posts").filter(arm).with_columns(comment_id=pl.lit(None, pl.String))
    items = pl.concat([posts, run.scan("comments").filter(arm)], how="diagonal")
    items = items.select(*_ITEM, "tick", "author_id", "origin", "title", "text")
    shown = run.scan("exposures").filter(*arm, pl.col("via") != "feed", agent_id=agent).select(*_ITEM, "tick", "via")
    read = shown.join(items.drop("tick"), on=_ITEM, nulls_equal=True, maintain_order="left")
    wrote = items.filter(author_id=agent, origin="agent").with_columns(via=pl.lit("wrote"))
    rows = pl.concat([read, wrote], how="diagonal").sort("tick", maintain_order=True).collect()
    minutes = scenario.forum.tick_minutes
    visits = rows.group_by("tick", maintain_order=True)
    episodes = [_episode(at * minutes, visit.to_dicts(), agent) for (at,), visit in visits]
    return unforgotten(episodes, tick * minutes, scenario.mind.reading)


def _episode(minute: float, rows: Sequence[Row], agent: str) -> Episode:
    def texts(*vias: str) -> tuple[str, ...]:
        return tuple(_text(row, "text") for row in rows if row["via"] in vias and row["author_id"] != agent)

    post = next(((_text(row, "title"), _text(row, "text")) for row in rows if row["via"] == "opened"), ("", ""))
    wrote = next((f"{row['title'] or ''} {row['text'] or ''}".strip() for row in rows if row["via"] == "wrote"), None)
    return Episode(minute, *post, texts("thread", "ancestor"), texts("inbox"), wrote)


def _text(row: Row, column: str) -> str:
    text: str = row[column] or ""
    return Uncut(text) if row["origin"] == "planted" else text
