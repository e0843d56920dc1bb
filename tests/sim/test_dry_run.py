import pytest

from sim import simulate
from sim.scenario.loading import load_scenario
from sim.simulation.dry_run import estimate
from tests.support.runs import ROOT, saved, threadsim
from tests.support.server import by_chance

SHIPPED = {load_scenario(file).study: file for file in sorted((ROOT / "scenarios").glob("*.yaml"), reverse=True)}


def test_the_estimate_is_near_what_the_run_then_uses(scenario, server, tmp_path):
    server.answer = lambda body: (by_chance(body) * 9)[:159] + "."
    scenario |= {"noise": {"measure": "tone", "rate": 0.5, "trials": 6, "matched_only": False}}  # Matches vary.
    scenario["model"]["price"] = {"prompt": 2, "completion": 8}
    usage = estimate(scenario, None, answer_tokens=40).usage
    assert server.requests == []
    run = simulate(scenario, out=tmp_path / "run")
    calls = run["calls"].unique("call_id")
    # A real server also counts its chat template, which the stand-in does not.
    read = calls["prompt_tokens"].sum() + sum(4 * len(body["messages"]) + 4 for body in server.requests)
    used = (len(calls), read, calls["completion_tokens"].sum(), run.info["cost"])
    assert min(used) > 0
    assert usage.select("calls", "read", "written", "cost").sum().row(0) == pytest.approx(used, rel=0.1, abs=0)


@pytest.mark.parametrize("study", SHIPPED)
def test_every_study_can_be_estimated(study, server):
    usage = estimate(SHIPPED[study], {"model": server.model, "embeddings": server.embeddings}, answer_tokens=20).usage
    assert usage["read"].sum() > usage["written"].sum() > usage["calls"].sum() > 0
    assert server.requests == []


def test_the_command_needs_no_key_and_writes_nothing(scenario, server, tmp_path):
    server.key = "sk-not-given"
    file = saved(scenario | {"budget": {"tokens": 1000, "calls": 2}}, tmp_path)
    done = threadsim("run", file, "--dry-run", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "budget.calls would stop the run" in done.stdout
    assert "budget.tokens would stop the run" in done.stdout
    assert "give that model a `price`" in done.stdout
    assert list(tmp_path.iterdir()) == [file]
