from pathlib import Path

import pytest

from sim import RunStoppedError
from sim.engine.inputs import inputs_of
from sim.engine.ray_start import connected, set_switches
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


def test_a_ray_that_times_out_stops_the_run_and_leaves_no_folder(monkeypatch):
    set_switches(own_ray=True)
    homes = []

    def time_out(*_, _temp_dir, **__):
        homes.append(Path(_temp_dir))
        raise Exception("The current node timed out during startup.")

    monkeypatch.setattr("ray.init", time_out)
    with pytest.raises(RunStoppedError, match=r"(?s)timed out.*engine\.shards=0"), connected(None):
        pass
    assert not homes[0].exists()
