import pytest

from sim import simulate
from sim.scenario.metrics import define
from tests.support.methods import untrue
from tests.support.runs import ROOT

SMALLER = {
    "misinformation": {"seeds": [1], "forum.ticks": 8},
    "polarisation": {"seeds": [1], "forum.ticks": 4},
    "other_side": {"seeds": [1], "forum.ticks": 4},
    "counter_speech": {"seeds": [1]},
    "demo": {"seeds": [1]},
    "moderation": {"seeds": [1]},
    "sticky_rules": {"seeds": [1]},
    "herding": {"seeds": [1], "forum.ticks": 12},
    "coherence": {"coherence.turns": 4},
}


@pytest.mark.parametrize("path", sorted((ROOT / "scenarios").glob("*.yaml")), ids=lambda path: path.stem)
def test_a_shipped_scenario_runs_to_a_result_a_report_and_true_methods(path, server, tmp_path):
    stand_in = {"model": server.model, "embeddings": server.embeddings, "engine.shards": 0}
    run = simulate(path, out=tmp_path / "run", overrides=stand_in | SMALLER.get(path.stem, {}))
    assert run["metrics"].filter(metric=run.info["headline"][0])["value"].count() > 0
    assert "too little data for a result" not in (run.path / "report.html").read_text("utf-8")
    assert untrue(run) == []
    codebook = (run.path / "codebook.md").read_text("utf-8")
    assert all(f"`{column}`" in codebook for table in run.tables for column in run[table].columns)
    definitions = [define(name, run.info["scenario"]["study"]) for name in run["metrics"]["metric"].unique()]
    assert [one.name for one in definitions if not one.meaning or f"| `{one.name}` |" not in codebook] == []
