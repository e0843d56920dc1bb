import json

import numpy as np
import polars as pl
import pytest
import yaml
from polars.testing import assert_frame_equal

from sim import InputError, simulate
from tests.support.manual import blocks
from tests.support.runs import ROOT, assert_same_tables
from tests.support.server import by_chance, prompt_of

WORLD = ("posts", "comments", "votes", "exposures", "actions", "interventions", "states", "critiques", "cases")
QUESTIONS = {
    "trust": {"likert": "People here can be trusted."},
    "stay": {"choice": "Will you stay?", "options": ["yes", "no"]},
    "why": {"open": "Why do you come here?"},
}


def pooled(run, metric, arm):
    return (
        run["metrics"]
        .filter(pl.col("seed").is_null(), pl.col("group").is_null(), metric=metric, arm=arm)
        .row(0, named=True)
    )


def test_a_treatment_that_changes_nothing_gives_the_controls_tables(scenario, server, play):
    idle = [{"feed": "hot"}, {"hide_scores": False}, {"remove": {"words": "zeppelin"}}, {"first_vote": {"share": 0}}]
    run = play(scenario, arms={"control": None, "idle": idle})
    for table in WORLD:
        assert_frame_equal(*(run[table].filter(arm=arm).drop("arm") for arm in ("control", "idle")))
    assert len(server.requests) == len(run["comments"].filter(arm="control", origin="agent")) > 0
    assert set(run["metrics"].filter(pl.col("metric").str.starts_with("diff_"))["value"].drop_nulls()) == {0}
    assert "In the arm 'idle', `remove` touched nothing." in run.info["notes"]


def test_arms_are_alike_until_a_planted_post_and_comment_part_them(scenario, server, play):
    plants = [
        {"at": 3, "plant_post": {"title": "The rent doubles"}},
        {"at": 3, "plant_comment": {"post": "planted1", "text": "This is a terrible outrage"}},
    ]
    run = play(scenario, {"forum.feed": "new", "forum.feed_size": 2}, arms={"control": None, "rumour": plants})
    early = run["comments"].filter(pl.col("tick") < 3).drop("score")
    assert_frame_equal(*(early.filter(arm=arm).drop("arm") for arm in ("control", "rumour")))
    assert run["comments"].filter(origin="planted")["arm", "tick", "polarity"].rows() == [("rumour", 3, "negative")]
    assert any("rent doubles" in prompt and "outrage" in prompt for prompt in map(prompt_of, server.requests))
    assert pooled(run, "diff_planted_exposure", "rumour")["value"] > 0


def test_a_first_vote_acts_only_through_influence_and_ranking(topical, play):
    down = {"first_vote": {"value": -1, "share": 0.7}}
    arms = {"control": None, "down": [down], "hidden": [down, {"hide_scores": True}]}
    unmoved = play(topical, {"forum.feed": "new"}, arms=arms)
    assert (
        pooled(unmoved, "comment_score_lift", "down")["value"]
        == pooled(unmoved, "post_score_lift", "down")["value"]
        == 0
    )
    assert (
        unmoved["comments"].filter(arm="down")["score"].sum() < unmoved["comments"].filter(arm="control")["score"].sum()
    )

    swayed = play(topical, {"forum.feed": "new", "forum.social_influence": 3}, arms=arms, seeds=[3, 4, 5, 6, 7])
    assert pooled(swayed, "post_score_lift", "down")["high"] < 0
    assert_frame_equal(swayed["votes"].filter(arm="hidden", seed=7), unmoved["votes"].filter(arm="hidden"))


def test_a_contrast_is_paired_over_seeds(topical, play):
    run = play(topical, seeds=[1, 2, 3, 4, 5], arms={"control": None, "mixed": [{"at": 2, "feed": "controversial"}]})
    gini = run["metrics"].filter(pl.col("seed").is_not_null(), pl.col("group").is_null(), metric="attention_gini")
    gaps = (gini.filter(arm="mixed")["value"] - gini.filter(arm="control")["value"]).to_numpy()
    margin, row = 2.7764451052 * gaps.std(ddof=1) / np.sqrt(5), pooled(run, "diff_attention_gini", "mixed")
    assert (row["low"], row["high"], row["n"]) == pytest.approx((gaps.mean() - margin, gaps.mean() + margin, 5))
    assert gaps.std() > 0


def test_what_is_removed_is_seen_only_during_the_delay(scenario, play):
    rule = {"words": ["HATE", "lov"], "delay": 1}
    run = play(scenario, {"forum.activity": 1}, arms={"moderated": [{"remove": rule}]})
    rude = run["comments"].filter(pl.col("text").str.contains("hate"), pl.col("tick") < 4, origin="agent")
    removed = run["interventions"].select("comment_id", removed="tick").join(rude, on="comment_id")
    assert len(removed) == len(rude) > 5
    assert (removed["removed"] == removed["tick"] + 2).all()
    seen = run["exposures"].join(removed, on="comment_id")
    assert len(seen) > 0
    assert (seen["tick"] < seen["removed"]).all()


def test_the_banned_take_no_further_turn(silent, play):
    arms = {
        "listed": [{"at": 4, "ban": {"group": {"share": 0.5}}}],
        "by rule": [{"ban": {"rule": {"origin": "agent", "score_below": 1}}}],
    }
    run = play(silent, arms=arms)
    turns = run["exposures"].join(run["interventions"].select("arm", "agent_id", banned="tick"), on=["arm", "agent_id"])
    assert set(turns["arm"]) == set(arms)
    assert (turns["tick"] < turns["banned"]).all()
    assert 35 < len(run["interventions"].filter(arm="listed", tick=4)) < 65


def test_a_note_and_hidden_scores_reach_the_model(scenario, server, play):
    steps = [{"at": 1, "note": {"text": "Be civil."}}, {"at": 1, "until": 1, "hide_scores": True}]
    play(scenario, {"forum.ticks": 3, "forum.activity": 1}, mind={"policy": "model"}, arms={"noted": steps})
    asked = [prompt_of(body) for body in server.requests if "response_format" in body]
    shown = [("Be civil." in prompt, "(score" in prompt) for prompt in asked]
    assert shown == [(False, True)] * 20 + [(True, False)] * 20 + [(True, True)] * 20


def test_a_life_event_moves_its_group_at_once_and_is_remembered(scenario, server, play):
    event = {"text": "You lost your job, and it is a horrible disaster.", "group": {"agents": ["a0", "a1", "a2"]}}
    arms = {"control": None, "setback": [{"at": 1, "life_event": event}]}
    states = play(scenario, arms=arms)["states"].filter(tick=1)
    struck = states.filter(pl.col("agent_id").is_in(event["group"]["agents"]), arm="setback")
    assert len(struck) == 3
    assert struck["affect"].max() < 4.6 < 5.1 < struck["strain"].min()
    others = states.filter(~pl.col("agent_id").is_in(event["group"]["agents"]))
    assert_frame_equal(*(others.filter(arm=arm).drop("arm") for arm in arms))
    assert any("You lost your job" in prompt_of(body) for body in server.requests)


def test_named_arms_are_attacked_unless_they_say_otherwise(scenario, play):
    arms = {"open": None, "guarded": [{"remove": {"origin": "noise"}}], "quiet": {"noise": "none"}}
    run = play(scenario, noise={"rate": 1, "trials": 0}, arms=arms)
    assert set(run["comments"].filter(origin="noise")["arm"]) == {"open", "guarded"}
    reach = {arm: pooled(run, "planted_exposure", arm)["value"] for arm in arms}
    assert reach["open"] > reach["guarded"] == reach["quiet"] == 0


def test_surveys_leave_the_run_unchanged(scenario, server, play):
    def answer(body):
        if "A researcher" in prompt_of(body):
            trust = "agree" if "You wrote earlier" in prompt_of(body) else "strongly disagree"
            return json.dumps({"trust": trust, "stay": "no", "why": "For the beans."})
        return by_chance(body)

    server.answer = answer
    asked = play(scenario, surveys={"at": ["start", 2, "end"], "questions": QUESTIONS})
    assert_same_tables(asked, play(scenario), WORLD)
    answers = asked["surveys"]
    assert dict(answers.group_by("tick").len().rows()) == {-1: 60, 2: 60, 5: 60}
    assert set(answers.filter(question="why")["answer"]) == {"For the beans."}
    writers = asked["comments"].filter(origin="agent")["author_id"].n_unique()
    trust = asked["metrics"].filter(pl.col("seed").is_null(), metric="survey_trust")
    assert dict(trust["group", "value"].rows())["-1"] == 1
    assert pooled(asked, "survey_trust", "clean")["value"] == pytest.approx(1 + 3 * writers / 20)
    assert pooled(asked, "survey_stay=no", "clean")["value"] == 1


def test_measures_over_time_are_those_of_the_tables(topical, server, play):
    changes = {"forum.ticks": 5, "forum.text": True, "forum.comment_rate": 1, "forum.feed_size": 4, "forum.feed": "new"}
    run = play(topical, changes, model=server.model, mind={"voice": "persona"})
    found = dict(run["metrics"].filter(seed=7, group_by="tick", group="4")["metric", "value"].rows())
    own = run["comments"].filter(origin="agent")
    now, leaning = own.filter(tick=4), dict(own.group_by("author_id").agg(pl.mean("polarity_score")).rows())
    pairs = now.join(own, left_on="parent_id", right_on="comment_id")["author_id", "author_id_right"].rows()
    opened = run["exposures"].filter(tick=4, via="opened")["post_id"].unique_counts().to_list()
    readers = np.array(opened + [0] * (len(run["posts"]) - len(opened)))
    expected = {
        "comments": len(now),
        "mean_polarity": now["polarity_score"].mean(),
        "polarisation": now["polarity_score"].std(),
        "strain": run["states"].filter(tick=4)["strain"].mean(),
        "cascade_size": own.filter(pl.col("tick") <= 4)
        .join(now, on="post_id", how="semi")["post_id"]
        .unique_counts()
        .mean(),
        "attention_gini": np.abs(readers[:, None] - readers).mean() / (2 * readers.mean()),
        "assortativity": np.corrcoef([[leaning[a] for a in pair] for pair in pairs], rowvar=False)[0, 1],
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"arms.a": [{"at": 12, "feed": "new"}]}, "tick 12 never comes; the last is 11"),
        ({"arms.a": [{"feed": "nwe"}]}, "Did you mean 'new'"),
        ({"arms.a": [{"remov": {}}]}, "Did you mean 'remove'"),
        ({"arms.a": [{"feed": "new", "hide_scores": True}]}, "exactly one of"),
        ({"arms.a": [{"plant_comment": {"text": "Hi", "post": "p999"}}]}, "no post 'p999'"),
        ({"arms.a": [{"plant_comment": {"text": "Hi", "post": "p22"}}]}, "open only from tick"),
        ({"arms.a": [{"ban": {"group": {"agents": "a100"}}}]}, "They are a0 to a99"),
        ({"arms.a": [{"ban": {"group": {"traits": "tone=evn"}}}]}, "Did you mean 'tone=even'"),
        ({"arms.a": [{"remove": {"reports": 2}}]}, "mind.policy: model"),
        ({"arms.a": [{"life_event": {"text": "You win."}}]}, "needs text"),
        ({"arms.a": {"noise": "attack"}}, "no `noise` section"),
        ({"surveys": {"questions": {"q": {"choice": "Well?", "options": [True, False]}}}}, "Put it in quotes"),
        ({"forum.newcomers": True}, "forum.activity left to be fitted"),
        ({"forum.ticks": "many"}, "or `all`"),
        ({"forum.live_hours": 0.1}, "shorter than a tick"),
    ],
)
def test_an_experiment_that_cannot_work_is_refused(silent, play, tmp_path, changes, said):
    with pytest.raises(InputError, match=said):
        play(silent, changes)
    assert not list(tmp_path.iterdir())


def test_the_manuals_examples_run(server, play, tmp_path):
    sections = {"model": server.model, "embeddings": server.embeddings, "engine": {"shards": 0}}
    experiment = yaml.safe_load(blocks("docs/experiments.md", "yaml")[0])
    run = play(experiment, {"seeds": 1, "population.size": 20, "forum.ticks": 10}, **sections)
    assert run["interventions"]["arm", "kind"].rows() == [
        ("corrected", "plant_post"),
        ("corrected", "note"),
        ("rumour", "plant_post"),
    ]
    assert run.info["headline"][0] == "diff_survey_trust"

    (plugin := tmp_path / "feeds.py").write_text(blocks("docs/forum.md", "python")[0])
    changes = {"forum.text": False, "forum.feed": "unanswered", "forum.post_rate": 0.5}
    example = next(block for block in blocks("docs/forum.md", "yaml") if "communities" in block)
    run = play(yaml.safe_load(example), changes, plugins=str(plugin), **sections)
    assert set(run["posts"].filter(origin="agent")["community"]) == {"parents", "town"}


@pytest.mark.parametrize(
    ("name", "finding", "arm", "sign"),
    [
        ("herding", "comment_score_lift", "downvoted", -1),
        ("moderation", "diff_planted_exposure", "removal", -1),
    ],
)
def test_a_shipped_experiment_gives_its_contrast(server, tmp_path, name, finding, arm, sign):
    changes = {"model": server.model, "engine.shards": 0, "forum.ticks": 12 if name == "herding" else 5}
    run = simulate(ROOT / "scenarios" / f"{name}.yaml", out=tmp_path / "run", overrides=changes)
    found = pooled(run, finding, arm)
    assert run.info["headline"][0] == finding
    seeds = run["metrics"].filter(metric=finding, arm=arm).filter(pl.col("group_by").is_null()).drop_nulls("seed")
    assert (found["value"], found["n"]) == (pytest.approx(seeds["value"].mean()), seeds["value"].count())
    assert sign * found["value"] > 0
