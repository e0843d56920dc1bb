"""What scrapers and people's own scripts write gives the corpus that a dump of the same threads does."""

import json
from datetime import UTC, datetime

import pytest

from crawlers import tally
from crawlers.assembly.assembly import Recipe
from crawlers.platforms.reddit import json_records as batches
from crawlers.platforms.reddit.columns import Columns
from tests.support.corpus import START
from tests.support.importing import as_csv, assert_same_corpus, comment, imported, post

POST = post("aa11bb")
FIRST = comment("kk1aaaa", "t3_aa11bb", link_id="t3_aa11bb", score=3)
SECOND = comment("kk1aaab", "t1_kk1aaaa", link_id="t3_aa11bb", author="cy", created_utc=START + 120)
COMMENTS = [FIRST, SECOND]
THREAD = "https://www.reddit.com/r/plots/comments/aa11bb/slugs/"
NAMED = Recipe(keep_names=True)


def without(row, *keys):
    return {key: value for key, value in row.items() if key not in keys}


def renamed(row, **names):
    return {names.get(key, key): value for key, value in row.items()}


def scraped(row):
    """Posts and comments have the same columns, and a title each."""
    common = {key: row[key] for key in ("id", "subreddit", "author", "created_utc", "score")}
    return {**common, "title": "Slugs", "text": row.get("body") or row["selftext"], "url": THREAD}


def worded(row):
    names = {"created_utc": "commentPostedTime", "score": "Up Votes", "author": "comment_user_name"}
    decoys = {"edited_time": START + 999, "author_flair_text": "Grower", "comment_votes": "hidden"}
    return decoys | renamed(row, **names, body="comment_content", parent_id="PARENTID")


def beside(row, *keys):
    return {**{f"post_{key}": POST[key] for key in keys}, **renamed(without(row, "link_id"), id="comment_id")}


@pytest.fixture
def said(monkeypatch):
    lines = []
    for level in ("warning", "info"):
        monkeypatch.setattr(tally.log, level, lines.append)
    return lines


@pytest.mark.parametrize(
    "sign",
    [
        lambda row, is_post: {"dataType": "Post" if is_post else "Comment"},
        lambda row, is_post: {"id": ("t3_" if is_post else "t1_") + row["id"]},
        lambda row, is_post: {"url": THREAD + ("" if is_post else row["id"])},
        lambda row, is_post: {} if is_post else {"title": "Comment"},
    ],
    ids=["type", "prefix", "address", "title"],
)
def test_any_one_sign_tells_a_comment(tmp_path, sign):
    rows = [scraped(row) | sign(row, row is POST) for row in (POST, *COMMENTS)]
    corpus = imported(tmp_path, {"a.csv": as_csv(rows)})
    assert corpus.posts["title"].to_list() == ["Slugs"]
    assert corpus.samples["sample_id"].to_list() == ["kk1aaaa", "kk1aaab"]


def test_a_post_may_link_to_a_comment_or_be_titled_so_and_a_community_is_neither(tmp_path):
    rows = [post("p1", url=THREAD + "kk1aaaa"), post("aa11bb", title="Comment", url=THREAD), post("t5_2qh1i")]
    corpus = imported(tmp_path, {"a.jsonl": rows})
    assert (len(corpus.posts), corpus.manifest["left_out"]) == (2, {"other_kind": 1})


@pytest.mark.parametrize(("title", "warning"), [("Slugs", "posts but no comments"), ("", "without a title: 2 of 3")])
def test_without_any_sign_the_result_is_doubted(tmp_path, said, title, warning):
    imported(tmp_path, {"a.csv": as_csv([scraped(POST), *(scraped(row) | {"title": title} for row in COMMENTS)])})
    assert warning in said[-1] and "column `type`" in said[-1]


LOOSE = [without(row, "link_id") | {"parent_id": row["parent_id"].removeprefix("t3_aa11bb")} for row in COMMENTS]
FORMS = {
    "names by their words": {"p.csv": as_csv([POST]), "c.csv": as_csv([*map(worded, COMMENTS)])},
    "a usual name with other values": {
        "a.jsonl": [renamed(row, created_utc="posted_at") | {"date": "2 days ago"} for row in (POST, *COMMENTS)]
    },
    "columns of one's own": {
        "a.csv": as_csv(
            [POST, *(row | {"reply_to": "ann", "reply_text": "Thanks", "comment": "Odd"} for row in COMMENTS)]
        )
    },
    "a parent as a number": {"a.jsonl": [POST, FIRST, SECOND | {"parent_id": int("kk1aaaa", 36)}]},
    "a post as a number": {"a.jsonl": [POST, FIRST | {"parent_id": int("aa11bb", 36)}, SECOND]},
    "wrappers": {
        "a.json": json.dumps(
            {"title": "Export", "run": {"id": 7}, "result": {"top": [POST], "by": {"all": COMMENTS}}}, indent=1
        )
    },
    "a post beside a list": {"a.jsonl": [{"post": POST, "comments": LOOSE}]},
    "a post inside each comment": {"a.jsonl": [row | {"submission": POST} for row in LOOSE]},
    "posts in a file and beside comments": {
        "p.csv": as_csv([POST]),
        "c.csv": as_csv([beside(row, "id", "title") for row in COMMENTS]),
    },
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_corpus(tmp_path, form):
    clean = imported(tmp_path / "clean", {"a.jsonl": [POST, *COMMENTS]}, recipe=NAMED)
    assert_same_corpus(imported(tmp_path / "other", FORMS[form], recipe=NAMED), clean)


def test_it_says_which_column_was_taken_for_what_once(tmp_path, said):
    imported(tmp_path, {"a.jsonl": [POST], **{f"{row['id']}.csv": as_csv([worded(row)]) for row in COMMENTS}})
    [line] = said
    assert "comments take" in line and "created_at=comment_posted_time" in line and "score=up_votes" in line


def test_a_post_without_a_time_takes_its_first_comments(tmp_path, said, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_ROWS", 1)
    rows = [beside(row, "id", "title", "author") for row in COMMENTS[::-1]]
    corpus = imported(tmp_path, {"a.csv": as_csv(rows)}, recipe=NAMED)
    first = datetime.fromtimestamp(FIRST["created_utc"], UTC)
    assert corpus.posts.select("title", "author_id", "created_at").rows() == [("Slugs", "ann", first)]
    assert (len(corpus.samples), corpus.manifest["left_out"]) == (2, {})
    assert "time of its first comment" in said[-1]


@pytest.mark.parametrize("name", ["DELETED", "[Deleted]", "Unknown", "deleted_user", "<removed>"])
def test_a_stand_in_for_a_name_is_nobody(tmp_path, name):
    corpus = imported(tmp_path, {"a.jsonl": [post(), comment("c1", author=name), comment("c2", author="deleted9")]})
    assert corpus.samples["sample_id"].to_list() == ["c2"]


def test_quotes_that_became_control_characters_are_restored(tmp_path):
    rows = [comment("c1", body="\x1cIt\x19s Ann\x19s \x14 isn\x19t it? We\x19d say \x18no\x19\x1d")]
    corpus = imported(tmp_path, {"a.csv": as_csv(rows)})
    assert corpus.comments["text"].to_list() == ["“It’s Ann’s — isn’t it? We’d say ‘no’”"]


@pytest.mark.parametrize(("name", "chosen"), [("thread", []), ("Faden", ["thread=Faden"])])
def test_a_column_may_name_the_thread(tmp_path, name, chosen):
    rows = [renamed(row, link_id=name) | {name: "aa11bb", "parent_id": ""} for row in COMMENTS]
    files = {"posts.csv": as_csv([renamed(POST, id=name)]), "comments.csv": as_csv(rows)}
    assert imported(tmp_path, files, columns=Columns.parse(chosen)).samples["post_id"].to_list() == ["aa11bb"] * 2


def test_a_column_of_threads_titles_is_not_taken_for_their_ids(tmp_path):
    rows = [without(row, "link_id") | {"thread": "Slugs again", "url": THREAD} for row in COMMENTS]
    assert len(imported(tmp_path, {"posts.jsonl": [POST], "comments.csv": as_csv(rows)}).samples) == 2
