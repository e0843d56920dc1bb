import json
import re
from collections import Counter

import polars as pl
import pytest

from agents.persona import Persona
from agents.persona.cast import Cast
from sim import InputError
from sim.forum.site.feeds import FEEDS, Interests, Reader, ranked
from sim.forum.site.world import HOUR, PAGE, Comment, Forum, Thread
from tests.support.corpus import dump_rows, write_dump
from tests.support.runs import assert_sound_trees
from tests.support.server import by_chance, prompt_of

TURN = ["tick", "agent_id"]


def test_each_feed_has_its_own_favourite():
    def thread(name, hour, title="Something else", **standing):
        return Thread(name, None, "u1", int(hour * HOUR), title, None, **standing)

    threads = [
        thread("new", 30),
        thread("hot", 29, ups=30, downs=5),
        thread("top", 0, ups=300, downs=100),
        thread("best", 0, ups=60),
        thread("controversial", 0, ups=50, downs=50),
        thread("interest", 0, "Pruning roses"),
        thread("follows", 0, writers={"a1"}),
    ]
    cast = Cast(
        [Persona("a0", "cards", learned=("You love roses.",)), Persona("a1", "cards", learned=("You love jam.",))]
    )
    reader = Reader("a0", ["a1"], 30 * HOUR, Interests(cast))
    names = [thread.post_id for thread in threads]
    assert [ranked(threads, FEEDS[name], reader)[0].post_id for name in names] == names


def test_a_page_stays_short_and_keeps_its_best_and_newest():
    forum = Forum()
    forum.open(thread := Thread("p", None, None, 0, "Title", None))
    for number in range(5 * PAGE):
        forum.add(Comment(f"c{number}", "p", None, "a0", number, "Words", "agent", ups=9 if number == 3 else 1))
    assert len(thread.page) <= PAGE
    assert {"c3", f"c{5 * PAGE - 1}"} <= {comment.comment_id for comment in thread.page}


def test_agents_open_only_what_their_feed_or_inbox_showed(topical, play):
    run = play(topical, {"forum.feed": "new", "forum.feed_size": 3})
    seen, comments = run["exposures"], run["comments"].filter(origin="agent").rename({"author_id": "agent_id"})
    assert seen.filter(via="feed")["rank"].max() == 3
    shown = seen.filter(pl.col("via").is_in(["feed", "inbox"]))
    assert seen.filter(via="opened").join(shown, on=[*TURN, "post_id"], how="anti").is_empty()
    replies = comments.drop_nulls("parent_id")
    assert len(replies) > 20
    assert replies.join(seen, left_on=[*TURN, "parent_id"], right_on=[*TURN, "comment_id"], how="anti").is_empty()
    assert comments["text"].null_count() == len(comments)


def test_a_feed_of_ones_own_decides_what_is_read(topical, play, tmp_path):
    plugin = tmp_path / "feeds.py"
    plugin.write_text(
        "FEEDS = {'cars': lambda post, reader: 'cars' in post.title and reader.persona.agent_id == reader.agent_id,"
        " 'broken': lambda post, reader: post.likes}"
    )
    run = play(topical, {"forum.feed": "cars", "forum.feed_size": 1}, plugins=str(plugin))
    read = run["exposures"].filter(via="feed").join(run["posts"], on="post_id")
    assert read["title"].str.contains("cars").mean() == 1
    with pytest.raises(InputError, match=r"The feed 'broken'.*feeds.py, line 1.*likes"):
        play(topical, {"forum.feed": "broken"}, plugins=str(plugin))


def test_everybody_writes_once_a_tick_when_told_to(scenario, server, play):
    run = play(scenario, {"forum.activity": 1, "forum.comment_rate": 1, "mind.voice": "persona"})
    assert len(run["comments"].filter(origin="agent").unique(["tick", "author_id"])) == len(server.requests) == 20 * 6


def test_a_forum_needs_no_corpus_and_outlives_its_threads(topical, server, play):
    topics = ["Are cats or dogs better company?", "Is it rude to leave a party early?"]
    forum = {"topics": topics, "ticks": 9, "tick_minutes": 60, "live_hours": 3, "activity": 0.5}
    run = play(topical, model=server.model, embeddings=server.embeddings, forum=forum)
    assert Counter(run["posts"].filter(origin="topic")["title"]) == dict.fromkeys(topics, 3)
    assert set(run["comments"]["tick"]) == set(range(9))
    assert "realism" not in run.tables
    assert_sound_trees(run["comments"])


def test_agents_start_threads_that_others_answer(scenario, play):
    run = play(scenario, {"forum.post_rate": 0.3})
    started = run["posts"].filter(origin="agent")
    assert (started["title"].str.len_chars() > 0).all()
    assert len(run["comments"].join(started, on="post_id")) > 5


def test_declared_communities_keep_to_their_members(topical, play):
    communities = {"cats": {"topics": ["Cats"], "members": {"agents": ["a0", "a1"]}}, "dogs": {"topics": ["Dogs"]}}
    run = play(topical, forum={"communities": communities, "text": False, "activity": 1, "ticks": 8, "post_rate": 0.1})
    readers = run["exposures"].join(run["posts"], on="post_id").group_by("community").agg(pl.col("agent_id").unique())
    assert {name: len(agents) for name, agents in readers.rows()} == {"cats": 2, "dogs": 40}


def test_a_corpus_author_reads_the_communities_where_they_wrote(silent, play, tmp_path):
    posts, comments = dump_rows()
    for row in (*posts, *comments):
        row["subreddit"] = ("plots", "sheds")[int(row.get("link_id", row["id"]).split("p")[1]) % 2]
        row["author"] += row["subreddit"]
    run = play(silent, corpus=str(write_dump(tmp_path / "two", (posts, comments))))
    read = run["exposures"].join(run["posts"], on="post_id").group_by("agent_id").agg(pl.col("community").unique())
    assert sorted(read["community"].unique().to_list()) == [["plots"], ["sheds"]]


def test_a_forum_that_no_agent_could_read_is_refused(silent, play, tmp_path):
    posts, comments = dump_rows(hours=480)
    for post in posts[15:]:
        post.update(subreddit="elsewhere", author="stranger")
    comments = [row for row in comments if row["created_utc"] < posts[15]["created_utc"]]
    with pytest.raises(InputError, match="no thread is open in any agent's communities"):
        play(silent, corpus=str(write_dump(tmp_path / "apart", (posts, comments))))


def test_the_muted_are_not_seen_again_and_the_followed_come_first(silent, play):
    run = play(silent, {"forum.mute_rate": 1, "forum.follow_rate": 0, "forum.ticks": 60, "population.size": 20})
    muted = run["actions"].filter(action="mute").select("agent_id", "author_id", since="tick")
    shown = run["exposures"].filter(pl.col("via") != "ancestor")
    seen = shown.join(run["comments"].select("comment_id", "author_id"), on="comment_id")
    before = seen.join(muted, on=["agent_id", "author_id"])
    assert len(before) > 10
    assert (before["tick"] <= before["since"]).all()

    personal = play(silent, {"forum.follow_rate": 1}, arms={"hot": None, "follows": [{"feed": "follows"}]})
    tops = personal["exposures"].filter(via="feed", rank=1, tick=11).group_by("arm").agg(pl.n_unique("post_id"))
    assert dict(tops.rows())["follows"] > dict(tops.rows())["hot"] == 1


@pytest.mark.parametrize("most", [0, 2])
def test_an_agent_is_reminded_of_its_latest_comments_only(scenario, server, play, most):
    server.answer = lambda body: f"mark{body['seed']} is what I say."
    changes = {"forum.activity": 1, "forum.comment_rate": 1, "forum.remembered": most, "population.size": 4}
    comments = (
        play(scenario, changes, mind={"voice": "persona", "reading": {"recalled": 0}})["comments"]
        .filter(origin="agent")
        .sort("tick")
    )
    reminded = {
        server.answer(body): re.findall(r"- You wrote.*: \"(.*)\"", prompt_of(body)) for body in server.requests
    }
    assert max(map(len, reminded.values())) == most
    for (texts,) in comments.group_by("author_id").agg("text").select("text").rows():
        assert all(set(reminded[text]) <= set(texts[max(0, n - most) : n]) for n, text in enumerate(texts))


def test_the_model_can_choose_each_action(scenario, server, play):
    chosen = Counter()

    def answer(body):
        text = by_chance(body)
        chosen.update([json.loads(text)["action"]] if "response_format" in body else [])
        return text

    server.answer = answer
    arms = {"reported": [{"remove": {"reports": 1}}]}
    run = play(scenario, {"forum.activity": 1}, mind={"policy": "model", "voice": "persona"}, arms=arms)
    assert chosen.total() == 20 * 6
    assert len(run["comments"].filter(origin="agent")) == chosen["comment"] > 0
    assert len(run["posts"].filter(origin="agent")) == chosen["post"] > 0
    assert 0 < len(run["votes"].filter(value=-1)) <= chosen["downvote"]
    assert set(run["actions"]["action"]) == {"follow", "mute", "report", "pass"}
    reported = run["actions"].filter(pl.col("tick") < 5, action="report")["post_id", "comment_id"]
    assert set() < set(run["interventions"]["post_id", "comment_id"].rows()) <= set(reported.rows())


def test_a_decision_that_fails_is_counted_and_does_nothing(scenario, server, play):
    server.answer = lambda body: "No JSON here."
    run = play(scenario, {"forum.ticks": 1}, mind={"policy": "model"}, budget={"failures": 1})
    assert set(run["actions"]["action"]) == {"failed"}
    assert run["votes"].is_empty()
    assert run["comments"].filter(origin="agent").is_empty()
