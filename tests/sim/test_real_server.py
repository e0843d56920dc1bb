"""Against a server that others wrote. Opt in with THREADSIM_TEST_SERVER, its address, and THREADSIM_TEST_MODEL."""

import os

import pytest

from sim import simulate
from tests.support.runs import assert_same_tables

URL = os.environ.get("THREADSIM_TEST_SERVER")
pytestmark = pytest.mark.skipif(not URL, reason="THREADSIM_TEST_SERVER names no server")


@pytest.fixture
def scenario(scenario):
    model = {"provider": "openai", "name": os.environ["THREADSIM_TEST_MODEL"], "base_url": URL, "timeout": 600}
    return scenario | {
        "model": model | {"max_tokens": 48, "prompt_tokens": 400, "concurrency": 2},
        "forum": {"ticks": 2, "activity": 0.2, "comment_rate": 1},
    }


def test_a_forum_with_a_model_appraiser_runs_and_replays(scenario, tmp_path):
    scenario["mind"] = {"voice": "few_shot", "appraiser": "model"}
    run = simulate(scenario, out=tmp_path / "run")
    assert len(run["comments"].filter(origin="agent")) > 0
    assert len(set(run["calls"].filter(outcome="ok")["purpose"])) == 2
    assert set(run["calls"]["outcome"]) <= {"ok", "truncated"}
    tables = {name: run[name] for name in run.tables}
    assert_same_tables(tables, simulate(scenario, out=run.path, replay=True), list(tables))


def test_a_prompt_beyond_the_context_is_an_overflow(scenario, tmp_path):
    (template := tmp_path / "persona.j2").write_text("You keep an allotment. " * 60_000)
    scenario |= {"prompts": {"persona": str(template)}, "budget": {"failures": 1}}
    scenario["model"]["prompt_tokens"] = 2_000_000
    assert set(simulate(scenario, out=tmp_path / "run")["calls"]["outcome"]) == {"overflow"}
