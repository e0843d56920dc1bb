import pytest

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
