"""`threadsim export` writes a run's tables as CSV, its forums as GraphML or ConvoKit, or a scenario's training sets."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal

import networkx
import orjson
import polars as pl
import typer

from sim.cli.train import training_scenario
from sim.training.folder import FORMAT_VERSION, MANIFEST
from sim.training.trainer import write_sets
from storage.errors import InputError
from storage.files import read_manifest, register_run, replacing
from storage.run import Run, load_run
from storage.run_folder import JOURNAL

Form = Literal["csv", "graphml", "convokit", "jsonl"]

_PLACE = ("variant", "seed", "arm")
_META: dict[str, type] = {"origin": str, "score": int, "polarity": str, "polarity_score": float, "tick": int}
_FORMULA = r"^(\s*[=+\-@＝＋－＠]|[\t\r\n])"


def command(
    run: Annotated[
        Path, typer.Argument(help="A run's folder; for jsonl also a scenario, or a folder that train wrote.")
    ],
    form: Annotated[Form, typer.Option("--format", help="What to write.", case_sensitive=False)] = "csv",
    out: Annotated[Path | None, typer.Option(help="The folder to write into. Default: export/ in the run.")] = None,
) -> None:
    """Write a run as CSV for spreadsheets, as a reply network in GraphML, or as a ConvoKit corpus.

    With jsonl, write the SFT and preference sets. That asks the model for each rejected answer.

    Example: threadsim export runs/demo --format graphml --out networks
    """
    folder = out or (run if run.is_dir() else Path()) / "export"
    for path in export_sets(run, folder) if form == "jsonl" else _export_run(load_run(run), form, folder):
        print(path)


def _export_run(run: Run, form: Form, folder: Path) -> list[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    write = _write_graphml if form == "graphml" else _write_convokit
    written = write_csv(run, folder) if form == "csv" else [write(items, folder, name) for name, items in _forums(run)]
    if outside := [path for path in written if not path.is_relative_to(run.path)]:  # `forget` searches the run already.
        register_run(*outside)
    return written


def export_sets(source: Path, folder: Path) -> list[Path]:
    """Write the training sets of a scenario's file, a run, or a folder that `train` wrote, whose journal is used."""
    if (source / MANIFEST).is_file():
        scenario = read_manifest(source / MANIFEST, newest=FORMAT_VERSION)["scenario"]
        return write_sets(training_scenario(scenario), folder, source / JOURNAL)
    scenario = load_run(source).info["scenario"] if source.is_dir() else source
    return write_sets(training_scenario(scenario), folder, folder / f".{JOURNAL}")


def _write_graphml(items: pl.DataFrame, folder: Path, name: str) -> Path:
    """Write who answered whom. An edge's weight is the number of replies."""
    items = items.drop_nulls("author_id")
    nodes = items.group_by(id="author_id", maintain_order=True).agg(
        origin=pl.last("origin"), items=pl.len(), mean_polarity=pl.mean("polarity_score")
    )
    replies = items.join(items.select(answers="id", target="author_id"), on="answers", maintain_order="left")
    edges = replies.group_by("target", source="author_id", maintain_order=True).agg(weight=pl.len())
    graph, path = networkx.DiGraph(), folder / f"{name}.graphml"
    graph.add_nodes_from((n.pop("id"), {k: v for k, v in n.items() if v is not None}) for n in nodes.to_dicts())
    graph.add_weighted_edges_from(edges["source", "target", "weight"].iter_rows())
    networkx.write_graphml_xml(graph, path, named_key_ids=True)
    return path


def _write_convokit(items: pl.DataFrame, folder: Path, name: str) -> Path:
    """Write a folder that `convokit.Corpus(filename=...)` opens."""
    path = folder / f"{name}-convokit"
    path.mkdir(exist_ok=True)
    utterances = items.select(
        "id",
        pl.col("answers").alias("reply-to"),
        conversation_id="post_id",
        text=pl.col("text").fill_null(""),
        speaker=pl.col("author_id").fill_null("[deleted]"),
        timestamp=pl.col("created_at").dt.epoch("s"),
        meta=pl.struct(*_META),
    )
    utterances.write_ndjson(path / "utterances.jsonl")
    posts = items.filter(pl.col("answers").is_null()).select("id", "title", "community")
    of_posts: dict[str, type] = {"title": str, "subreddit": str}
    kinds = {"utterances": _META, "speakers": {}, "conversations": of_posts, "overall": {}}
    index = {f"{part}-index": {key: [str(kind)] for key, kind in meta.items()} for part, meta in kinds.items()}
    files = {
        "conversations": {i: {"meta": {"title": t, "subreddit": c}, "vectors": []} for i, t, c in posts.iter_rows()},
        "speakers": {speaker: {"meta": {}, "vectors": []} for speaker in utterances["speaker"]},
        "index": {**index, "version": 1, "vectors": []},
        "corpus": {},
    }
    for file, content in files.items():
        (path / f"{file}.json").write_bytes(orjson.dumps(content))
    return path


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


def write_csv(run: Run, folder: Path) -> list[Path]:
    """Write each table."""
    paths = [folder / f"{table}.csv" for table in run.tables]
    for table, path in zip(run.tables, paths, strict=True):
        flat = run.scan(table).with_columns(pl.selectors.list().cast(pl.List(pl.String)).list.join(" | "))
        write_spreadsheet(flat, path)
    return paths


def write_spreadsheet(rows: pl.LazyFrame, path: Path) -> None:
    """Write a CSV file for spreadsheets. A text that one would run as a formula gets an apostrophe before it."""
    safe = rows.with_columns(pl.col(pl.String).str.replace(_FORMULA, "'${1}"))
    with replacing(path) as scratch:
        # Without the mark, Excel reads UTF-8 as its own code page. Quotes keep a `;` from opening a cell.
        safe.sink_csv(scratch, include_bom=True, quote_style="non_numeric", datetime_format="%F %T%.f")
