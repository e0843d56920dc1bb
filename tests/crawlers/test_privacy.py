import polars as pl
import pytest

import sim
from crawlers.assembly.assembly import Recipe
from crawlers.assembly.privacy import Pseudonyms
from crawlers.forget import forget, traces
from crawlers.importer import import_files
from storage.corpus import read_corpus, write_corpus
from storage.errors import InputError
from storage.files import config_dir, content_hash, crawls_dir, register_run
from tests.support.corpus import dump_rows
from tests.support.importing import as_lines, comment, imported, post, written
from tests.support.reddit import serving
from tests.support.runs import threadsim

MENTIONS = r"u/Ann_Lee, /u/ann_lee's U/ANN_LEE _u/ann\_lee https://www.reddit.com/user/ann_lee/ and (/user/ann_lee)"
ROWS = [
    post(author="Ann_Lee", subreddit="u_Ann_Lee", title="Ask u/ann_lee"),
    comment("c1", author="ann_lee", body="A sentence that only she would write"),
    comment("c2", "t1_c1", body=MENTIONS),
    comment("c3", "t1_c2", body="The menu/list is in /home/user/docs"),
]


@pytest.fixture
def folder(tmp_path):
    write_corpus(imported(tmp_path / "raw", {"a.jsonl": ROWS}), tmp_path / "corpus")
    return tmp_path / "corpus"


def everything(corpus):
    return repr([corpus.posts.rows(), corpus.comments.rows(), corpus.samples.rows(), corpus.manifest])


def test_no_name_and_no_key_is_in_the_corpus(folder):
    corpus, key = read_corpus(folder), config_dir() / "pseudonym.key"
    assert "lee" not in everything(corpus).lower() and key.read_text() not in everything(corpus)
    assert key.stat().st_mode & 0o077 == 0
    pseudonym = corpus.posts["author_id"][0]
    assert corpus.comments["author_id"][0] == pseudonym and corpus.comments["text"][1].count(pseudonym) == 6
    assert corpus.comments["text"][2] == ROWS[3]["body"]
    masked = corpus.without_mentions()
    assert pseudonym not in repr([masked.posts.drop("author_id").rows(), masked.comments["text"].to_list()])


def test_two_keys_give_the_same_run(tmp_path, monkeypatch, scenario, server):
    posts, comments = dump_rows()
    rows = posts + [{**row, "body": f"u/user{n % 12} {row['body']}"} for n, row in enumerate(comments)]
    runs, prompts = [], []
    for key in ("one", "two"):
        monkeypatch.setenv("THREADSIM_PSEUDONYM_KEY", key)
        write_corpus(imported(tmp_path / "raw", {"a.jsonl": rows}), tmp_path / key)
        runs.append(sim.simulate({**scenario, "corpus": str(tmp_path / key)}, out=tmp_path / f"run-{key}"))
        prompts.append(sorted(repr(body) for body in server.requests if "messages" in body))
        server.requests.clear()
    assert prompts[0] == prompts[1] != []
    assert set(runs[0]["agents"]["source_author_id"]).isdisjoint(runs[1]["agents"]["source_author_id"])
    for table in runs[0].tables:
        one, two = (run[table].drop("latency", "source_author_id", strict=False) for run in runs)
        assert one.equals(two), table


@pytest.mark.parametrize("keep_names", [False, True])
def test_a_user_is_forgotten_and_the_replies_stay(tmp_path, keep_names):
    write_corpus(imported(tmp_path / "raw", {"a.jsonl": ROWS}, recipe=Recipe(keep_names=keep_names)), tmp_path / "c")
    forget(tmp_path / "c", ["ann_lee"], [])
    corpus = read_corpus(tmp_path / "c")
    assert not [
        word for word in (Pseudonyms().of("ann_lee"), "lee", "only she", "helps") if word in everything(corpus).lower()
    ]
    assert corpus.samples.select("sample_id", "history").rows() == [("c2", ["c1"]), ("c3", ["c1", "c2"])]
    assert corpus.manifest["no_sample"] == {"forgotten": 1}


@pytest.mark.parametrize("item", ["c2", "t1_c2", "https://www.reddit.com/r/plots/comments/p1/slugs/c2/?context=3"])
def test_an_item_is_forgotten_alone(folder, item):
    forget(folder, [], [item])
    assert read_corpus(folder).comments["text"].is_null().to_list() == [False, True, False]


def test_a_mistake_changes_nothing(folder, monkeypatch):
    before = content_hash(folder)
    for users, items, message in (
        (["ann_lee", "nobody"], [], "nothing by or about 'nobody'"),
        ([], ["c1", "c9"], "'c9'"),
    ):
        with pytest.raises(InputError, match=message):
            forget(folder, users, items)
    monkeypatch.setenv("THREADSIM_PSEUDONYM_KEY", "another")
    with pytest.raises(InputError, match="another pseudonym key"):
        forget(folder, ["ann_lee"], [])
    assert content_hash(folder) == before
    assert len(forget(folder, [read_corpus(folder).posts["author_id"][0]], []).comments) == 1


def test_the_command_names_the_run_and_its_journal(tmp_path, scenario, dump):
    write_corpus(import_files([dump]), tmp_path / "corpus")
    sim.simulate({**scenario, "corpus": str(tmp_path / "corpus")}, out=tmp_path / "run")
    register_run(written(tmp_path / "unrelated", {"notes.txt": "Nothing of theirs"}))
    said = threadsim("forget", tmp_path / "corpus", "--user", "u/User3").stdout
    assert f"{tmp_path / 'run'}: holds the text" in said and "comments.parquet" in said
    assert "journal.sqlite" in said and "comments.ndjson" in said and "unrelated" not in said
    assert read_corpus(tmp_path / "corpus").comments.filter(pl.col("text").str.contains(r"\bw3[a-f]")).is_empty()


def test_downloads_crawls_and_cards_are_named(tmp_path):
    with serving(lambda _: (200, {}, as_lines(ROWS).encode())) as address:
        write_corpus(import_files([f"{address}/a.jsonl"]), tmp_path / "corpus")
    written(crawls_dir(), {"some.sqlite": ROWS})
    register_run(written(tmp_path, {"cards.yaml": f"example: {ROWS[1]['body']}"}) / "cards.yaml")
    said = "\n".join(traces(forget(tmp_path / "corpus", [], ["c1"]), tmp_path / "corpus"))
    assert "cards.yaml: holds" in said and "some.sqlite" in said and "downloaded copy" in said
