"""The threads, agents and rows that the report shows: a sample, chosen the same way every time."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from sim.report.budget import clipped, within
from storage.run import Run

_THREADS, _COMMENTS, _AGENTS, _STATES, _CORRECTIONS, _ROWS = 30, 150, 24, 150, 6, 12
_VARIANTS, _ARMS = 4, 6
_SHOWN_ELSEWHERE = {
    "agents",
    "posts",
    "comments",
    "votes",
    "exposures",
    "states",
    "cases",
    "calls",
    "metrics",
    "realism",
}
_UNSHOWN_COLUMNS = {"seed", "source_agent_id", "instrument"}


def threads(run: Run) -> dict[str, Any] | None:
    """Return the busiest threads of the first seed, those with a planted comment first, with each arm's comments."""
    if "comments" not in run.tables:
        return None
    posts, comments = _first_seed(run, "posts"), _first_seed(run, "comments")
    busiest = comments.group_by("variant", "post_id").agg(
        planted=(~pl.col("origin").is_in(["corpus", "agent"])).any() & (pl.col("origin") == "agent").any(),
        written=(pl.col("origin") != "corpus").sum(),
    )
    chosen = busiest.sort("planted", "written", "post_id", "variant", descending=True).head(_THREADS).collect()
    picked = clipped(comments.join(chosen.lazy(), on=["variant", "post_id"], how="semi"), 900).collect()
    heads = clipped(posts.join(chosen.lazy(), on=["variant", "post_id"], how="semi"), 900).collect()
    arms = _arms(posts)

    def shown() -> Iterator[dict[str, Any]]:
        for variant, post_id in chosen.select("variant", "post_id").rows():
            here = {"variant": variant, "post_id": post_id}
            for post in heads.filter(**here).head(1).select("variant", "title", "text").to_dicts():
                yield post | {"arms": [_arm(arm, picked.filter(**here, arm=arm)) for arm in arms]}

    total = run.scan("posts").select(pl.struct("variant", "seed", "post_id").n_unique()).collect().item()
    items = within(shown(), 3_500_000)
    return {"items": items, "total": total} if items else None


def _arm(name: str, comments: pl.DataFrame) -> dict[str, Any]:
    """Show the simulated comments before the corpus's, where there are too many for all."""
    wanted = (pl.col("origin") == "corpus", pl.col("origin") == "agent", "created_at", "comment_id")
    kept = comments.sort(wanted).head(_COMMENTS).sort("created_at", "comment_id")
    columns = ("comment_id", "parent_id", "author_id", "origin", "polarity", "score", "text")
    return {"name": name, "comments": kept.select(columns).to_dicts(), "total": len(comments)}


def agents(run: Run) -> dict[str, Any] | None:
    """Return the most active agents of the first seed and variant, with their states and corrections."""
    if "states" not in run.tables:
        return None
    states = _first_seed(run, "states", variants=1)
    states = states.filter(pl.col("arm").fill_null("").is_in(_arms(states)))
    chosen = states.group_by("agent_id").len().sort("len", "agent_id", descending=[True, False]).head(_AGENTS).collect()
    own = pl.col("agent_id").is_in(chosen["agent_id"].to_list())
    turn, turns = (n.over("agent_id", "arm") for n in (pl.int_range(pl.len()), pl.len()))
    points = states.filter(own).filter(turn % (turns // _STATES + 1) == 0).collect()
    personas = run.scan("agents").filter(own).unique("agent_id", keep="first", maintain_order=True).collect()
    corrections = _corrections(_first_seed(run, "critiques", variants=1).filter(own))

    def shown() -> Iterator[dict[str, Any]]:
        for agent_id in chosen["agent_id"]:
            for persona in personas.filter(agent_id=agent_id).to_dicts():
                about = " ".join(s for part in ("innate", "learned", "circumstances") for s in persona[part] or ())
                state = points.filter(agent_id=agent_id).select("arm", "tick", pl.col(pl.Float64).round(2))
                yield {
                    "name": " · ".join(filter(None, (agent_id, persona["name"])))[:80],
                    "about": about[:600],
                    "states": state.to_dicts(),
                    "corrections": corrections.filter(agent_id=agent_id).head(_CORRECTIONS).to_dicts(),
                }

    items = within(shown(), 1_200_000)
    return {"items": items, "total": run.scan("agents").select(pl.len()).collect().item()} if items else None


def _corrections(critiques: pl.LazyFrame) -> pl.DataFrame:
    key = ["agent_id", "arm", "tick"]
    drafts = critiques.filter(stage="draft").select(*key, draft="text", draft_pcc="pcc")
    rewrites = critiques.filter(stage="rewrite").select(*key, "kept", rewrite="text", rewrite_pcc="pcc")
    return clipped(rewrites.join(drafts, on=key, nulls_equal=True).sort(key), 600).collect()


def examples(run: Run) -> list[dict[str, Any]]:
    """Return the first rows of each of the study's own tables, without the columns that are empty."""

    def shown() -> Iterator[dict[str, Any]]:
        for name in run.tables:
            if name in _SHOWN_ELSEWHERE:
                continue
            scalars = run.scan(name).select(pl.col(pl.String, pl.Int64, pl.Float64, pl.Boolean)).head(_ROWS)
            rows = clipped(scalars.with_columns(pl.col(pl.Float64).round(3)), 400).collect()
            hidden = _UNSHOWN_COLUMNS | ({"variant"} if len(run.info["variants"]) == 1 else set())
            columns = [column.name for column in rows if column.count() and column.name not in hidden]
            if columns:
                total = run.scan(name).select(pl.len()).collect().item()
                yield {"name": name, "columns": columns, "rows": rows.select(columns).rows(), "total": total}

    return within(shown(), 600_000)


def _first_seed(run: Run, table: str, variants: int = _VARIANTS) -> pl.LazyFrame:
    first = pl.col("seed") == run.info["scenario"]["seeds"][0]
    return run.scan(table).filter(first, pl.col("variant").is_in(run.info["variants"][:variants]))


def _arms(rows: pl.LazyFrame) -> list[str]:
    """Name the arms, with the untreated ones first."""
    arms = rows.select(pl.col("arm").fill_null("").unique().sort()).collect()["arm"].to_list()
    return sorted(arms, key=lambda arm: (arm not in ("clean", "control", "static"), arm != "placebo"))[:_ARMS]
