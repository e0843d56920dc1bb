"""Real PRAW against the stand-in."""

import json
import subprocess
import threading
import time
from collections import Counter

import praw
import pytest

import sim
from crawlers.assembly.assembly import Filters, Recipe
from crawlers.importer import import_files
from crawlers.platforms.reddit.crawl import RedditCrawl, page_of, thread_ids
from storage.corpus import read_corpus
from storage.errors import InputError, RunStoppedError
from storage.files import crawls_dir
from tests.support.corpus import dump_rows
from tests.support.importing import assert_same_corpus, comment, imported, post
from tests.support.reddit import SECRET, Reddit, serving
from tests.support.runs import SHARED_DATA, assert_sound_trees, command_line, environment, needs_real_data, threadsim


@pytest.fixture
def serve(tmp_path, monkeypatch):
    """Point PRAW, here and in any command, at a stand-in of some rows."""
    current = []
    with serving(lambda request: current[-1].respond(request)) as url:
        monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
        for name in ("APPDATA", "praw_site", "praw_client_id", "praw_client_secret", "praw_user_agent"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.chdir(tmp_path.parent)

        def start(posts, comments, **options):
            current.append(Reddit(posts, comments, **options))
            (tmp_path / "praw.ini").write_text(current[-1].ini(url))
            monkeypatch.setattr(praw.config.Config, "CONFIG", None)
            return current[-1]

        yield start


def same_rows(reddit, folder, **options):
    return imported(folder / "dump", {"all.jsonl": reddit.posts + reddit.comments}, **options)


def test_a_crawl_that_is_killed_halfway_gives_the_imported_corpus(serve, tmp_path, scenario):
    reddit = serve(*dump_rows(posts=24, comments_each=12))
    reddit.private |= {"/r/secret/hot", "/comments/locked"}
    halfway, killed = threading.Event(), threading.Event()

    def trouble(number):
        if number == 30:
            halfway.set()
            killed.wait()
        return (429, {"Retry-After": "0"}, b"") if number in (3, 4, 40) else None

    reddit.before = trouble
    out = tmp_path / "corpus"
    arguments = ["crawl", "--subreddit", "plots,secret,nowhere", "--thread", "locked,gone", "--out", out]
    with subprocess.Popen(command_line(*arguments), env=environment(), stderr=subprocess.DEVNULL) as first:
        reached = halfway.wait(120)
        first.kill()
    killed.set()
    assert reached and not out.exists()
    second = threadsim(*arguments)
    assert second.returncode == 0 and "Resuming" in second.stderr and "Threads" in second.stderr, second.stderr

    corpus = read_corpus(out)
    assert_same_corpus(corpus, same_rows(reddit, tmp_path))
    refused = ["subreddit_missing", "subreddit_private", "thread_missing", "thread_private"]
    assert corpus.manifest["left_out"] == dict.fromkeys(refused, 1)
    assert len(reddit.requests) - len(set(map(repr, reddit.requests))) == 4  # Three after 429, and the one cut off.
    paths = " ".join(path for _, path, _ in reddit.requests)
    assert "/api/morechildren" in paths and "/_/" in paths and any("after" in q for _, _, q in reddit.requests)
    assert {method for method, _, _ in reddit.requests} == {"GET"}
    assert not list(crawls_dir().glob("*.sqlite"))
    assert SECRET not in second.stdout + second.stderr + (out / "corpus.json").read_text()
    assert_sound_trees(sim.simulate({**scenario, "corpus": str(out)}, out=tmp_path / "run")["comments"])


def test_users_ancestors_come_a_hundred_at_a_time_and_never_twice(serve, tmp_path):
    reddit = serve(*dump_rows(posts=150, authors=8), page=50)
    reddit.accounts |= {"banned": {"is_suspended": True}, "quiet": {"comment_karma": 1}}
    reddit.private.add("/user/user2/comments")
    corpus = RedditCrawl(users=("user0", "user1", "user2", "banned", "gone", "quiet")).write(
        tmp_path / "corpus", Recipe()
    )

    assert_same_corpus(corpus, same_rows(reddit, tmp_path, filters=Filters(authors=("user0", "user1"))))
    assert corpus.manifest["left_out"] == {"user_missing": 1, "user_private": 2, "user_silent": 1}
    batches = [query["id"].split(",") for _, path, query in reddit.requests if path == "/api/info"]
    asked = [name for batch in batches for name in batch]
    assert len(asked) == len(set(asked)) and len(batches[0]) == 100 and len(batches) <= 6
    assert not {reddit.rows[name]["author"] for name in asked} & {"user0", "user1"}


def test_the_imitation_games_procedure(serve, tmp_path):
    authors = ["AutoModerator", "hidden", "deep", "poor", "top", "late"]
    parents = ["t3_p1", "t1_c0", "t1_c1", "t3_p1", "t1_c3", "t3_p1"]
    rows = [
        comment(f"c{n}", parent, author=name) for n, (name, parent) in enumerate(zip(authors, parents, strict=True))
    ]
    reddit = serve([post(author="[deleted]")], rows, width=9)
    reddit.accounts["poor"] = {"comment_karma": 3}
    reddit.private.add("/user/hidden/comments")
    corpus = RedditCrawl(communities=("plots",), find_users=2).write(tmp_path / "corpus", Recipe(keep_names=True))
    assert corpus.samples.select("author_id", "history").rows() == [("top", ["c3"])]
    assert [path.split("/")[2] for _, path, _ in reddit.requests if path.endswith("about")] == ["hidden", "poor", "top"]


@pytest.mark.parametrize(("budget", "comments", "stubs"), [(0, 2, 1), (2, 202, 1), (32, 250, None)])
def test_stubs_are_expanded_within_the_budget(serve, tmp_path, budget, comments, stubs):
    reddit = serve([post()], [comment(f"c{n}") for n in range(250)])
    corpus = RedditCrawl(threads=("p1",), more=budget).write(tmp_path / "corpus", Recipe())
    assert (len(corpus.comments), corpus.manifest["left_out"].get("more_stub")) == (comments, stubs)
    assert len(reddit.requests) == 1 + min(budget, 3)


def test_an_ancestor_that_is_gone_is_counted(serve, tmp_path):
    serve([post()], [comment("c1", "t1_gone")])
    manifest = RedditCrawl(users=("bob",)).write(tmp_path / "corpus", Recipe()).manifest
    assert (manifest["left_out"], manifest["no_sample"]) == ({"ancestor_missing": 1}, {"parent_missing": 1})


def test_it_waits_as_long_as_reddit_says(serve, tmp_path, monkeypatch):
    reddit, waits = serve([post()], []), []
    spent = {"x-ratelimit-remaining": "0", "x-ratelimit-used": "1000", "x-ratelimit-reset": "300"}
    replies = {1: (429, {"Retry-After": "7"}, b""), 2: (200, spent, json.dumps(reddit.thread("p1")).encode())}
    reddit.before = replies.get
    monkeypatch.setattr(time, "sleep", waits.append)
    RedditCrawl(threads=("p1", "p2")).write(tmp_path / "corpus", Recipe())
    assert waits == [7, pytest.approx(300, abs=30)]


@pytest.mark.parametrize("reply", [(503, {}, b""), (429, {}, b""), (403, {}, b"<html>"), (200, {}, b"<html>")])
def test_an_outage_stops_the_crawl_and_is_not_taken_for_an_answer(serve, tmp_path, monkeypatch, reply):
    reddit = serve([post(), post("p2")], [])
    reddit.before = lambda number: reply if number > 1 else None
    monkeypatch.setattr(time, "sleep", lambda _: None)
    with pytest.raises(RunStoppedError, match="goes on from here"):
        RedditCrawl(threads=("p1", "p2")).write(tmp_path / "corpus", Recipe())
    reddit.before = lambda _: None
    assert len(RedditCrawl(threads=("p1", "p2")).write(tmp_path / "corpus", Recipe()).posts) == 2
    assert Counter(path for _, path, _ in reddit.requests)["/comments/p1"] == 1


def test_credentials_come_from_the_environment_too(serve, tmp_path, monkeypatch):
    serve([post()], [])
    ini = tmp_path / "praw.ini"
    ini.write_text(ini.read_text().replace(f"client_secret={SECRET}", ""))
    with pytest.raises(InputError, match="Set praw_client_id"):
        RedditCrawl(threads=("p1",)).write(tmp_path / "corpus", Recipe())
    monkeypatch.setenv("praw_client_secret", "wrong")
    with pytest.raises(InputError, match="refuses the credentials"):
        RedditCrawl(threads=("p1",)).write(tmp_path / "corpus", Recipe())
    monkeypatch.setenv("praw_client_secret", SECRET)
    assert len(RedditCrawl(threads=("p1",)).write(tmp_path / "corpus", Recipe()).posts) == 1


def test_what_cannot_be_a_name_is_refused():
    assert thread_ids(["https://www.reddit.com/r/a/comments/abc/title/?x=1,t3_d", "abc"]) == ("abc", "d")
    with pytest.raises(InputError, match="names no thread"):
        thread_ids(["https://www.reddit.com/r/a/s/Short"])
    with pytest.raises(InputError, match="cannot be the name"):
        RedditCrawl(users=("../a",))


@needs_real_data
def test_recorded_bodies_parse_through_praw(serve, tmp_path):
    folder, reddit = SHARED_DATA / "reddit_api", serve([], [])
    for entry in json.loads((folder / "index.json").read_text()):
        content = (folder / entry["file"]).read_bytes()
        reddit.before = lambda _, status=entry["status"], content=content: (status, {}, content)
        kinds = Counter(kind for kind, _ in page_of(json.loads(content)).things)
        assert [kinds[kind] for kind in ("t1", "t3", "more")] == [
            content.count(f'"kind": "{kind}"'.encode()) for kind in ("t1", "t3", "more")
        ]
        if kinds["t1"] or kinds["t3"]:
            corpus = RedditCrawl(threads=("any",), more=0).write(tmp_path / "corpus", Recipe())
            assert (len(corpus.posts), len(corpus.comments)) == (kinds["t3"], kinds["t1"])
            assert_same_corpus(corpus, import_files([folder / entry["file"]]))
        else:
            with pytest.raises(InputError, match="found nothing" if entry["status"] == 200 else "1 (private|unknown)"):
                RedditCrawl(threads=("any",)).write(tmp_path / "corpus", Recipe())
