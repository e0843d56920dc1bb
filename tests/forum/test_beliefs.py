import json

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from sim import simulate
from storage.errors import InputError
from tests.support.runs import ROOT
from tests.support.server import by_chance, prompt_of

HOMEWORK = "Homework should be banned."
LIBRARY = "The council will close the library."
RUMOUR = {
    "at": 1,
    "plant_post": {"title": "News", "text": "It shuts in May.", "claim": "library", "side": "for", "read": False},
}


@pytest.fixture
def debate(topical):
    topics = [{"title": "Should homework be banned?", "claim": "homework"}, "Cats or dogs?"]
    return {**topical, "claims": {"homework": HOMEWORK}, "forum": {**topical["forum"], "topics": topics}}


@pytest.fixture(scope="module")
def town(tmp_path_factory):
    forum = {"text": False, "ticks": 12, "activity": 0.25, "post_rate": 0.2, "feed": "new", "feed_size": 15}
    scenario = {
        "seeds": 1,
        "population": {"source": "big_five", "size": 300},
        "claims": {"library": {"statement": LIBRARY, "start": {"aware": 0, "mean": 40, "sd": 20}, "pass_on": 0.5}},
        "forum": forum | {"persuasion": {"credulity": 0.5}},
        "arms": {
            "rumour": RUMOUR,
            "label": [RUMOUR, {"note": {"text": "Untrue.", "rule": {"claim": "library", "side": "for"}}}],
            "prebunk": [RUMOUR, {"prebunk": {"claim": "library", "text": "You are warned of rumours."}}],
        },
        "engine": {"shards": 0},
    }
    return simulate(scenario, out=tmp_path_factory.mktemp("town"))


def value(run, metric, arm):
    return run["metrics"].filter(metric=metric, arm=arm).filter(pl.col("group_by").is_null())["value"][0]


def test_a_rumour_leaves_its_thread_and_each_believer_has_a_source_that_it_read(town):
    believers, keys = town["believers"], ["arm", "tick", "agent_id", "post_id", "comment_id"]
    assert believers.join(town["exposures"], on=keys, how="anti", nulls_equal=True).is_empty()
    assert believers["generation"].max() >= 2
    elsewhere = town["posts"].filter(pl.col("claim").is_null())
    assert town["comments"].filter(claim="library").join(elsewhere, on=["arm", "post_id"]).height > 0
    assert town["posts"].filter(pl.col("side") > 55, origin="agent", claim="library").height > 0
    believing = believers.filter(pl.col("position") > 55, arm="rumour").height
    assert value(town, "believes_library", "rumour") == pytest.approx(believing / 300)


def test_the_curves_start_at_nothing_and_end_at_the_table_s_last_rows(town):
    curves = town["metrics"].filter(arm="rumour", seed=1, group_by="tick")
    aware, believes, repeated = (
        curves.filter(metric=f"{m}_library")["value"] for m in ("aware", "believes", "repeated")
    )
    assert aware[0] == 0
    assert aware.is_sorted()
    assert repeated.is_sorted()
    assert aware[-1] > believes[-1] > repeated[-1] > 0
    ends = town["beliefs"].filter(arm="rumour", cause="end")["position"]
    assert (aware[-1], value(town, "belief_library", "rumour")) == pytest.approx((len(ends) / 300, ends.mean()))
    assert set(curves.filter(metric="aware_library")["instrument"]) == {"fitted rule"}


def test_a_label_and_a_prebunk_act_by_their_stated_keys(town):
    firsts = town["beliefs"].filter(post_id="planted1").unique(["arm", "agent_id"], keep="first")
    firsts = firsts.filter(tick=pl.min("tick")).pivot("arm", index="agent_id", values="position")
    prior = 2 * firsts["rumour"] - 100
    for arm in ("label", "prebunk"):
        assert firsts[arm].to_list() == pytest.approx((prior + 0.72 * 0.5 * (100 - prior)).to_list(), abs=0.01)
        assert value(town, "diff_believes_library", arm) < 0


def test_weeks_of_talk_end_in_no_consensus_and_votes_follow_agreement(debate, play):
    weeks = {"forum.tick_minutes": 720, "forum.ticks": 60, "forum.live_hours": 72, "forum.activity": 1}
    run = play(debate, weeks | {"forum.persuasion.strength": 1})
    spread = dict(run["beliefs"].group_by("cause").agg(pl.std("position")).iter_rows())
    assert 0.7 * spread["start"] < spread["end"] < spread["start"]
    assert value(run, "belief_sd_homework", "clean") == pytest.approx(spread["end"])
    voters = run["beliefs"].filter(cause="end").select("agent_id", "position")
    votes = run["votes"].join(run["comments"].drop_nulls("side"), on="comment_id").join(voters, on="agent_id")
    near = (pl.col("side") - pl.col("position")).abs() < 30
    assert votes.filter(near)["value"].mean() > votes.filter(~near)["value"].mean() + 0.1


def test_an_agent_s_side_is_its_position_after_reading_and_where_sides_are_declared(debate, play, server):
    silent = play(debate, {"forum.ticks": 4})
    spoken = play(
        debate,
        {"forum.ticks": 4, "forum.text": True, "forum.stance": "declared"},
        model=server.model,
        mind={"voice": "persona"},
    )
    assert_frame_equal(silent["beliefs"], spoken["beliefs"])
    assert_frame_equal(silent["votes"], spoken["votes"])
    last = silent["comments"].filter(tick=3, claim="homework")
    ends = last.join(silent["beliefs"].filter(cause="end"), left_on="author_id", right_on="agent_id")
    assert ends["side"].to_list() == pytest.approx(ends["position"].to_list())
    assert len(ends) > 0
    prompts = [prompt_of(body) for body in server.requests]
    assert sum(f'this idea: "{HOMEWORK}"' in prompt for prompt in prompts) >= len(spoken["comments"].drop_nulls("side"))


def credulous(body):
    """Stands at 90 if it recalls the rumour's body, and else at 20."""
    if "Where do you stand" not in (prompt := prompt_of(body)):
        return by_chance(body)
    return json.dumps({"position": "90" if "shuts in May" in prompt else "20"})


def test_under_the_model_only_readers_are_asked_and_the_words_decide(topical, play, server):
    server.answer = credulous
    empty = {"at": 1, "plant_post": RUMOUR["plant_post"] | {"text": "Nothing much."}}
    run = play(
        topical,
        {"forum.text": True, "forum.ticks": 4},
        model=server.model,
        embeddings=server.embeddings,
        mind={"voice": "persona", "beliefs": "model"},
        claims={"library": {"statement": LIBRARY, "start": "unaware", "pass_on": 0}},
        arms={"control": None, "rumour": RUMOUR, "empty": empty},
    )
    ends = run["beliefs"].filter(cause="end")
    assert set(ends.select("arm", "position").iter_rows()) == {("rumour", 90), ("empty", 20)}
    readers = run["exposures"].filter(arm="rumour", via="opened", post_id="planted1")["agent_id"]
    assert set(ends.filter(arm="rumour")["agent_id"]) == set(readers)
    assert run["calls"].filter(arm="control", purpose="belief library").is_empty()
    assert any("come from the model stand-in" in note for note in run.info["notes"])


def test_words_pick_a_corpus_s_threads_and_the_authors_whose_history_is_read(play, server):
    server.answer = lambda body: json.dumps({"position": "80"}) if "you stand" in prompt_of(body) else by_chance(body)
    scenario = {
        "corpus": str(ROOT / "scenarios" / "data" / "allotment"),
        "population": {"min_comments": 3},
        "claims": {"slugs": {"statement": "Slugs are a plague.", "start": "history", "words": ["slug", "slugs"]}},
        "forum": {"ticks": 1, "live_hours": 2000, "activity": 0.2},
        "engine": {"shards": 0},
    }
    run = play(scenario, model=server.model, embeddings=server.embeddings)
    named = pl.concat_str("title", "text", separator=" ", ignore_nulls=True).str.contains(r"(?i)\bslugs?\b")
    assert set(run["posts"].select(named, "claim").iter_rows()) == {(True, "slugs"), (False, None)}
    starts = run["beliefs"].filter(cause="start")
    assert set(starts["position"]) == {80}
    assert len(starts) < len(run["agents"])


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"arms": {"a": RUMOUR}}, r"arms.a.0.plant_post.claim: there is no claim 'library'"),
        ({"forum.topics": [{"title": "Hm", "claim": "homewrok"}]}, "Did you mean 'homework'"),
        ({"arms": {"a": {"remove": {"claim": "tax"}}}}, "there is no claim 'tax'"),
        ({"forum.topics": [{"title": "Hm", "side": "for"}]}, "a side of no claim"),
        ({"forum.topics": [{"title": "Hm", "claim": "homework", "side": 120}]}, r"from 0 \(against\) to 100"),
        ({"forum.topics": [{"title": "Hm", "claim": "homework", "side": "pro"}]}, "`for`, `against`"),
        ({"claims.homework": {"statement": "So.", "start": {"mean": 5, "sd": 40}}}, "Give 21 or less"),
        ({"claims.homework": {"statement": "So.", "start": {"column": "q3"}}}, "no table of agents has a column"),
        ({"claims.homework": {"statement": "So.", "start": "history"}}, "forum.text is false"),
        ({"mind.beliefs": "model"}, "forum.text is false"),
    ],
)
def test_a_mistake_about_a_claim_is_refused_before_the_run(debate, play, overrides, message):
    with pytest.raises(InputError, match=message):
        play(debate, overrides)
