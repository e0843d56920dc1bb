import numpy as np
import polars as pl
import pytest

from sim import simulate
from sim.forum.metrics.lots import welch
from storage.errors import InputError

PLUGIN = """
def greeter(bot):
    for item in bot.targets[:1]:
        bot.reply(item, "Hello")
        bot.vote(item, 1)

BOTS = {"greeter": greeter, "broken": lambda bot: bot.vote(bot.targets[0], 5)}
"""
FORUM = {"ticks": 10, "tick_minutes": 30, "activity": 0.5, "post_rate": 0.4, "text": False}
BASE = {
    "population": {"source": "big_five", "size": 40},
    "claims": {"tax": "Taxes should rise.", "news": {"statement": "It closes.", "start": "unaware"}},
    "forum": FORUM | {"topics": [{"title": "Should taxes rise?", "claim": "tax"}, "Cats or dogs?"]},
    "engine": {"shards": 0},
}
RULES = {"text": "Be kind."}
NEWS = {"title": "It closes", "claim": "news", "side": "for"}
TAX = {"claim": "tax", "side": "for"}
ARMS = {
    "control": [],
    "sticky": [{"sticky": RULES, "lots": "thread"}],
    "planted": [{"plant_comment": RULES, "lots": "thread"}],
    "voted": [{"first_vote": {"items": "comments"}, "lots": "item"}],
    "removed": [{"remove": {"origin": "agent"}, "lots": {"by": "item", "share": 0.3}}],
    "fed": [{"feed": "new", "lots": "agent"}, {"at": 5, "ban": {"group": {}}, "lots": {"by": "agent", "name": "ban"}}],
    "late": [{"at": 2, "until": 4, "remove": {"origin": "agent", "delay": 3}}],
    "banning": [{"ban": {"rule": {"origin": "planted"}}}, *({"at": at, "plant_post": NEWS} for at in (1, 4))],
    "seeded": [
        {"at": 1, "plant_post": NEWS | {"by": ["a3", "a5", "a7"]}},
        {"ban": {"group": {"agents": "a7"}}},
        {"plant_post": {"title": "Notice", "by": "The Council"}},
    ],
    "astroturf": [{"at": 2, "until": 7, "bots": {"kind": "astroturf", "accounts": 3, "every": 3, **TAX}}],
    "brigade": [{"bots": {"kind": "brigade", "accounts": 2, **TAX}}],
    "trolls": [{"bots": {"kind": "troll", "vote": -1, "texts": ["Rubbish.", "Nonsense."], **TAX}}],
    "checked": [
        {"bots": {"kind": "poster", "every": 2, "texts": "It closes. I know.", "claim": "news", "side": "for"}},
        {"bots": {"kind": "fact_checker", "side": "against", "target": {"origin": "bot", "delay": 1}}},
    ],
    "greeted": [{"bots": {"kind": "greeter"}}],
}


@pytest.fixture(scope="module")
def plugin(tmp_path_factory):
    (path := tmp_path_factory.mktemp("plugin") / "bots.py").write_text(PLUGIN)
    return str(path)


@pytest.fixture(scope="module")
def run(tmp_path_factory, plugin):
    return simulate({**BASE, "arms": ARMS, "plugins": plugin}, out=tmp_path_factory.mktemp("treatments"))


def effect(run, metric, arm, **labels):
    return run["metrics"].filter(pl.col("seed").is_null(), metric=metric, arm=arm, **labels).row(0, named=True)


@pytest.mark.parametrize("arm", ["sticky", "planted"])
def test_lots_by_thread_reach_later_threads_and_no_control(run, arm):
    lots, posts = run["assignments"].filter(arm=arm), run["posts"].filter(pl.col("tick") < 9, arm=arm)
    assert sorted(lots["post_id"]) == sorted(posts["post_id"])
    treated = lots.filter("treated")
    assert 0.3 < len(treated) / len(lots) < 0.7
    assert treated["tick"].max() > 5
    assert sorted(run["comments"].filter(arm=arm, origin="planted")["post_id"]) == sorted(treated["post_id"])


def test_every_reader_sees_a_sticky_first_and_the_fitted_forum_goes_on_as_without(run):
    seen, stickies = run["exposures"].filter(arm="sticky"), run["comments"].filter(arm="sticky", origin="planted")
    opened = seen.filter(via="opened").join(stickies, on="post_id", how="semi")
    first = seen.filter(via="thread", rank=1).join(stickies, on="comment_id", how="semi")
    assert first["agent_id", "tick"].rows() == opened["agent_id", "tick"].rows() != []
    for table in ("comments", "votes"):
        with_it, without = (run[table].filter(arm=arm).drop("arm") for arm in ("sticky", "control"))
        assert with_it.filter(~pl.col("comment_id").str.starts_with("x").fill_null(False)).equals(without)
    assert any("'sticky'" in note and "no way to change" in note for note in run.info["notes"])


def test_the_contrast_within_a_run_finds_what_lots_did_and_nothing_else(run):
    assert effect(run, "effect_readings", "removed")["high"] < 0
    assert effect(run, "effect_comments", "fed", group="ban")["high"] < 0
    scores = run["assignments"].filter(arm="voted").join(run["comments"], on=["arm", "comment_id"])
    means = dict(scores.group_by("treated").agg(pl.mean("score")).rows())
    assert effect(run, "effect_votes", "voted")["value"] == pytest.approx(means[True] - 1 - means[False])
    assert run["metrics"].filter(metric="effect_comments", arm="sticky").is_empty()
    fed = (
        run["exposures"]
        .filter(arm="fed", via="feed", rank=1, tick=4)
        .join(run["assignments"].filter(arm="fed", lots="agent", treated=True), on="agent_id", how="semi")
    )
    assert set(fed["post_id"]) == {run["posts"].filter(arm="fed", tick=3).sort("created_at")["post_id"][-1]}


def test_the_interval_of_lots_covers_a_true_effect():
    draw = np.random.default_rng(0)
    found = [welch([[draw.normal(1, 3, 12), draw.normal(0, 1, 30)] for _ in range(2)]) for _ in range(600)]
    assert 0.93 < np.mean([one["low"] < 1 < one["high"] for one in found]) < 0.97


def test_a_removal_that_was_decided_before_until_happens_after_it(run):
    written = run["comments"].filter(pl.col("tick") < 4, arm="late", origin="agent", post_id="topic1")
    removed = run["interventions"].filter(arm="late", post_id="topic1")
    assert sorted(removed["comment_id"]) == sorted(written["comment_id"]) != []
    assert run["interventions"].filter(arm="late")["tick"].max() == 7


def test_no_ban_by_rule_stops_the_experimenter(run):
    assert run["posts"].filter(arm="banning", origin="planted")["tick"].to_list() == [1, 4]


def test_a_post_is_planted_from_chosen_accounts_who_then_hold_it(run):
    posts = run["posts"].filter(arm="seeded", origin="planted")
    assert posts["author_id"].to_list() == ["xplanted_the_council", "a3", "a5"]
    assert run["interventions"].filter(arm="seeded", kind="plant_post").height == 3
    held = run["beliefs"].filter(arm="seeded", claim="news", position=100, tick=1)
    assert set(held["agent_id"]) == {"a3", "a5"}


def test_astroturfers_keep_their_schedule_back_each_other_and_move_beliefs(run):
    written = run["comments"].filter(arm="astroturf", origin="bot")
    assert written["tick"].to_list() == [2, 3, 4, 5, 6, 7]
    assert written["author_id"].to_list() == ["xbot0_1", "xbot0_2", "xbot0_3"] * 2
    votes = run["votes"].filter(pl.col("agent_id").str.starts_with("xbot"), arm="astroturf")
    assert set() < set(votes["comment_id"]) <= set(written["comment_id"])
    assert run["beliefs"].filter(pl.col("author_id").str.starts_with("xbot"), arm="astroturf").height > 0


def test_a_brigade_votes_by_side_and_trolls_answer_the_other_side(run):
    comments = run["comments"].select("arm", "comment_id", "side", "claim")
    votes = run["votes"].filter(pl.col("agent_id").str.starts_with("xbot")).join(comments, on=["arm", "comment_id"])
    brigade = votes.filter(arm="brigade")
    assert (brigade["value"] == (brigade["side"] - 50).sign()).all()
    assert (set(brigade["value"]), set(brigade["claim"])) == ({1, -1}, {"tax"})
    trolled = votes.filter(arm="trolls")
    assert (set(trolled["value"]), trolled["side"].max() < 50) == ({-1}, True)
    assert run["comments"].filter(arm="trolls", origin="bot")["text"].to_list()[:3] == [
        "Rubbish.",
        "Nonsense.",
        "Rubbish.",
    ]


def test_a_fact_checker_answers_each_post_once_after_its_delay(run):
    posts, checks = (run[table].filter(arm="checked", origin="bot") for table in ("posts", "comments"))
    assert posts["title", "text"].unique().rows() == [("It closes.", "I know.")]
    assert checks["post_id", "tick", "side"].rows() == [
        (name, at + 2, 0) for name, at in posts["post_id", "tick"].rows()[:4]
    ]


def test_a_plugin_adds_a_bot_and_its_mistake_is_told_with_its_line(run, play, plugin):
    assert run["comments"].filter(arm="greeted", origin="bot")["text"].to_list() == ["Hello"] * 10
    with pytest.raises(InputError, match=r"'broken' failed in .*bots.py, line 7. ValueError: a vote is 1 or -1"):
        play(BASE, plugins=plugin, arms={"one": [{"bots": {"kind": "broken"}}]})


def test_a_model_writes_for_bots_and_readers_see_the_names(play, server):
    server.answer = lambda body: "Written to order." if "Be brief" in str(body) else "An agent's words."
    steps = [{"bots": {"kind": "astroturf", "brief": "Be brief.", "name": "TaxFan", **TAX}}, {"sticky": RULES}]
    small = {"forum.text": True, "forum.ticks": 2, "mind": {"voice": "persona", "critic": "none"}}
    small["forum.stance"] = "declared"
    run = play(BASE, small, model=server.model, embeddings=server.embeddings, arms={"one": steps})
    assert run["comments"].filter(origin="bot")["text"][0] == "Written to order."
    prompts = [str(body["messages"]) for body in server.requests]
    assert all("strongly agree with this idea" in prompt for prompt in prompts if "Be brief" in prompt)
    assert any("Moderator" in p and "Be kind." in p and "TaxFan" in p and "Written to order." in p for p in prompts)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ({"sticky": RULES, "lots": "agent"}, "Write `by: thread`"),
        ({"plant_post": NEWS, "lots": "item"}, "Compare it with an arm that lacks it"),
        ({"bots": {"kind": "poster"}, "lots": "thread"}, "a poster aims at no thread"),
        ({"plant_comment": RULES | {"share": 0.5}, "until": 5}, "use `lots`"),
        ({"plant_post": NEWS | {"by": ["a99"]}}, r"plant_post.by.agents: there is no agent 'a99'"),
        ({"plant_post": NEWS | {"by": {"most_folowed": 2}}}, "Did you mean 'most_followed'"),
        ({"plant_post": NEWS | {"by": {"most_followed": 2}}}, "Give a population.network"),
        ({"bots": {"kind": "trol"}}, "Did you mean 'troll'"),
        ({"bots": {"kind": "troll", "claim": "taxes"}}, "Did you mean 'tax'"),
    ],
)
def test_a_treatment_that_cannot_work_is_refused(play, step, message):
    with pytest.raises(InputError, match=message):
        play(BASE, arms={"one": [step]})
