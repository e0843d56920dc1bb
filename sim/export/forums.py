"""A forum as a reply network in GraphML, and as a ConvoKit corpus: one of each for every variant, seed and arm."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import orjson
import polars as pl

from storage.errors import InputError
from storage.run import Run

_PLACE = ("variant", "seed", "arm")
_META: dict[str, type] = {"origin": str, "score": int, "polarity": str, "polarity_score": float, "tick": int}
_GRAPH_KEYS = {"node": {"origin": "string", "items": "long", "mean_polarity": "double"}, "edge": {"weight": "long"}}


def write_graphml(run: Run, folder: Path) -> list[Path]:
    """Write who answered whom. An edge's weight is the number of replies."""
    paths = []
    for name, items in _forums(run):
        items = items.drop_nulls("author_id")
        nodes = items.group_by(id="author_id", maintain_order=True).agg(
            origin=pl.last("origin"), items=pl.len(), mean_polarity=pl.mean("polarity_score")
        )
        replies = items.join(items.select(answers="id", target="author_id"), on="answers", maintain_order="left")
        edges = replies.group_by("target", source="author_id", maintain_order=True).agg(weight=pl.len())
        paths.append(folder / f"{name}.graphml")
        _graph({"node": nodes, "edge": edges}).write(paths[-1], encoding="utf-8", xml_declaration=True)
    return paths


def _graph(parts: dict[str, pl.DataFrame]) -> ElementTree.ElementTree:
    root = ElementTree.Element("graphml", xmlns="http://graphml.graphdrawing.org/xmlns")
    for kind, keys in _GRAPH_KEYS.items():
        for key, form in keys.items():
            ElementTree.SubElement(root, "key", {"id": key, "for": kind, "attr.name": key, "attr.type": form})
    graph = ElementTree.SubElement(root, "graph", edgedefault="directed")
    for kind, keys in _GRAPH_KEYS.items():
        for row in parts[kind].iter_rows(named=True):
            element = ElementTree.SubElement(graph, kind, {n: value for n, value in row.items() if n not in keys})
            for key in (key for key in keys if row[key] is not None):
                ElementTree.SubElement(element, "data", key=key).text = str(row[key])
    return ElementTree.ElementTree(root)


def write_convokit(run: Run, folder: Path) -> list[Path]:
    """Write folders that `convokit.Corpus(filename=...)` opens."""
    paths = []
    for name, items in _forums(run):
        paths.append(folder / f"{name}-convokit")
        paths[-1].mkdir(exist_ok=True)
        utterances = items.select(
            "id",
            pl.col("answers").alias("reply-to"),
            conversation_id="post_id",
            text=pl.col("text").fill_null(""),
            speaker=pl.col("author_id").fill_null("[deleted]"),
            timestamp=pl.col("created_at").dt.epoch("s"),
            meta=pl.struct(*_META),
        )
        utterances.write_ndjson(paths[-1] / "utterances.jsonl")
        for file, content in _convokit_files(items, utterances).items():
            (paths[-1] / f"{file}.json").write_bytes(orjson.dumps(content))
    return paths


def _convokit_files(items: pl.DataFrame, utterances: pl.DataFrame) -> dict[str, Any]:
    posts = items.filter(pl.col("answers").is_null()).select("id", "title", "community")
    of_posts: dict[str, type] = {"title": str, "subreddit": str}
    kinds = {"utterances": _META, "speakers": {}, "conversations": of_posts, "overall": {}}
    index = {f"{part}-index": {name: [str(kind)] for name, kind in meta.items()} for part, meta in kinds.items()}
    return {
        "conversations": {i: {"meta": {"title": t, "subreddit": c}, "vectors": []} for i, t, c in posts.iter_rows()},
        "speakers": {speaker: {"meta": {}, "vectors": []} for speaker in utterances["speaker"]},
        "index": {**index, "version": 1, "vectors": []},
        "corpus": {},
    }


def _forums(run: Run) -> Iterator[tuple[str, pl.DataFrame]]:
    """Yield a file name, and the posts and comments with what each `answers`."""
    if "comments" not in run.tables:
        raise InputError(f"{run.path} is a {run.info['scenario']['study']} study, with no forum. Export it as csv.")
    posts = run.scan("posts").with_columns(id="post_id")
    post_ids = posts.select("post_id").unique().collect()["post_id"].implode()
    # A table may number its posts and its comments apart, and these forms have one kind of id.
    own, parent = (
        pl.when(pl.col(name).is_in(post_ids)).then("t1_" + pl.col(name)).otherwise(name)
        for name in ("comment_id", "parent_id")
    )
    comments = run.scan("comments").with_columns(id=own, answers=pl.coalesce(parent, "post_id"))
    taken: set[str] = set()
    for place in posts.select(_PLACE).unique().sort(_PLACE).collect().iter_rows(named=True):
        name = re.sub(r"[^\w=-]+", "-", f"{place['variant']}-seed{place['seed']}-{place['arm']}")[-100:]
        name = f"{name}-{len(taken)}" if name.lower() in taken else name
        taken.add(name.lower())
        yield name, pl.concat([posts.filter(**place), comments.filter(**place)], how="diagonal").collect()
