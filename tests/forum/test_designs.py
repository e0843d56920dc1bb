"""Audiences, survey weights, the gap between two groups, and what is read as against what is written."""

import json

import numpy as np
import polars as pl
import pytest

from sim import simulate
from storage.errors import InputError
from tests.support.runs import ROOT
from tests.support.server import dice, prompt_of

OTHER_SIDE, COUNTER_SPEECH = (ROOT / "scenarios" / f"{name}.yaml" for name in ("other_side", "counter_speech"))
GREENS = {"audience": {"traits": "party=Green"}}
ITEM = ["arm", "post_id", "comment_id"]
SHOWN = {
    "bots": {"kind": "troll", **GREENS},
    "plant_post": {"title": "For Greens", **GREENS},
    "plant_comment": {"text": "For Greens", **GREENS},
    "sticky": {"text": "For Greens", **GREENS},
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    short = {"seeds": [1], "forum.ticks": 5, "forum.activity": 0.4, "forum.feed": "hot", "forum.comment_rate": 0.6}
    arms = {f"arms.{kind}": {kind: keys} for kind, keys in SHOWN.items()}
    return simulate(OTHER_SIDE, out=tmp_path_factory.mktemp("other_side"), overrides=short | arms)


def value(run, metric, arm, group=None):
    rows = run["metrics"].filter(pl.col("seed").is_null(), pl.col("group").eq_missing(group), metric=metric, arm=arm)
    return rows["value"].item()


def greens(run):
    return run["agents"].filter(pl.col("traits").list.contains("party=Green"))["agent_id"]


@pytest.mark.parametrize("arm", SHOWN)
def test_only_its_audience_meets_an_item_or_an_answer_to_it(run, arm):
    items = pl.concat([run["posts"], run["comments"]], how="diagonal").filter(arm=arm)
    shown = items.filter(pl.col("origin").is_in(["bot", "planted"]))
    answers = items.filter(pl.col("parent_id").is_in(shown["comment_id"].implode()))
    met = run["exposures"].join(pl.concat([shown, answers]), on=ITEM, how="semi", nulls_equal=True)
    assert set() < set(met["agent_id"]) <= set(greens(run))


def test_every_respondent_and_tie_is_kept_and_results_are_weighted(run):
    survey, friends = (pl.read_csv(ROOT / "scenarios/data/town" / name) for name in ("survey.csv", "friends.csv"))
    assert run["agents"]["source_id"].to_list() == survey["respondent"].to_list()
    assert len(run["network"]) == 2 * len(friends)
    ends = run["beliefs"].filter(arm="other_side", cause="end").join(run["agents"], on="agent_id")
    green = pl.col("agent_id").is_in(greens(run).implode())
    whole, high, low = (
        np.average(own["position"], weights=own["weight"]) for own in (ends, ends.filter(green), ends.filter(~green))
    )
    assert value(run, "belief_cars", "other_side") == pytest.approx(whole) != ends["position"].mean()
    assert value(run, "belief_cars", "other_side", "Green") == pytest.approx(high)
    assert value(run, "gap_cars", "other_side") == pytest.approx(high - low)
    assert run.info["headline"][0] == "diff_gap_cars"


def test_a_gap_is_taken_from_the_group_that_starts_higher(tmp_path):
    named = {"seeds": [1], "forum.ticks": 1, "analysis.by": ["party=Ratepayers", "party=Green", "area"]}
    run = simulate(OTHER_SIDE, out=tmp_path, overrides=named)
    assert value(run, "gap_cars", "control", "-1") > 30
    assert "gap_cars is the mean position of 'party=Green' less that of 'party=Ratepayers'." in run.info["notes"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"analysis.by": "area"}, r"gap_cars needs two groups.*as in \[area="),
        ({"analysis.by": ["party=Gren", "party=Ratepayers"]}, "Did you mean 'party=Green'"),
        ({"arms.other_side.0.bots.audience.traits": ["party=Green", "party=Ratepayers"]}, "0.bots.audience: is empty"),
        ({"arms.other_side.0.bots.audience.agents": "r002"}, "no agent that it names has party=Green"),
        ({"arms.other_side.0.bots.kind": "brigade"}, "a brigade only votes"),
        ({"arms.other_side.0.bots.kind": "counter_speech"}, "needs a `target`"),
    ],
)
def test_a_design_that_cannot_work_is_refused(tmp_path, keys, message):
    with pytest.raises(InputError, match=message):
        simulate(OTHER_SIDE, out=tmp_path, overrides=keys)


def test_removal_lowers_the_insults_that_are_read_and_counter_speech_answers_each_once(server, tmp_path):
    server.answer = lambda body: "Only an idiot would." if dice(body).random() < 0.5 else "That seems fine."
    keys = {"model": server.model, "embeddings": server.embeddings, "seeds": [1], "engine.shards": 0}
    run = simulate(COUNTER_SPEECH, out=tmp_path, overrides=keys | {"arms.removal.remove.delay": 0, "analysis": {}})
    assert value(run, "read_code_insult", "removal") == 0 < value(run, "code_insult", "removal")
    assert run.info["headline"][0] == "diff_read_code_insult"
    read = run["exposures"].filter(pl.col("via") != "feed", arm="control").join(run["codes"], on=ITEM, nulls_equal=True)
    assert value(run, "read_code_insult", "control") == pytest.approx((read["label"] == "yes").mean())
    comments = run["comments"].filter(arm="counter_speech")
    insults = comments.filter(pl.col("text").str.contains("idiot|stupid|clueless"))
    answered = comments.filter(pl.col("author_id").str.starts_with("xbot1"))["parent_id"]
    assert answered.is_unique().all()
    assert set(insults.filter(pl.col("tick") < 6)["comment_id"]) <= set(answered) <= set(insults["comment_id"])


def test_answers_and_codes_are_weighted(server, tmp_path):
    (tmp_path / "people.csv").write_text("mood,w\ncross,3\ncalm,1\n")

    def answer(body):
        cross = "You are cross" in prompt_of(body)
        if "What do you make" in prompt_of(body):
            return json.dumps({"trust": "strongly agree" if cross else "strongly disagree"})
        return "Only an idiot would." if cross else "That seems fine."

    server.answer = answer
    keys = {
        "population": {"table": str(tmp_path / "people.csv"), "persona": "You are {{ mood }}.", "weight": "w"},
        "surveys": {"questions": {"trust": {"likert": "The council can be trusted."}}},
        "model": server.model,
        "embeddings": server.embeddings,
    }
    busy = {"seeds": [1], "engine.shards": 0, "arms": {"one": None}, "forum.activity": 1, "forum.comment_rate": 1}
    run = simulate(COUNTER_SPEECH, out=tmp_path / "run", overrides=keys | busy)
    assert value(run, "survey_trust", "one") == 4
    cross, calm = (len(run["comments"].filter(author_id=agent)) for agent in ("a0", "a1"))
    assert value(run, "code_insult", "one") == pytest.approx(3 * cross / (3 * cross + calm))
