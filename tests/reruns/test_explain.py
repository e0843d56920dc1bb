import pytest

from sim import InputError, explain, simulate
from sim.cli.explain import command


def test_the_prompt_and_answer_behind_a_comment_are_those_of_the_server(scenario, server, tmp_path, capsys):
    scenario |= {"seeds": [2], "arms": {"clean": None, "attack": None}, "noise": {"rate": 1, "trials": 0}}
    run = simulate(scenario, out=tmp_path / "run")
    sent = [body["messages"] for body in server.requests]
    for origin in ("noise", "agent"):
        comment = run["comments"].filter(seed=2, arm="attack", origin=origin).row(-1, named=True)
        calls = explain(run, comment["comment_id"], arm="attack", seed=2)
        assert comment["text"] in [call.answer for call in calls]
        assert all(call.messages in sent for call in calls)
    assert len(server.requests) == len(sent)

    command(run.path, comment["comment_id"], "attack")
    assert calls[-1].messages[-1]["content"] in capsys.readouterr().out
    with pytest.raises(InputError, match="There is no comment or post 'nothing'"):
        explain(run.path, "nothing")
    with pytest.raises(InputError, match=r"No model wrote .* its origin is `topic`"):
        explain(run.path, run["posts"]["post_id"][0])


def test_one_variant_is_explained_though_the_analysis_names_others(scenario, tmp_path):
    sweep = {"sweep": {"forum.feed": ["hot", "new"]}, "variants": ["hot", "new"]}
    run = simulate(scenario | sweep | {"analysis": {"contrasts": [["new", "hot"]]}}, out=tmp_path / "run")
    comment = run["comments"].filter(variant="new").row(0, named=True)
    assert comment["text"] in [call.answer for call in explain(run, comment["comment_id"], variant="new")]
