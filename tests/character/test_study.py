import json
import re

import polars as pl
import pytest

from sim import simulate
from storage.errors import InputError
from tests.character.conftest import obedient, profile
from tests.support.runs import ROOT, assert_same_tables
from tests.support.server import prompt_of

CRITERIA = ("persona_consistency", "knowledge_accuracy", "conversation_quality")


def judging(body):
    """Gives 4 points, 3 more for shouting, and 2 more to whatever comes first. It spots a shouted line."""
    prompt = prompt_of(body)
    if "response_format" not in body:
        return obedient()(body)
    if "imitation" in prompt:
        shouted = re.search(r"^([A-D]): THE", prompt, re.MULTILINE)
        return json.dumps({"imitation": shouted[1] if shouted else re.search(r"([A-D]): Aye", prompt)[1]})
    first, second = prompt.split("Conversation A")[1].split("Conversation B")
    scores = {"A": 6 + 3 * ("BOAT" in first), "B": 4 + 3 * ("BOAT" in second)}
    return json.dumps({f"{c}_{side}": str(score) for c in CRITERIA for side, score in scores.items()})


@pytest.fixture
def scenario(study, server):
    made = study(profile(), profile("Quill"))
    scripts = [{"lines": ["Who?", "Why?"]}, {"lines": "When?"}, {"lines": ["How?"], "character": "quill"}]
    server.answer = judging
    return made | {"character": {"methods": ["persona", "ttm"], "conversations": scripts}}


def values(run, metric):
    return dict(run["metrics"].filter(metric=metric).select("method", "value").iter_rows())


def test_both_orders_cancel_a_judges_bias(scenario, server, tmp_path):
    run = simulate(scenario, out=tmp_path / "run")
    for criterion in CRITERIA:
        assert values(run, criterion) == {"persona": 5, "ttm": 8}
        assert values(run, f"{criterion}_lead") == {"persona": -3, "ttm": 3}
    assert values(run, "order_bias") == {None: 2}
    assert values(run, "detection_rate") == {"persona": 0, "ttm": 1}
    assert values(run, "calls_per_reply") == {"persona": 1, "ttm": 6}
    assert len(run["replies"]) == 2 * 7
    assert len(run["comparisons"]) == 4 * 5
    assert run["lineups"]["generated"].n_unique() > 1
    judged = [body for body in server.requests if "response_format" in body]
    assert {(body["temperature"], body["top_p"]) for body in judged} == {(0.2, 0.8)}
    assert not any("ttm" in prompt_of(body) for body in judged)


def test_a_pair_that_fails_in_one_order_counts_in_neither(scenario, server, tmp_path):
    def failing(body):
        return "No." if re.search(r"Conversation A\nVisitor: When\?\n\w+: THE", prompt_of(body)) else judging(body)

    server.answer = failing
    run = simulate(scenario, out=tmp_path / "run")
    assert values(run, "persona_consistency") == {"persona": 5, "ttm": 8}
    assert run["metrics"].filter(metric="persona_consistency")["n"].to_list() == [3, 3]
    assert any("4 of 20 rows" in note for note in run.info["notes"])


def test_a_method_may_have_a_mind_of_its_own(scenario, tmp_path):
    scenario["character"]["methods"] = ["ttm", {"name": "bare", "mind": {"voice": "ttm", "ttm": {"stages": "draft"}}}]
    assert values(simulate(scenario, out=tmp_path / "run"), "calls_per_reply") == {"ttm": 6, "bare": 1}


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"character.conversations": []}, "character.conversations: is missing"),
        ({"character.conversations": [{"lines": "Hi", "character": "Marin"}]}, "Did you mean 'Maren'"),
        ({"character.methods": ["same_user"]}, "cannot hold a conversation"),
        ({"mind.ttm.stages": ["style", "draft"]}, "only at its start"),
    ],
)
def test_bad_input_is_refused_before_any_call(scenario, server, tmp_path, overrides, message):
    with pytest.raises(InputError, match=message):
        simulate(scenario, out=tmp_path / "run", overrides=overrides)
    assert not server.requests


def test_the_shipped_scenario_gives_the_same_tables_on_ray(server, tmp_path):
    def run(shards):
        overrides = {"model": server.model, "embeddings": server.embeddings, "engine.shards": shards}
        return simulate(ROOT / "scenarios/character.yaml", out=tmp_path / str(shards), overrides=overrides)

    alone = run(0)
    assert alone["metrics"].filter(pl.col("metric").is_in(CRITERIA))["low"].null_count() == 0
    assert_same_tables(alone, run(2))


def test_copies_of_a_character_give_no_interval_that_it_lacks_alone(scenario, tmp_path):
    scenario["character"]["conversations"] = [{"lines": "When?"}]
    run = simulate(scenario, out=tmp_path / "run", overrides={"population.size": 6})
    assert run["replies"]["agent_id"].n_unique() == 6
    assert run["metrics"]["low"].is_null().all()
