import json
from datetime import datetime

import polars as pl
import pytest

import sim
from crawlers.assembly.assembly import Recipe
from crawlers.forget import forget
from crawlers.importer import import_files
from crawlers.platforms.bluesky import BlueskyCrawl
from crawlers.platforms.lemmy import LemmyCrawl
from storage.corpus import read_corpus
from storage.errors import InputError, RunStoppedError
from storage.files import crawls_dir
from tests.support.importing import as_csv, assert_same_corpus, imported
from tests.support.platforms import Bluesky, Lemmy, Lemmy1, above, serving
from tests.support.runs import SHARED_DATA, needs_real_data, threadsim

COMMUNITY = {"lemmy": "plots", "bluesky": "https://bsky.app/profile/ann.plots.example/feed/plots"}
ANN = {"lemmy": "ann@plots.example", "bluesky": "ann.plots.example"}
LINK = {"lemmy": "{url}/{kind}/{n}", "bluesky": "https://bsky.app/profile/did:plc:{by}/post/3k{n}"}


SITES = {"lemmy": Lemmy, "lemmy 1.0": Lemmy1, "bluesky": Bluesky}


def on(*names):
    return pytest.mark.parametrize("site", names, indirect=True)


@pytest.fixture(params=SITES)
def site(request):
    with serving(SITES[request.param]()) as served:
        served.name = request.param.split()[0]
        yield served


def crawled(site, out, **wanted):
    crawl = LemmyCrawl if site.name == "lemmy" else BlueskyCrawl
    return crawl(server=site.url, rate=1000, **wanted or {"communities": [COMMUNITY[site.name]]}).write(out, Recipe())


def link(site, number):
    item = site.items[number]
    return LINK[site.name].format(url=site.url, kind="comment" if item["parent"] else "post", **item)


def test_a_crawl_gives_every_comment_its_words_score_and_depth(site, tmp_path):
    corpus = crawled(site, tmp_path / "corpus")
    comments = [item for item in site.items.values() if item["parent"]]
    expected = {(item["text"], 1 + item["n"] % 3, len(above(site.items, item))) for item in comments}
    assert set(corpus.comments.select("text", "score", "depth").rows()) == expected
    assert (len(corpus.posts), len(corpus.samples)) == (8, len(comments))
    assert corpus.posts["author_id"].str.starts_with("p_").sum() == 8


def test_only_the_posts_asked_for_are_kept_and_each_with_its_comments(site, tmp_path):
    corpus = crawled(site, tmp_path / "corpus", communities=[COMMUNITY[site.name]], posts=2)
    assert (len(corpus.posts), len(corpus.comments), corpus.manifest["left_out"]) == (2, 70, {})


@on("lemmy")
def test_a_fault_of_lemmys_database_loses_no_comment(site, tmp_path):
    fault = {"error": "couldnt_get_comments"}
    site.faults = dict.fromkeys(range(4, 11), fault)
    with pytest.raises(RunStoppedError, match=r"couldnt_get_comments.*same command"):
        crawled(site, tmp_path / "corpus", threads=["1"])
    site.faults = {12: fault}
    assert len(crawled(site, tmp_path / "corpus", threads=["1"]).comments) == 60


@on("lemmy")
def test_a_thread_of_another_lemmy_server_is_refused(site, tmp_path):
    with pytest.raises(InputError, match=r"give --server other\.example"):
        crawled(site, tmp_path / "corpus", threads=["https://other.example/post/1"])
    assert not site.requests


@on("bluesky")
@pytest.mark.parametrize("status", [401, 502])
def test_a_closed_or_dead_feed_is_named_and_the_others_are_crawled(site, tmp_path, caplog, status):
    bad = COMMUNITY["bluesky"].replace("feed/plots", f"feed/{status}")
    corpus = crawled(site, tmp_path / "corpus", communities=[bad, COMMUNITY["bluesky"]])
    assert (len(corpus.posts), corpus.manifest["left_out"]) == (8, {"community_refused": 1})
    assert bad in caplog.text


@on("bluesky")
def test_4cats_table_gives_the_crawls_corpus(site, tmp_path):
    def row(item):
        parent = site.items.get(item["parent"])
        return {
            "id": site.uri(item),
            "thread_id": site.uri(site.items[item["post"]]),
            "author": f"{item['by']}.plots.example",
            "body": item["text"],
            "like_count": item["n"] % 3,
            "replied_to_post": parent and f"https://bsky.app/profile/{parent['by']}.plots.example/post/3k{parent['n']}",
            "timestamp": datetime.fromisoformat(item["at"]).timestamp(),
        }

    table = as_csv([row(item) for item in reversed(site.items.values())])
    assert_same_corpus(imported(tmp_path / "raw", {"export.csv": table}), crawled(site, tmp_path / "corpus"))


@on("lemmy 1.0", "bluesky")
def test_a_crawl_that_is_broken_off_resumes_and_studies_run_on_it(site, tmp_path, scenario):
    whole = crawled(site, tmp_path / "whole")
    site.requests.clear()
    site.answered.clear()
    site.faults = {2: 429, 3: 503, 8: "drop"}
    with pytest.raises(RunStoppedError, match="same command goes on"):
        crawled(site, tmp_path / "corpus")
    site.faults = {}
    flags = ["--platform", site.name, "--server", site.url, "--community", COMMUNITY[site.name], "--rate", 1000]
    assert "Resuming: 5 requests" in threadsim("crawl", *flags, "--out", tmp_path / "corpus").stderr
    assert len(site.answered) == len(dict(site.answered))
    assert_same_corpus(read_corpus(tmp_path / "corpus"), whole)
    assert not list(crawls_dir().glob("*.sqlite"))

    common = {"corpus": str(tmp_path / "corpus"), "model": scenario["model"], "engine": {"shards": 0}}
    common |= {"mind": {"voice": "few_shot", "critic": "none"}}
    forum = sim.simulate(common | {"forum": {"ticks": 3, "activity": 1, "comment_rate": 1}}, out=tmp_path / "forum")
    assert len(forum["comments"].filter(origin="agent")) > 5
    audit = sim.simulate(
        common
        | {"study": "imitation", "noise": {"measure": "tone"}, "imitation": {"samples": 6, "methods": ["few_shot"]}},
        out=tmp_path / "audit",
    )
    assert len(audit["trials"]) >= 6


@pytest.mark.parametrize("form", ["lines", "document", "utf-16"])
def test_saved_answers_give_the_crawls_corpus(site, tmp_path, form):
    corpus = crawled(site, tmp_path / "corpus")
    bodies = [body for _, body in reversed(site.answered)]
    content = bodies if form == "lines" else json.dumps(bodies, indent=1).encode(form.replace("document", "utf-8"))
    assert_same_corpus(imported(tmp_path / "raw", {"answers.json": content}), corpus)


def test_a_users_comments_come_with_all_that_they_answer(site, tmp_path):
    corpus = crawled(site, tmp_path / "corpus", users=[ANN[site.name], "nobody.plots.example"])
    assert len(corpus.samples) == sum(item["by"] == "ann" and bool(item["parent"]) for item in site.items.values())
    assert corpus.samples["author_id"].n_unique() == 1
    assert corpus.manifest["left_out"]["user_refused"] == 1


def test_the_words_of_what_is_deleted_or_blocked_are_not_kept(site, tmp_path):
    site.items[3]["gone"] = True
    corpus = crawled(site, tmp_path / "corpus", threads=[link(site, 1)])
    assert site.items[3]["text"] not in corpus.comments["text"]
    if site.name == "lemmy":
        assert (len(corpus.comments), corpus.manifest["no_sample"]) == (60, {"deleted": 1})
    else:
        assert corpus.manifest["left_out"] == {"reply_withheld": 1}


def test_an_account_that_hides_from_strangers_is_kept_as_deleted(tmp_path):
    site = Bluesky()
    site.items[2]["shy"] = True
    corpus = imported(tmp_path, {"thread.json": [{"thread": site.node(site.items[1], 50, 0)}]})
    assert corpus.comments.filter(pl.col("text").is_null())["author_id"].to_list() == [None]
    assert corpus.comments["depth"].null_count() == 0


def test_mentions_get_pseudonyms_and_forget_finds_users_and_addresses(site, tmp_path):
    site.items[5] |= {"by": "bob", "text": f"Ask @{ANN[site.name]}, or see https://bsky.app/profile/ann.plots.example"}
    if site.name == "lemmy":
        site.items[5]["text"] = "Ask @ann@plots.example, or see [@ann@plots.example](https://plots.example/u/ann)"
    site.items[6]["by"], site.items[7]["by"] = "ann", "bob"
    comments = crawled(site, tmp_path / "corpus").comments
    ann = comments.filter(text=site.items[6]["text"])["author_id"].item()
    assert f"Ask u/{ann}, or see u/{ann}" in comments["text"]
    assert not any("ann" in str(row) for row in comments.rows())

    gone = forget(tmp_path / "corpus", [ANN[site.name]], [link(site, 7)])
    assert len(gone.posts) + len(gone.comments) == 1 + sum(item["by"] == "ann" for item in site.items.values())
    assert "Ask [deleted], or see [deleted]" in read_corpus(tmp_path / "corpus").comments["text"]


def test_mistakes_are_named(site, tmp_path):
    with pytest.raises(InputError, match="Give its"):
        crawled(site, tmp_path / "corpus", threads=["https://plots.example/about"])
    site.faults = {1: 302, 2: 302}
    with pytest.raises(InputError, match="Check --server"):
        crawled(site, tmp_path / "corpus")
    view = site.view(site.items[2])
    del (view["comment"] if site.name == "lemmy" else view["record"]["reply"])["path" if "comment" in view else "root"]
    with pytest.raises(InputError, match="lacks a field"):
        imported(tmp_path / "raw", {"cut.json": [view]})


@needs_real_data
def test_a_real_answer_of_bluesky_is_one_whole_thread():
    corpus = import_files([SHARED_DATA / "forms" / "bluesky"])
    assert (len(corpus.posts), len(corpus.comments), len(corpus.samples)) == (1, 6, 6)
