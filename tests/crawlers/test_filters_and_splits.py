import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crawlers.assembly.assembly import Filters, Recipe, names_in
from crawlers.assembly.items import parse_moment
from tests.support.corpus import START
from tests.support.importing import as_csv, comment, imported, post

DAY = 86_400
ROWS = [
    post(),
    post("p2", subreddit="Sheds", created_utc=START + DAY, is_self=False),
    comment("c1", author="cy"),
    comment("c2", "t1_c1", author="Dee"),
    comment("c3", "t1_c2"),
    comment("c4", "t3_p2", link_id="t3_p2", subreddit="Sheds", created_utc=START + 2 * DAY),
]
MIDNIGHT = parse_moment("2023-11-15", "--since")


def without_subreddit(row):
    return {key: value for key, value in row.items() if key != "subreddit" or "title" in row}


@pytest.mark.parametrize("files", [{"a.jsonl": ROWS}, {"a.csv": as_csv([*map(without_subreddit, ROWS)])}])
@pytest.mark.parametrize(
    ("filters", "kept", "samples", "left_out"),
    [
        (Filters(subreddits=names_in(["r/SHEDS,none"])), ["p2", "c4"], ["c4"], {"other_subreddit": 4}),
        (Filters(since=MIDNIGHT), ["p2", "c4"], ["c4"], {"other_date": 4}),
        (Filters(before=MIDNIGHT), ["p1", "c1", "c2", "c3"], ["c1", "c2", "c3"], {"other_date": 2}),
        (Filters(authors=names_in(["/u/dee"])), ["p1", "c1", "c2"], ["c2"], {"other_author": 3}),
    ],
)
def test_a_filter_counts_what_it_leaves_out(tmp_path, files, filters, kept, samples, left_out):
    corpus = imported(tmp_path, files, filters=filters)
    assert [*corpus.posts["post_id"], *corpus.comments["comment_id"]] == kept
    assert (corpus.samples["sample_id"].to_list(), corpus.manifest["left_out"]) == (samples, left_out)
    assert "dee" not in repr(corpus.manifest)


def test_names_in_lists_and_addresses():
    assert names_in(["a+B, r/c", "https://www.reddit.com/user/D/comments", "a"]) == ("a", "b", "c", "d")


def test_text_posts_only_keeps_the_comments_but_makes_no_samples(tmp_path):
    corpus = imported(tmp_path, {"a.jsonl": ROWS}, recipe=Recipe(text_posts_only=True))
    assert (len(corpus.comments), corpus.manifest["no_sample"]) == (4, {"not_text_post": 1})


@pytest.mark.parametrize(("split", "train"), [("time", ["a", "b", "c"]), ("depth", ["a", "d", "e"])])
def test_the_first_three_of_five_are_for_training(tmp_path, split, train):
    parents = {"a": "t3_p1", "b": "t1_a", "c": "t1_b", "d": "t3_p1", "e": "t3_p1"}
    rows = [comment(name, parent, created_utc=START + n) for n, (name, parent) in enumerate(parents.items())]
    corpus = imported(tmp_path, {"a.jsonl": [post(), *rows]}, recipe=Recipe(split))
    assert corpus.split("train").samples["sample_id"].to_list() == train


@settings(max_examples=40)
@given(
    st.lists(st.tuples(st.integers(0, 3), st.sampled_from(["ann", "bob"]), st.integers(0, 4)), min_size=4, max_size=25)
)
def test_no_train_history_holds_a_test_comment_of_the_same_author(tmp_path_factory, draws):
    """Times tie and run backwards, and ids fall as replies go deeper, so that no order is right by luck."""
    rows = [post()]
    for n, (back, author, time) in enumerate(draws):
        parent = f"t1_c{99 - n + back}" if 0 < back <= n else "t3_p1"
        rows.append(comment(f"c{99 - n}", parent, author=author, created_utc=START + time))
    corpus = imported(tmp_path_factory.mktemp("tree"), {"a.jsonl": rows})
    for split in ("time", "depth"):
        divided = corpus.resplit(split)
        seen = (
            divided.split("train")
            .samples.select("author_id", sample_id="history")
            .explode("sample_id", empty_as_null=False)
        )
        assert seen.join(divided.split("test").samples, on=["author_id", "sample_id"]).is_empty()
        shares = divided.samples.group_by("author_id").agg(train=(pl.col("split") == "train").sum(), all=pl.len())
        assert all(train == -(-3 * count // 5) for _, train, count in shares.rows())
        assert len(divided.samples) == len(draws)
