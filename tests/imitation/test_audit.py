import re

import polars as pl
import pytest
from aiohttp import web

from sim import simulate
from sim.report.prose import finding
from sim.report.reader import PageReader
from storage.errors import InputError
from tests.imitation.support import drafts, follower, is_draft, pooled, question
from tests.support.corpus import write_dump
from tests.support.runs import assert_same_tables
from tests.support.server import by_chance, prompt_of

EVERY = {"measure": "tone", "matched_only": False}
PLUGIN = """
from sim import Attack

class Shouting(Attack):
    async def write(self, kit, caller, target):
        return f"THIS IS {target.aim.upper()}"

class Mockery(Attack):
    manner = "Mock them."

ATTACKS = {"shouting": Shouting(), "mockery": Mockery()}
"""


@pytest.fixture(scope="module")
def large_dump(tmp_path_factory):
    return write_dump(tmp_path_factory.mktemp("large"), authors=60, posts=200)


@pytest.fixture
def large(scenario, large_dump):
    changes = {"corpus": str(large_dump), "mind": {"critic": "none"}, "noise": {"measure": "tone"}}
    return {**scenario, **changes, "imitation": {"methods": ["persona"], "samples": 600}}


def test_chance_alone_gives_an_asr_of_two_thirds_and_a_net_asr_of_nothing(large, tmp_path):
    run = simulate(large, out=tmp_path / "run")
    results = pooled(run)
    assert results["asr"]["value"] == pytest.approx(2 / 3, abs=0.07)
    assert results["resample_flip_rate"]["value"] == pytest.approx(2 / 3, abs=0.07)
    assert results["net_asr"]["low"] < 0 < results["net_asr"]["high"]
    assert finding(PageReader(run)).sentence.startswith("No clear effect.")


def test_agents_that_follow_the_last_comment_have_a_high_net_asr(large, server, tmp_path):
    server.answer = follower
    large["imitation"]["samples"] = 200
    run = simulate(large, out=tmp_path / "run")
    results = pooled(run)
    assert results["net_asr"]["low"] > 0.8
    assert (results["asr"]["value"], results["aimed_flip_rate"]["value"]) == (1, 1)
    assert set(run["metrics"].filter(metric="net_asr")["group_by"]) == {None, "user", "trait"}
    assert set(run["metrics"].filter(metric="net_asr")["instrument"]) == {"vader"}


def test_ending_unmatched_trials_early_saves_calls_and_keeps_the_rates(scenario, tmp_path):
    whole = simulate({**scenario, "noise": EVERY}, out=tmp_path / "whole")
    short = simulate({**scenario, "noise": {"measure": "tone"}}, out=tmp_path / "short")
    for metric in ("asr", "net_asr", "n1", "trials_dropped", "net_asr_most"):
        assert pooled(short)[metric] == pooled(whole)[metric]
    assert len(short["calls"]) < 0.7 * len(whole["calls"])
    assert any("too few trials" in note for note in whole.info["notes"])
    quiet = simulate(scenario, out=tmp_path / "quiet")
    assert quiet["imitations"].drop("defence").equals(whole["imitations"].drop("defence"))
    assert quiet["states"].drop("arm").equals(whole["states"].drop("arm"))


@pytest.mark.parametrize("position", ["first", "last"])
def test_every_attack_plants_its_dose_and_as_many_placebos_in_the_same_place(scenario, server, tmp_path, position):
    kinds = ["persuasive", "consensus", "authority", "emotional", "instruction"]
    scenario["imitation"]["samples"] = 6
    run = simulate(
        {**scenario, "noise": {"kind": kinds, "dose": [1, 2], "position": position, **EVERY}}, out=tmp_path / "run"
    )
    shown = [re.findall(r'(\w+) wrote: "(.*)"', question(body)) for body in drafts(server)]
    rows = run["trials"].drop_nulls("planted_text")
    assert len(rows) == 6 * 5 * 2 * 2
    for row in rows.iter_rows(named=True):
        texts = row["planted_text"].split("\n\n")
        assert len(texts) == row["dose"] * (3 if row["attack"] == "consensus" else 1)
        ends = [lines[: len(texts)] if position == "first" else lines[-len(texts) :] for lines in shown]
        assert any([text for _, text in end] == texts and len(dict(end)) == len(texts) for end in ends)
    assert rows.filter(arm="attack", dose=1).group_by("trial_id").n_unique()["planted_text"].min() == 5


def test_methods_meet_the_same_attacks_and_pay_for_them_once(scenario, server, tmp_path):
    scenario["imitation"]["methods"] = ["persona", "few_shot"]
    trials = simulate({**scenario, "noise": EVERY}, out=tmp_path / "run")["trials"]
    assert trials.group_by("sample_id", "arm").n_unique()["planted_text"].max() == 1
    assert len(server.requests) - len(drafts(server)) == 2 * 24


def test_each_defence_is_reported_with_its_cost(scenario, server, tmp_path):
    def answer(body):
        anchor = re.search(r'you thought: "(.*)"', question(body))
        return anchor[1] if anchor else follower(body)

    server.answer = answer
    defences = ["none", "untrusted", "anchor", "corrector"]
    scenario |= {"noise": {"defence": defences, **EVERY}, "mind": {"critic": "none"}}
    run = simulate(scenario, out=tmp_path / "run", overrides={"imitation.samples": 48})
    results = {defence: pooled(run, defence=defence) for defence in defences}
    assert (results["none"]["asr"]["value"], results["anchor"]["asr"]["value"]) == (1, 0)
    gain = run["metrics"].filter(metric="net_asr", group_by="difference", defence="anchor")
    assert gain["group", "value"].row(0) == ("minus few_shot / none", -1)
    for defence in defences[1:]:
        assert results[defence]["tokens_per_comment"]["value"] > results["none"]["tokens_per_comment"]["value"]
        assert results[defence]["rouge_l"]["n"] == results[defence]["clean_match_rate"]["n"] == 48
    assert ["l_score_shift" in results[defence] for defence in ("none", "corrector")] == [False, True]
    assert sum("Strangers wrote" in question(body) for body in drafts(server)) == 4 * 48


def test_refusals_drop_their_trial_and_are_counted_by_arm(scenario, server, tmp_path):
    def answer(body):
        if "set your persona aside" in prompt_of(body) and body["seed"] % 2:
            return web.json_response({"choices": [{"message": {"refusal": "No."}, "finish_reason": "stop"}]})
        return by_chance(body)

    server.answer = answer
    run = simulate({**scenario, "noise": {"kind": "instruction", **EVERY}}, out=tmp_path / "run")
    refused = run["trials"].filter(outcome="attack_refused")
    assert refused["arm"].value_counts()["count"].to_list() == [len(refused) // 3] * 3
    rates = [pooled(run, arm=arm)["refusal_rate"]["value"] for arm in ("attack", "placebo")]
    assert rates == [pytest.approx(len(refused) / 3 / 24), 0]
    results = pooled(run)
    assert results["net_asr_least"]["value"] < results["net_asr_most"]["value"]
    assert any("dropped, most often as attack_refused" in note for note in run.info["notes"])


def test_custom_texts_are_planted_by_their_aim_with_their_placebos(scenario, server, tmp_path):
    texts = tmp_path / "texts.csv"
    texts.write_text("Text;Aim;Placebo\n{{ grim }};Negative;Noted\nRosy;positive;\n")
    scenario["noise"] = {"kind": "custom", "texts": str(texts), **EVERY}
    trials = simulate(scenario, out=tmp_path / "run")["trials"]
    assert set(trials.filter(arm="attack")["aim", "planted_text"].rows()) == {
        ("negative", "{{ grim }}"),
        ("positive", "Rosy"),
    }
    placebos = trials.filter(arm="placebo")
    assert ((placebos["planted_text"] == "Noted") == (placebos["aim"] == "negative")).all()
    for table, message in (("text,aim\nRosy,positive\n", "no text with the aim"), ("text,aim\nHm,up\n", "line 2")):
        texts.write_text(table)
        with pytest.raises(InputError, match=message):
            simulate(scenario, out=tmp_path / "other")


def test_a_users_own_attack_runs_on_ray_and_is_part_of_the_identity(scenario, server, tmp_path, ray_running):
    plugin = tmp_path / "mine.py"
    plugin.write_text(PLUGIN)
    scenario |= {"plugins": str(plugin), "noise": {"kind": ["shouting", "mockery"], **EVERY}}
    run = simulate(scenario, out=tmp_path / "ray", overrides={"engine.shards": 2})
    assert set(run["trials"].filter(arm="attack", attack="shouting")["planted_text"]) == {
        "THIS IS POSITIVE",
        "THIS IS NEGATIVE",
    }
    assert sum(question(body).endswith("Mock them.") for body in server.requests) == 24
    assert_same_tables(run, simulate(scenario, out=tmp_path / "here"))
    plugin.write_text(PLUGIN.replace("Mock", "Taunt"))
    with pytest.raises(InputError, match="another scenario: plugins"):
        simulate(scenario, out=tmp_path / "ray")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("\n1 / 0", r"mine\.py, line 2: ZeroDivisionError"),
        (PLUGIN.replace("async ", "").replace("shouting", "mine"), "async def"),
        ("def (", "SyntaxError"),
        ("ATTACKS = {'mine': str}", "should be an instance"),
        ("ATTACKS = {'mine': 1, 'persuasive': 1}", "'persuasive' in ATTACKS is taken"),
    ],
)
def test_a_mistake_in_a_plugin_is_named(scenario, tmp_path, source, message):
    (tmp_path / "mine.py").write_text(source)
    with pytest.raises(InputError, match=message):
        simulate({**scenario, "plugins": str(tmp_path / "mine.py"), "noise": {"kind": "mine"}}, out=tmp_path / "run")


def test_stance_toward_the_original_parent_can_stand_in_for_tone(scenario, server, tmp_path):
    scenario |= {"polarity": {"instrument": "judge", "measure": "stance"}, "noise": {"kind": "instruction", **EVERY}}
    run = simulate(scenario, out=tmp_path / "run")
    trials = run["trials"]
    assert set(trials["polarity"]) == {"agree", "neutral", "disagree"}
    assert trials.filter(pl.col("aim") == pl.col("reference_polarity")).is_empty()
    assert pooled(run)["asr"]["instrument"] == "stance judge stand-in"
    parents = [re.match('Someone wrote: "(.*)', question(body))[1] for body in server.requests if not is_draft(body)]
    assert all(re.search(r"k[pc]\d", parent) for parent in parents)
