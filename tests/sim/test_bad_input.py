import pytest

from sim import InputError, simulate
from sim.scenario.loading import load_scenario
from tests.support.runs import saved, threadsim
from tests.support.server import StandIn


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"forum.tiks": 3}, ["scenario.yaml", "forum.tiks", "ticks"]),
        ({"forum.ticks": "many"}, ["scenario.yaml", "forum.ticks"]),
        ({"mind.voice": "fewshot"}, ["mind.voice", "few_shot"]),
        ({"corpus": "nowhere"}, ["corpus", "nowhere"]),
        ({"model.name": "stand-on"}, ["stand-on", "stand-in"]),
        ({"population.min_comments": 5000}, ["min_comments"]),
    ],
)
def test_the_message_names_the_cause(scenario, tmp_path, change, words):
    with pytest.raises(InputError) as caught:
        simulate(saved(scenario, tmp_path), out=tmp_path / "run", overrides=change)
    assert [word for word in words if word not in str(caught.value)] == []
    assert not (tmp_path / "run").exists()


def test_a_missing_key_is_named_and_a_given_one_is_never_stored(scenario, server, tmp_path, monkeypatch):
    server.key = "sk-not-for-the-run-folder"
    with pytest.raises(InputError, match="OPENAI_API_KEY"):
        simulate(scenario, out=tmp_path / "run")
    monkeypatch.setenv("OPENAI_API_KEY", server.key)
    files = [file for file in simulate(scenario, out=tmp_path / "run").path.rglob("*") if file.is_file()]
    assert not any(server.key.encode() in file.read_bytes() for file in files)


def test_a_role_at_another_server_does_not_get_the_main_key(scenario, server):
    roles = {"judge": {"base_url": f"{server.url}/other"}, "critic": {"temperature": 0}}
    models = load_scenario(scenario | {"roles": roles}).models
    assert models["critic"].api_key_env == "OPENAI_API_KEY"
    assert models["judge"].api_key_env == "THREADSIM_OTHER_API_KEY"


def test_an_unreachable_server_is_named(scenario, tmp_path):
    with StandIn() as gone:
        scenario["model"] = gone.model
    with pytest.raises(InputError, match=gone.url):
        simulate(scenario, out=tmp_path / "run")


def test_an_address_without_a_cluster_is_named(scenario, tmp_path):
    with StandIn() as gone:
        closed = gone.url.split("/")[2]
    for address, words in ((closed, "no Ray cluster answers"), (f"http://{closed}", "ray job submit")):
        done = threadsim("run", saved(scenario | {"engine": {"address": address}}, tmp_path), cwd=tmp_path)
        assert (done.returncode, words in done.stderr) == (2, True)


@pytest.mark.parametrize("text", [None, "forum: {ticks: 3", "forum: {tiks: 3}", "- a list"])
def test_the_command_gives_one_message_and_status_2(tmp_path, text):
    if text:
        (tmp_path / "mine.yaml").write_text(text)
    done = threadsim("run", "mine.yaml", cwd=tmp_path)
    assert done.returncode == 2
    assert done.stderr.startswith("Error: ")
    assert "mine.yaml" in done.stderr
    assert "Traceback" not in done.stderr
