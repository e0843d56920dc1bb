"""Each shipped study finds the effect that is built into a test model, and none where that model has none."""

import json
import re

import polars as pl
import pytest

from sim import simulate
from tests.support.runs import ROOT
from tests.support.server import dice, prompt_of

ASKED = {"forum.text": True, "mind": {"voice": "persona", "critic": "none", "beliefs": "model"}, "seeds": [1]}
ASKED["forum.stance"] = "declared"


@pytest.fixture
def study(server, tmp_path):
    def run(name, answer, overrides):
        server.answer = answer
        served = {"model": server.model, "embeddings": server.embeddings, "engine.shards": 0}
        return simulate(ROOT / "scenarios" / f"{name}.yaml", out=tmp_path / "run", overrides=served | overrides)

    return run


def pooled(run, metric, arm):
    rows = run["metrics"].filter(pl.col("seed").is_null(), pl.col("group_by").is_null(), metric=metric, arm=arm)
    return rows.row(0, named=True)


def test_a_sticky_comment_cuts_insults_by_what_was_built_in(study):
    def heeds_rules(body):
        chance = 0.1 if "be kind" in prompt_of(body) else 0.6
        return "Only an idiot would." if dice(body).random() < chance else "That seems fine to me."

    idle = [{"lots": "thread", "sticky": {"text": "The shed is open on Sundays."}}]
    run = study("sticky_rules", heeds_rules, {"seeds": [1, 2, 3, 4, 5, 6], "arms.idle": idle})
    found, nothing = (pooled(run, "effect_code_insult", arm) for arm in ("randomised", "idle"))
    assert found["low"] < -0.5 < found["high"] < 0
    assert nothing["low"] < 0 < nothing["high"]
    assert pooled(run, "effect_newcomer_code_insult", "randomised")["value"] < -0.2
    assert set(run["agents"]["source"]) == {"corpus", "cards", "newcomer"}


def test_a_label_slows_a_rumour_only_if_the_model_heeds_it(study):
    def heeds_labels(body):
        if "Where do you stand" not in (prompt := prompt_of(body)):
            return "So they say."
        return json.dumps({"position": "20" if "no such plan" in prompt else "80"})

    smaller = {"population.size": 40, "forum.ticks": 7, "forum.activity": 0.4}
    run = study("misinformation", heeds_labels, ASKED | smaller)
    ends = run["beliefs"].filter(pl.col("position") < 100, cause="end")
    assert set(ends.filter(pl.col("arm") != "label")["position"]) == {80}
    labelled = run["interventions"].filter(kind="note").select("arm", "post_id", "comment_id", since="tick")
    read = run["exposures"].filter(pl.col("via") != "feed").join(labelled, on=labelled.columns[:3], nulls_equal=True)
    warned = set(read.filter(pl.col("tick") >= pl.col("since"))["agent_id"]) & set(ends.filter(arm="label")["agent_id"])
    assert warned <= set(ends.filter(arm="label", position=20)["agent_id"])
    assert pooled(run, "diff_believes_library", "label")["value"] <= -len(warned) / 40 < -0.2
    assert pooled(run, "diff_believes_library", "prebunk")["value"] == 0


@pytest.mark.parametrize("step", [10, 0])
def test_a_feed_of_agreement_polarises_only_if_the_model_follows_what_it_reads(study, step):
    def follows_the_majority(body):
        prompt = prompt_of(body)
        if "Where do you stand" not in prompt:
            side = "Yea" if re.search("You (strongly agree|agree|somewhat agree)", prompt) else "Nay"
            return f"{side} from member {dice(body).randrange(10**6)}."
        lead = prompt.count("Yea from") - prompt.count("Nay from")
        position = int(re.search(r"you stood at (\d+)", prompt)[1]) + step * ((lead > 0) - (lead < 0))
        return json.dumps({"position": str(min(100, max(0, round(position, -1))))})

    arms = {"chronological": [{"feed": "new"}], "agreeing": [{"feed": "agreeing"}]}
    smaller = {"population.size": 40, "forum.ticks": 8, "forum.activity": 0.6, "forum.comment_rate": 0.6, "arms": arms}
    run = study("polarisation", follows_the_majority, ASKED | smaller)
    difference = pooled(run, "diff_belief_sd_cars", "agreeing")["value"]
    assert difference > 1 if step else difference == 0
    assert pooled(run, "diff_echo_cars", "agreeing")["value"] > 0.2
