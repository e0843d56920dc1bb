import pytest

from sim.engine.inputs import inputs_of
from sim.scenario.loading import load_variants
from sim.simulation.plan import RunPlan
from tests.support.runs import SMALL_MODEL

LARGE = {"forum.ticks": 5000, "seeds": [1, 2, 3]}


@pytest.mark.parametrize(
    ("overrides", "actors"),
    [
        ({"seeds": [1, 2, 3]}, 0),
        (LARGE, 2),
        ({**LARGE, "seeds": [1]}, 0),
        ({**LARGE, "model.concurrency": 1}, 0),
        ({**LARGE, "model": {"provider": "local", "name": SMALL_MODEL, "tokenizer": "estimate"}}, 0),
        ({"engine.shards": 8, "forum.text": False, "seeds": [1, 2, 3]}, 3),
        ({"engine.address": "auto"}, 1),
    ],
)
def test_ray_starts_unasked_only_where_it_can_help(scenario, overrides, actors, monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "2")
    del scenario["engine"]
    plan = RunPlan(inputs_of(load_variants(scenario, overrides)))
    assert plan.workload.actors(plan.scenario.engine, replay=False) == actors
