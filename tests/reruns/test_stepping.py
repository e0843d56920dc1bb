import asyncio

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from sim import InputError, RunStoppedError, Simulation, load_run, simulate
from tests.support.faults import error
from tests.support.runs import assert_same_tables
from tests.support.server import by_chance, prompt_of

NOTE = {"note": {"text": "This is false."}}


@settings(max_examples=3, phases=[Phase.generate], suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(pieces=st.lists(st.integers(0, 4), min_size=2, max_size=4))
def test_stepping_in_any_pieces_equals_one_run(scenario, tmp_path, tmp_path_factory, pieces):
    scenario = {**scenario, "seeds": [1, 2], "surveys": {"at": [2, "end"], "questions": {"q": {"likert": "Yes."}}}}
    whole = simulate(scenario, out=tmp_path / "whole")
    with Simulation(scenario, out=tmp_path_factory.mktemp("stepped")) as stepped:
        for place, piece in enumerate(pieces, 1):
            stepped.step(piece)
            assert stepped.tick == min(6, sum(pieces[:place]))
            assert stepped.done == (stepped.tick == 6)
            so_far = whole["calls"].filter(whole["calls"]["tick"] < stepped.tick)
            assert stepped.run["calls"]["call_id"].to_list() == so_far["call_id"].to_list()
        assert_same_tables(whole, stepped.finish())


def test_an_intervention_is_kept_in_the_folder_which_resumes_and_replays(scenario, server, tmp_path):
    arms = {"control": None, "treated": {"at": 1, "hide_scores": True}}
    with Simulation({**scenario, "arms": arms}, out=tmp_path / "stepped") as stepped:
        stepped.step(3)
        paid = len(server.requests)
        stepped.intervene("treated", NOTE)
        assert (stepped.tick, len(server.requests)) == (3, paid)
        stepped.step()
    assert load_run(tmp_path / "stepped").info["status"] == "stopped"
    with Simulation(tmp_path / "stepped") as taken_up:
        assert taken_up.tick == 4
        run = taken_up.finish()
    assert any("This is false." in prompt_of(body) for body in server.requests)
    assert len(server.requests) == run["calls"]["call_id"].n_unique()

    planned = {**arms, "treated": [arms["treated"], {"at": 3, **NOTE}]}
    assert_same_tables(run, simulate({**scenario, "arms": planned}, out=tmp_path / "planned"))
    server.requests.clear()
    assert_same_tables(run, simulate(run.path, replay=True))
    assert not server.requests


def test_a_refused_intervention_changes_nothing(scenario, tmp_path):
    with Simulation(scenario, out=tmp_path / "stepped") as stepped:
        stepped.step(2)
        for arm, intervention, message in [
            ("claen", NOTE, "Did you mean 'clean'"),
            ("clean", {"at": 1, **NOTE}, "tick 1 is over"),
            ("clean", {"at": 6, **NOTE}, "never comes"),
            ("clean", {"noet": {}}, "Did you mean 'note'"),
            ("clean", "note", "should be a section"),
        ]:
            with pytest.raises(InputError, match=message):
                stepped.intervene(arm, intervention)
        assert_same_tables(simulate(scenario, out=tmp_path / "whole"), stepped.finish())
        with pytest.raises(InputError, match="no tick is left"):
            stepped.intervene("clean", NOTE)


def test_asking_sees_the_present_and_changes_nothing(scenario, server, tmp_path):
    with Simulation(scenario, out=tmp_path / "stepped") as stepped:
        assert stepped.ask("a1", "How are you?")["outcome"].to_list() == ["ok"]
        stepped.step(4)
        last = stepped.run["comments"].filter(origin="agent").row(-1, named=True)
        answers = stepped.ask(last["author_id"], {"likert": "Sheds are useful."})
        assert answers.select("agent_id", "tick", "arm").rows() == [(last["author_id"], 3, "clean")]
        assert 1 <= answers["value"][0] <= 5
        assert last["text"] in prompt_of(server.requests[-1])
        with pytest.raises(InputError, match="a99"):
            stepped.ask("a99", "Who are you?")
        assert_same_tables(simulate(scenario, out=tmp_path / "whole"), stepped.finish())


def test_it_works_inside_a_running_loop_and_goes_on_after_a_stop(scenario, server, tmp_path):
    async def notebook():
        stepped = Simulation(scenario, out=tmp_path / "stepped")
        stepped.step(2)
        server.answer = lambda body: error(401, "Bad key")
        with pytest.raises((InputError, RunStoppedError)):
            stepped.step(2)
        server.answer = by_chance
        stepped.step()
        return stepped.finish()

    assert_same_tables(simulate(scenario, out=tmp_path / "whole"), asyncio.run(notebook()))


def test_a_paused_run_on_ray_equals_one_without(scenario, tmp_path):
    scenario["seeds"] = [1, 2, 3]
    with Simulation(scenario, out=tmp_path / "stepped", overrides={"engine.shards": 2}) as stepped:
        stepped.step(2)
        assert stepped.run["calls"].group_by("seed").max()["tick"].to_list() == [1, 1, 1]
        assert stepped.ask(["a1", "a2"], "How are you?")["seed"].to_list() == [1, 1, 2, 2, 3, 3]
        assert_same_tables(simulate(scenario, out=tmp_path / "whole"), stepped.finish())
