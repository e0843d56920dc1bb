import pytest

from sim import InputError, simulate
from tests.support.runs import assert_same_tables


def test_shards_and_latency_change_nothing_and_a_replay_asks_nothing(scenario, server, tmp_path, ray_running):
    server.latency = 0.01
    scenario["noise"] = {"rate": 0.5, "trials": 6}
    here, one, three = (simulate(scenario, out=tmp_path / str(n), overrides={"engine.shards": n}) for n in (0, 1, 3))
    assert_same_tables(one, three)
    assert_same_tables(one, here)

    server.requests.clear()
    (three.path / "comments.parquet").unlink()
    assert_same_tables(one, simulate(scenario, out=three.path, overrides={"engine.shards": 2}, replay=True))
    assert server.requests == []


def test_another_seed_differs(scenario, tmp_path):
    comments = simulate({**scenario, "seeds": [1, 2]}, out=tmp_path / "run")["comments"].filter(origin="agent")
    assert comments.filter(seed=1)["text"].to_list() != comments.filter(seed=2)["text"].to_list()


def test_arms_pay_once_for_their_common_past(scenario, server, tmp_path):
    calls = simulate({**scenario, "noise": {"rate": 0.1, "trials": 0}}, out=tmp_path / "run")["calls"]
    assert len(server.requests) == calls["call_id"].n_unique() < len(calls)


def test_another_scenario_never_mixes_into_a_run(scenario, tmp_path):
    run = simulate(scenario, out=tmp_path / "run")
    before = {file: file.read_bytes() for file in run.path.glob("*.parquet")}
    with pytest.raises(InputError, match=r"another scenario: forum\.ticks"):
        simulate(scenario, out=run.path, overrides={"forum.ticks": 7})
    assert before == {file: file.read_bytes() for file in run.path.glob("*.parquet")}
