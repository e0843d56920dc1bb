"""The files in version_1 were written by the first release, from synthetic data. They are never written again."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest

from agents.casting.cards import read_cards
from sim import InputError, load_run
from sim.cli.export import write_csv
from sim.report import write_report
from storage.corpus import read_corpus
from storage.journal import Journal


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(Path(__file__).with_name("version_1"), tmp_path / "stored")


def assert_whole(opened, file):
    written = pl.read_parquet(file)
    assert opened.select(written.columns).equals(written)


def test_the_corpus_opens_whole(stored):
    corpus = read_corpus(stored / "corpus")
    for table in ("posts", "comments", "samples"):
        assert len(getattr(corpus, table)) > 0
        assert_whole(getattr(corpus, table), stored / "corpus" / f"{table}.parquet")


def test_the_run_opens_whole_and_can_be_reported_and_exported(stored):
    run = load_run(stored / "run")
    assert {file.stem for file in run.path.glob("*.parquet")} == set(run.tables)
    for table in run.tables:
        assert_whole(run[table], run.path / f"{table}.parquet")
    assert run["comments"].filter(origin="agent")["text"][0] in write_report(run).read_text("utf-8")
    assert len(write_csv(run, stored)) == len(run.tables)


def test_the_journal_holds_every_answer_of_the_run(stored):
    with closing(Journal(stored / "run" / "journal.sqlite")) as journal:
        calls = load_run(stored / "run")["calls"].select("seed", "tick", "call_id", "completion_tokens")
        assert len(calls) > 0
        for seed, tick, call_id, tokens in calls.rows():
            answer = journal.recorded(seed, tick)[call_id]
            assert (bool(answer.text), answer.completion_tokens) == (True, tokens)


def test_the_profile_opens_whole(stored):
    (card,) = read_cards(stored / "profile.yaml")
    assert (card.name, bool(card.style.utterances), bool(card.memory)) == ("Maren", True, True)


@pytest.mark.parametrize(("manifest", "read"), [("corpus/corpus.json", read_corpus), ("run/run.json", load_run)])
def test_a_newer_folder_is_refused_by_name(stored, manifest, read):
    path = stored / manifest
    path.write_text(json.dumps({**json.loads(path.read_text()), "format_version": 99}))
    with pytest.raises(InputError, match=f"{path.name} has format version 99"):
        read(path.parent)


def test_a_newer_journal_is_refused_by_name(stored):
    with closing(sqlite3.connect(path := stored / "run" / "journal.sqlite")) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(InputError, match="format version 99"):
        Journal(path)
