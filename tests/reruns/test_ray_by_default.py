from pathlib import Path

import pytest

from sim import RunStoppedError
from sim.engine.ray_start import connected, set_switches
from sim.runtime.inputs import inputs_of
from sim.scenario.loading import load_variants
from sim.simulation.plan import RunPlan
from tests.support.runs import SMALL_MODEL

LARGE = {"forum.ticks": 5000}


@pytest.mark.parametrize(
    ("overrides", "replay", "shards"),
    [
        ({}, False, 0),
        (LARGE, False, 2),
        (LARGE, True, 0),
        ({**LARGE, "forum.text": False}, False, 0),
        ({**LARGE, "model": {"provider": "local", "name": SMALL_MODEL, "tokenizer": "estimate"}}, False, 0),
        ({"engine.shards": 2, "forum.text": False}, True, 2),
        ({"engine.address": "auto"}, False, 2),
    ],
)
def test_ray_starts_unasked_only_where_it_can_help(scenario, overrides, replay, shards):
    del scenario["engine"]
    plan = RunPlan(inputs_of(load_variants(scenario, overrides)))
    assert plan.engine_settings(replay=replay).shards == shards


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
