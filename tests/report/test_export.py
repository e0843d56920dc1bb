import csv
from xml.etree import ElementTree

import polars as pl
import pytest

from sim import simulate
from sim.cli.export import command
from storage.files import content_hash, registered_runs
from tests.support.server import dice

TEXTS = ["=SUM(A1:A9)", "+1 to that", "-2+3", "@home", 'a;=1+1, "quoted"\nand 評論', "plain"]


@pytest.fixture
def run(scenario, server, tmp_path):
    server.answer = lambda body: dice(body).choice(TEXTS)
    return simulate(scenario, out=tmp_path / "run")


def test_csv_holds_every_row_and_no_text_that_opens_a_formula(run):
    command(run.path)
    assert {path.stem for path in (run.path / "export").iterdir()} == set(run.tables)
    with (run.path / "export" / "comments.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == len(run["comments"])
    assert {row["text"] for row in rows if row["origin"] == "agent"} == {*("'" + t for t in TEXTS[:4]), *TEXTS[4:]}
    assert min(int(row["tick"]) for row in rows) == -1


def test_forget_learns_of_an_export_outside_the_run(run, tmp_path):
    command(run.path, out=tmp_path / "elsewhere")
    assert (tmp_path / "elsewhere" / "comments.csv").resolve() in registered_runs()


def test_an_export_leaves_a_run_the_same_input_to_a_backtest(run):
    before = content_hash(run.path)
    command(run.path)
    assert content_hash(run.path) == before
    run["comments"].head(1).write_parquet(run.path / "comments.parquet")
    assert content_hash(run.path) != before


def test_graphml_has_an_edge_for_every_reply(run):
    command(run.path, "graphml")
    graph = ElementTree.parse(run.path / "export" / "base-seed7-clean.graphml")
    nodes, edges = {node.get("id") for node in graph.findall(".//{*}node")}, graph.findall(".//{*}edge")
    assert {edge.get(end) for edge in edges for end in ("source", "target")} <= nodes
    assert sum(int(edge[0].text) for edge in edges) == len(run["comments"])


def test_convokit_holds_the_trees(run):
    command(run.path, "convokit")
    utterances = pl.read_ndjson(run.path / "export" / "base-seed7-clean-convokit" / "utterances.jsonl")
    assert len(utterances) == len(run["posts"]) + len(run["comments"])
    assert utterances["reply-to"].null_count() == len(run["posts"])
    assert set(utterances["reply-to"].drop_nulls()) <= set(utterances["id"])


def test_a_comment_with_its_posts_id_stays_apart_from_it(run):
    comments = run["comments"]
    first = comments.filter(pl.col("parent_id").is_null()).row(0, named=True)
    renamed = comments.with_columns(pl.col("comment_id", "parent_id").replace(first["comment_id"], first["post_id"]))
    renamed.write_parquet(run.path / "comments.parquet")
    command(run.path, "convokit")
    utterances = pl.read_ndjson(run.path / "export" / "base-seed7-clean-convokit" / "utterances.jsonl")
    assert utterances["id"].is_unique().all()
    assert utterances.filter(id=f"t1_{first['post_id']}")["reply-to"].item() == first["post_id"]
