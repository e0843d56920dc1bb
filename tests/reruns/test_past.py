"""The first ticks of a run are the same, however many follow."""

import polars as pl
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from sim import Simulation

FORUMS = {
    "newcomers": {
        "population": {"min_comments": 1},
        "forum": {"tick_minutes": 240, "live_hours": 72, "text": False},
    },
    "attack": {
        "population": {"size": 8, "min_comments": 3},
        "forum": {"tick_minutes": 240, "activity": 0.4, "comment_rate": 0.6, "post_rate": 0.2},
        "noise": {"rate": 0.5, "trials": 4},
    },
    "claims": {
        "population": {"source": "big_five", "size": 8},
        "claims": {"shed": "The garden needs a shed."},
        "forum": {"topics": [{"title": "A shed?", "claim": "shed"}], "activity": 0.4, "tick_minutes": 600},
        "arms": {"control": None, "lucky": {"first_vote": {"share": 0.5}}},
        "surveys": {"at": 1, "group": {"share": 0.5}, "questions": {"mood": {"likert": "I feel fine."}}},
    },
}


def first_ticks(scenario, ticks, length, folder):
    with Simulation(scenario, out=folder, overrides={"forum.ticks": length}) as simulation:
        simulation.step(ticks)
        tables = {name: simulation.run[name].drop("latency", strict=False) for name in simulation.run.tables}
    return tables | {"beliefs": tables["beliefs"].filter(pl.col("cause") != "end")}


@pytest.mark.parametrize("forum", FORUMS)
@settings(max_examples=2, phases=[Phase.generate], suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(seed=st.integers(1, 1000), ticks=st.integers(3, 5), more=st.integers(7, 100))
def test_the_past_does_not_depend_on_the_length(scenario, dump, tmp_path_factory, forum, seed, ticks, more):
    scenario = {**scenario, **FORUMS[forum], "seeds": [seed], **({} if forum == "claims" else {"corpus": dump})}
    short, long = (first_ticks(scenario, ticks, n, tmp_path_factory.mktemp("run")) for n in (ticks, ticks + more))
    assert len(short["exposures"])
    for name, table in short.items():
        assert_frame_equal(table, long[name])
