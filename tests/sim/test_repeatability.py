import pytest

from sim import InputError, RunStoppedError, simulate
from tests.support.runs import assert_same_tables


def test_actors_and_latency_change_nothing_and_a_replay_asks_nothing(scenario, server, tmp_path, ray_running):
    server.latency = 0.01
    scenario |= {"noise": {"rate": 0.5, "trials": 2}, "seeds": [1, 2, 3]}
    scenario["forum"]["ticks"] = 3
    here, one, two = (simulate(scenario, out=tmp_path / str(n), overrides={"engine.shards": n}) for n in (0, 1, 2))
    assert_same_tables(one, two)
    assert_same_tables(one, here)

    server.requests.clear()
    assert_same_tables(one, simulate(scenario, out=two.path, overrides={"engine.shards": 2}, replay=True))
    assert server.requests == []


def test_the_budget_and_the_concurrency_hold_across_actors(scenario, server, tmp_path, ray_running):
    server.latency = 0.03
    scenario |= {"seeds": [1, 2, 3], "engine": {"shards": 2}, "mind": {"voice": "few_shot", "critic": "none"}}
    scenario["model"]["concurrency"] = 4
    with pytest.raises(RunStoppedError, match="budget is used up"):
        simulate(scenario, out=tmp_path / "run", overrides={"budget.tokens": 8000})
    stopped_after = len(server.requests)
    calls = simulate(scenario, out=tmp_path / "run")["calls"]

    tokens = calls["prompt_tokens"] + calls["completion_tokens"]
    assert stopped_after <= 8000 / tokens.min() + 4 < len(calls)
    assert len(server.requests) == len(calls)
    assert 2 < server.most_at_once <= 4


def test_variants_of_a_seed_pay_once_on_any_actors(scenario, server, tmp_path, ray_running):
    scenario |= {"seeds": [1, 2], "engine": {"shards": 2}, "sweep": {"forum.ticks": [2, 3, 4]}}
    calls = simulate(scenario, out=tmp_path / "run")["calls"]
    assert len(server.requests) == calls["call_id"].n_unique() < len(calls)


def test_an_arm_that_lags_gets_the_others_answers_from_the_journal(scenario, server, tmp_path, monkeypatch):
    monkeypatch.setattr("sim.engine.engine._ANSWERS_KEPT", 0)
    monkeypatch.setattr("sim.engine.driver._REPLICATES_AT_ONCE", 1)
    monkeypatch.setattr("sim.engine.host._REPORT_SECONDS", 0.001)
    scenario |= {"noise": {"rate": 0.1, "trials": 0}, "sweep": {"forum.ticks": [3, 4]}}
    calls = simulate(scenario, out=tmp_path / "run")["calls"]
    assert len(server.requests) == calls["call_id"].n_unique() < len(calls)


def test_another_seed_differs(scenario, tmp_path):
    comments = simulate({**scenario, "seeds": [1, 2]}, out=tmp_path / "run")["comments"].filter(origin="agent")
    assert comments.filter(seed=1)["text"].to_list() != comments.filter(seed=2)["text"].to_list()


def test_another_scenario_never_mixes_into_a_run(scenario, tmp_path):
    run = simulate(scenario, out=tmp_path / "run")
    before = {file: file.read_bytes() for file in run.path.glob("*.parquet")}
    with pytest.raises(InputError, match=r"another scenario: forum\.ticks"):
        simulate(scenario, out=run.path, overrides={"forum.ticks": 7})
    assert before == {file: file.read_bytes() for file in run.path.glob("*.parquet")}
