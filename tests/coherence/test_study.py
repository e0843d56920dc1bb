import json
import random

import polars as pl
import pytest

from sim import simulate
from sim.studies.coherence.metrics import gain_shares
from storage.errors import InputError
from tests.coherence.conftest import is_rewrite
from tests.support.runs import ROOT, assert_same_tables
from tests.support.server import TONES, by_chance, prompt_of

ARMS = {"coherence.arms": ["static", "state", "full"]}
LEXICAL = {"mind.appraiser": "lexical", "mind.critic": "lexical"}
SHIPPED = ROOT / "scenarios" / "coherence.yaml"


def pooled(run, metric, **labels):
    return run["metrics"].filter(pl.col("seed").is_null(), pl.col("group_by").is_null(), metric=metric, **labels)


def value(run, metric, **labels):
    return pooled(run, metric, **labels)["value"].item()


def test_the_ablation_gives_the_papers_figures_from_its_means():
    assert [f"{share:.1%}" for share in gain_shares(0.7254, 0.8902, 0.9195)] == ["84.9%", "15.1%"]
    assert gain_shares(0.8, 0.9, 0.8) == (None, None)
    assert gain_shares(0, 0.25, 0.5) == (0.5, 0.5)


def test_all_arms_live_through_the_same_states_and_l_never_changes(study, server):
    unrepeatable = random.Random(0)
    server.answer = lambda body: by_chance({**body, "seed": unrepeatable.random()})
    run = study([f"Event {number}." for number in range(12)], {**ARMS, "seeds": [1, 2], "coherence.history": 2})
    states = run["responses"].group_by("seed", "tick").agg(pl.struct("event", "affect", "meaning", "strain").n_unique())
    assert states["event"].to_list() == [1] * 24
    assert run["responses"]["affect"].n_unique() > 3
    assert run["critiques"].select((pl.col("pcc") <= pl.col("l_score")).all()).item()
    identities = {body["messages"][0]["content"] for body in server.requests if "response_format" not in body}
    assert len(identities) == 1
    assert "You are shy. You are kind." in identities.pop()


@pytest.mark.parametrize(("arm", "mood", "recalls"), [("static", "calm", False), ("state", "furious", True)])
def test_the_static_arm_is_told_neither_state_nor_past_but_is_judged_by_the_state(
    study, script, server, arm, mood, recalls
):
    script.appraise = lambda prompt: {"affect": "miserable"}
    run = study(["One.", "Two.", "Three."], {"coherence.arms": arm, "coherence.history": 1})
    last = [prompt_of(body) for body in server.requests if "response_format" not in body][-1]
    assert f"Sound {mood}" in last
    assert ("Two." in last, "first try" in last, "One." in last) == (recalls, recalls, False)
    assert run["critiques"]["s_score"].to_list() == [0.8, 0.6, 0.5]
    assert run["cases"].is_empty()


def test_the_measures_of_a_run_whose_every_score_is_known(study, script):
    def write(prompt):
        event = prompt.split("now: ")[1].split(".")[0]
        return "mended" if is_rewrite(prompt) and event != "severe and stuck" else event

    script.write = write
    script.appraise = lambda prompt: {"meaning": "transforms", "strain": "lifts"} if "stuck" in prompt else {}
    wrong = {"trait1": "no", "trait2": "no"}
    script.critiques = {"edge": {"trait1": "no"}, "severe": wrong, "severe and stuck": wrong}
    run = study(["fine.", "edge.", "severe.", "severe and stuck."], ARMS)
    critic = {"instrument": "critic"}
    assert pooled(run, "pcc", **critic)["arm", "value"].rows() == [("static", 0.325), ("state", 0.325), ("full", 0.75)]
    assert pooled(run, "collapse_rate", **critic)["value"].to_list() == [0.5, 0.5, 0.25]
    assert [value(run, f"{name}_rate") for name in ("correction", "repair", "severe_repair")] == [0.75, 2 / 3, 0.5]
    assert [value(run, f"{part}_share", **critic) for part in ("state", "corrector")] == [0, 1]
    assert value(run, "corrector_effect", **critic) == pytest.approx(0.425)
    assert value(run, "l_variance", arm="full", **critic) == 0.25
    assert (value(run, "jump_rate"), value(run, "state_step")) == pytest.approx((1 / 3, 8**0.5 / 3))


def test_each_persona_has_its_own_ablation_and_s_m_ignores_l(study, script):
    script.write = lambda prompt: "out of character" if "You are bold" in prompt and not is_rewrite(prompt) else "fine"
    script.appraise = lambda prompt: {"affect": "miserable"}
    script.critiques = {"out of character": {"trait1": "no"}}
    run = study(["It rains."], {**ARMS, "population.size": 2, "mind.scoring.affect_weight": 0.25})
    assert pooled(run, "sm_score", instrument="critic")["value"].to_list() == pytest.approx([0.25 * 0.8 + 0.75] * 3)
    assert pooled(run, "sm_score", instrument="lexical")["value"].to_list() == [None] * 3

    def by_persona(metric):
        return dict(
            run["metrics"].filter(metric=metric, group_by="persona", instrument="critic")["group", "value"].rows()
        )

    assert by_persona("corrector_effect") == pytest.approx({"Ada": 0, "Bo": 0.95 - 0.3})
    assert by_persona("pcc_gain") == pytest.approx({"Ada": 0, "Bo": 0.65 / 0.3})
    assert by_persona("state_share") == {"Ada": None, "Bo": 0}
    assert by_persona("corrector_share") == {"Ada": None, "Bo": 1}


def test_judges_stand_side_by_side_and_change_nothing(study, script, server):
    server.models.append("harsh")

    def answer(body):
        return json.dumps(json.loads(script(body)) | {"trait1": "no"}) if body["model"] == "harsh" else script(body)

    server.answer = answer
    run = study(["It rains."], {"coherence.judges": {"second": {"name": "harsh"}}})
    assert dict(pooled(run, "pcc")["instrument", "value"].rows()) == {"critic": 1, "second": 0.3, "lexical": 1}
    assert run["critiques"]["stage"].to_list() == ["draft"]
    assert any("circular" in note for note in run.info["notes"])


def test_a_sweep_of_the_retrieval_weight_picks_other_cases(study, script):
    script.appraise = lambda prompt: {"affect": "miserable"} if "Slugs" in prompt else {}
    script.write = lambda prompt: "first try" if "again" in prompt else "good one"
    script.critiques["first try"] = {"trait1": "no"}
    events = [{"text": text, "scene": "everyday"} for text in ("The gate is open.", "Slugs.", "The gate again.")]
    run = study(events, {"mind.cases.take": 1, "sweep": {"mind.cases.similarity_weight": [0, 1]}})
    used = run["critiques"].filter(stage="rewrite").sort("variant")["cases_used"].list.first()
    assert [case.split("_")[1] for case in used] == ["t1", "t0"]


def test_chinese_and_japanese_pass_through_whole(study, script, server):
    cards = [{"name": "小林", "innate": ["你很害羞。", "几帳面です。"]}]
    events = [{"text": "你得了大奖，大家都在鼓掌。", "persona": "小林", "traits": "害羞"}, {"text": "部長に叱られた。"}]
    said = "太好了……可是我有点紧张。どうしよう！"
    script.write, script.critiques[said] = (lambda prompt: said), {"quote1": "紧张"}
    run = study(events, cards=cards)
    assert run["responses"]["event", "text", "valence"].rows() == [(event["text"], said, None) for event in events]
    assert run["verdicts"]["attribute", "verdict", "quote"].row(0) == ("你很害羞。", "entailed", "紧张")
    assert all(event["text"] in " ".join(map(prompt_of, server.requests)) for event in events)

    run = study(events, LEXICAL, cards=cards)
    assert run["states"]["affect", "appraisal"].rows() == [(5, "unread")] * 2
    assert run["critiques"]["outcome", "s_score", "pcc"].rows() == [("unread", None, None)] * 2
    assert sum("reads only English" in note for note in run.info["notes"]) == 3


def test_the_shipped_schedule_rises_and_falls_and_repeats_on_shards(server, tmp_path, ray_running):
    def in_the_mood(body):
        mood = prompt_of(body).rpartition("Sound ")[2]
        return TONES[
            "positive" if mood.startswith("happy") else "negative" if mood.startswith("furious") else "neutral"
        ]

    server.answer = in_the_mood
    overrides = {"model": server.model, "embeddings": server.embeddings}
    run, sharded = (
        simulate(SHIPPED, out=tmp_path / str(n), overrides={**overrides, "engine.shards": n}) for n in (0, 2)
    )
    assert_same_tables(run, sharded)
    assert len(run["responses"]) == 5 * 30 * 3
    assert run["responses"].filter(tick=12)["affect"].min() > 9 > 1 > run["responses"].filter(tick=29)["affect"].max()
    assert pooled(run, "valence_correlation", arm="state")["low"].item() > 0.8
    assert value(run, "valence_correlation", arm="static") is None
    assert pooled(run, "state_effect")["low"].item() > 0


def test_a_local_model_appraises_and_criticises_by_likelihood(study, small_model):
    pytest.importorskip("ctranslate2")
    model = {"name": small_model, "max_tokens": 24, "temperature": 0}
    overrides = {"model": model, "coherence.arms": "state"}
    run = study([{"text": "You win a prize.", "persona": "Ada", "traits": "shy"}], overrides)
    questions = run["calls"].filter(pl.col("purpose") != "draft")
    assert questions["completion_tokens"].to_list() == [1] * len(questions)
    assert run["states"]["appraisal"].item() == run["critiques"]["outcome"].item() == "ok"
    assert run["states"]["affect"].item() != 5
    assert all(0 <= score <= 1 for score in run["critiques"]["l_score", "m_score", "s_score"].row(0))


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"coherence.events": None}, "coherence.events: is missing"),
        ({"mind.critic": "none"}, "mind.critic: the coherence study needs one"),
        ({"coherence.arms": ["full", "full"]}, "coherence.arms: names 'full' twice"),
        ({"coherence.judges": {"critic": {}}}, "Choose another"),
        ({"population.size": 2}, "has no event for Bo"),
    ],
)
def test_bad_settings_are_refused_before_any_call(study, server, overrides, message):
    with pytest.raises(InputError, match=message):
        study([{"text": "It rains.", "persona": "Ada"}], overrides)
    assert not server.requests


def test_copies_and_seeds_of_a_persona_count_once_and_the_gain_has_an_interval(server, tmp_path):
    overrides = {"model": server.model, "embeddings": server.embeddings, "engine.shards": 0, "coherence.turns": 3}
    five = simulate(SHIPPED, out=tmp_path / "five", overrides=overrides)
    gain = pooled(five, "pcc_gain").row(0, named=True)
    assert gain["low"] < gain["value"] < gain["high"]
    copied = overrides | {"population.size": 1, "seeds": [1, 2, 3, 4, 5], "coherence.arms": "static"}
    assert pooled(simulate(SHIPPED, out=tmp_path / "one", overrides=copied), "pcc")["low"].item() is None
