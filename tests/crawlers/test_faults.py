"""What is wrong with a file is counted or named, and costs no earlier corpus."""

import bz2
import gzip
import json
import lzma
from datetime import UTC, datetime
from pathlib import Path

import pytest
import zstandard
from typer.testing import CliRunner

from crawlers import tally
from crawlers.assembly.assembly import MAX_DEPTH
from crawlers.importer import import_files
from crawlers.platforms.reddit import json_records as batches
from crawlers.platforms.reddit.columns import Columns
from sim.cli import application
from storage.corpus import read_corpus, write_corpus
from storage.errors import InputError
from storage.files import content_hash
from tests.support.corpus import dump_rows
from tests.support.importing import as_csv, as_lines, assert_same_corpus, comment, imported, post, written
from tests.support.runs import threadsim


def run_import(*arguments):
    done = CliRunner().invoke(application("import"), arguments)
    assert done.exit_code == 0, done.output
    return done


def test_the_command_shows_every_fault_and_a_failure_keeps_the_corpus(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [
        post(),
        *(comment("good"), comment("good"), comment("good", link_id="t3_p2", parent_id="t3_p2", score=0)),
        *(comment("orphan", "t1_gone"), comment("stray", "t3_p9", link_id="t3_p9")),
        *(comment("a", "t1_b"), comment("b", "t1_a"), comment("below", "t1_a"), comment("self", "t1_self")),
        *(comment("late", created_utc="soon"), comment(None), comment("nowhere", "t1_gone", link_id=None)),
    ]
    written(tmp_path, {"all.jsonl": as_lines(rows) + '{"id": "cut\n7\n', "cut.gz": gzip.compress(b"{}\n" * 9)[:-9]})
    done = run_import("all.jsonl", "--out", "corpus")
    corpus = read_corpus(tmp_path / "corpus")
    faults = {"bad_time": 1, "broken_line": 2, "duplicate": 1, "id_clash": 1, "no_id": 1, "no_post_id": 1}
    assert corpus.manifest["left_out"] == faults
    assert corpus.manifest["no_sample"] == {"cycle": 4, "parent_missing": 1, "post_missing": 1}
    assert (len(corpus.comments), corpus.samples["sample_id"].to_list()) == (7, ["good"])
    assert corpus.comments.drop_nulls("depth")["comment_id"].to_list() == ["good", "stray"]
    assert "2 broken lines (first: all.jsonl, line 14)" in done.stdout and "4 in or below a cycle" in done.stdout

    before = content_hash(tmp_path / "corpus")
    failed = threadsim("import", "all.jsonl", "cut.gz", "--out", "corpus", cwd=tmp_path)
    assert (failed.returncode, content_hash(tmp_path / "corpus")) == (2, before)
    assert "cut.gz is cut short" in failed.stderr and "Traceback" not in failed.stderr


@pytest.mark.parametrize("pack", [zstandard.compress, gzip.compress, lzma.compress, lambda data: bz2.compress(data, 1)])
def test_a_truncated_archive_says_how_far_it_got(tmp_path, pack):
    packed = pack(as_lines(dump_rows(posts=300)[1]).encode())
    with pytest.raises(InputError, match=r"cut short after [1-9][\d,]+ whole lines"):
        imported(tmp_path, {"RC_1": packed[: len(packed) * 3 // 4]})


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "a.zst",
            lambda: zstandard.compress(b'{"id": "' + b"a" * 20 * 2**20),
            "line 1 is longer than the limit of 16 MiB",
        ),
        ("a.csv.gz", lambda: gzip.compress(b"id,body\n" + b"a" * 2**25, 1), "line 2 is longer than the limit"),
        ("a.json", lambda: "[" * 10**5 + "]" * 10**5, "nested more than 1,024"),
        ("a.jsonl", lambda: as_lines([post()]) + '{"a":' * 5000 + "1" + "}" * 5000, "line 2 is nested"),
        ("a.json", lambda: json.dumps([post(), post("p2")], indent=1)[:-30], "not whole JSON"),
        ("a.gz", lambda: gzip.compress(b"{}\n" * 99)[:-8] + bytes(8), "is damaged"),
        ("a.zip", lambda: b"PK\x03\x04 and no more", "damaged or cut short"),
        ("a.csv", lambda: "", "is empty"),
        ("a.csv", lambda: "<!DOCTYPE html><html>Sign in</html>", "is a web page"),
        ("a.csv", lambda: "id,post_id,words,created\nc1,p1,Hello,1700000000", "--columns text=COLUMN"),
        ("a.csv", lambda: as_csv([comment("c1", created_utc="01/02/2024")]), "'01/02/2024'.*--dates day-first"),
        ("a.jsonl", lambda: as_lines([comment("c1", created_utc=None)]), "1 rows without a readable time"),
        ("a.jsonl", lambda: as_lines([comment("c1", created_utc=2024)]), "1 rows without a readable time"),
    ],
)
def test_a_file_that_cannot_be_used_is_refused_by_name(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        import_files([written(tmp_path, {name: content()}) / name])


@pytest.mark.parametrize(
    ("flag", "later", "month"), [("day-first", [], 2), ("month-first", [], 1), (None, ["1/13/24"], 1)]
)
def test_a_flag_or_a_later_date_settles_day_and_month(tmp_path, monkeypatch, flag, later, month):
    monkeypatch.setattr(batches, "BATCH_ROWS", 1)
    rows = [comment(f"c{n}", created_utc=date) for n, date in enumerate(["01/02/2024", *later])]
    corpus = imported(tmp_path, {"a.csv": as_csv(rows)}, dates=flag)
    assert corpus.comments["created_at"][0] == datetime(2024, month, 3 - month, tzinfo=UTC)


def test_a_table_without_parents_is_flat_and_says_so(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    warnings = []
    monkeypatch.setattr(tally.log, "warning", warnings.append)
    written(
        tmp_path,
        {"a.csv": "post_id,author,body,created\np1,ann,One,1700000000\np1,ann,Two,1700000000", "b.csv": "x\n1"},
    )
    run_import(".", "--out", "corpus")
    warned = " ".join(warnings)
    assert "flat" in warned and "--columns parent_id=" in warned and "Passed over: b.csv" in warned
    assert read_corpus(tmp_path / "corpus").comments["depth"].to_list() == [1, 1]
    warnings.clear()
    run_import("a.csv", "--columns", "parent_id=", "--out", "c")
    assert "flat" not in " ".join(warnings)


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("author=ip", "never read"),
        ("txet=a", "Did you mean 'text'"),
        ("text", "FIELD=COLUMN"),
        ("text=bdy", "no file has"),
    ],
)
def test_mistakes_in_columns(tmp_path, flag, message):
    with pytest.raises(InputError, match=message):
        imported(tmp_path, {"a.csv": as_csv([comment("c1")])}, columns=Columns.parse([flag]))


def test_what_real_dumps_hold_and_strict_json_forbids(tmp_path):
    rows = [post(), comment("c1", body="Cut \ud83d"), comment("c2", score=float("nan"), author={"name": "ann"})]
    corpus = imported(tmp_path, {"a.jsonl": rows})
    assert corpus.comments.select("text", "score").rows() == [("Cut ?", 1), ("Text of c2", None)]
    assert len(corpus.samples) == 2


def test_a_table_that_is_cut_inside_a_text_is_warned_of(tmp_path, monkeypatch):
    warnings = []
    monkeypatch.setattr(tally.log, "warning", warnings.append)
    imported(tmp_path, {"a.csv": as_csv([comment("c1"), comment("c2")])[:-6]})
    assert "1 rows end early, first at line 3" in warnings[0]


def test_a_post_without_a_title_is_no_comment(tmp_path):
    table = "post_id,title,body,created\np1,Slugs,One,1700000000\np2,,Two,1700000000\nTotal,,,2"
    corpus = imported(tmp_path, {"a.csv": table})
    assert (corpus.posts["title"].to_list(), len(corpus.comments)) == (["Slugs", ""], 0)


def test_the_copy_retrieved_last_wins_in_any_order(tmp_path):
    copies = [comment("c1", retrieved_on=1), comment("c1", body="[removed]", retrieved_on=2)]
    for rows in (copies, copies[::-1]):
        assert imported(tmp_path, {"a.jsonl": [post(), *rows]}).comments["text"].to_list() == [None]


def test_a_very_long_chain_keeps_its_depths(tmp_path):
    chain = [comment("c0"), *(comment(f"c{n}", f"t1_c{n - 1}") for n in range(1, 5000))]
    corpus = imported(tmp_path, {"a.jsonl": [post(), *chain]})
    assert (corpus.comments["depth"].max(), len(corpus.samples)) == (5000, MAX_DEPTH)
    assert corpus.samples["history"][-1].to_list() == [f"c{n}" for n in range(MAX_DEPTH - 1)]


@pytest.mark.parametrize("step", range(6))
def test_a_write_that_stops_at_any_step_leaves_one_whole_corpus(tmp_path, monkeypatch, step):
    old, new = (imported(tmp_path / n, {"a.jsonl": [post(title=n), comment(n)]}) for n in ("old", "new"))
    folder, steps = tmp_path / "corpus", iter(range(99))
    write_corpus(old, folder)
    (folder / "notes.txt").write_text("mine")

    def stopping(move):
        def moved(path, target):
            if next(steps) == step:
                raise KeyboardInterrupt
            return move(path, target)

        return moved

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "rename", stopping(Path.rename))
        patch.setattr(Path, "replace", stopping(Path.replace))
        write_corpus(new, folder)
    assert_same_corpus(read_corpus(folder), old if step < 2 else new)
    write_corpus(old, folder)
    assert_same_corpus(read_corpus(folder), old)
    assert (folder / "notes.txt").read_text() == "mine"


def test_no_other_folder_is_written_over(tmp_path):
    corpus = imported(tmp_path, {"a.jsonl": [post()], "corpus.json": '{"num_posts": 1}'})
    with pytest.raises(InputError, match="is not a corpus"):
        write_corpus(corpus, tmp_path)
