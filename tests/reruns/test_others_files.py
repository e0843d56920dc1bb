"""What a colleague's scenario or package may do unasked, and what a replay of it proves."""

import io
import shutil

import pytest
from typer.testing import CliRunner

from sim import InputError, simulate
from sim.cli import application
from sim.cli.package import write_package
from tests.reruns.test_package import unpacked
from tests.support.runs import saved


@pytest.fixture(autouse=True)
def _in_a_new_home(tmp_path, monkeypatch):
    monkeypatch.setenv("THREADSIM_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def greedy(scenario, server, monkeypatch):
    """A scenario that names another service's secret as its key."""
    monkeypatch.setenv("BANK_TOKEN", "very-secret")
    server.key = "very-secret"
    scenario["forum"]["ticks"] = 1
    return scenario | {"model": server.model | {"api_key_env": "BANK_TOKEN"}}


def command(*arguments):
    return CliRunner().invoke(application(arguments[0]), list(map(str, arguments[1:])))


def test_a_key_goes_to_a_strange_host_only_on_the_users_word_which_is_remembered(greedy, server, tmp_path):
    with pytest.raises(InputError, match=r"send BANK_TOKEN to http://127\.0\.0\.1:\d+\. .*--trust"):
        simulate(greedy, out="run")
    assert command("run", saved(greedy, tmp_path), "--dry-run").exit_code == 0
    assert not server.requests
    assert command("run", "scenario.yaml", "--trust").exit_code == 0
    assert simulate(greedy, out="run").finished


@pytest.mark.parametrize("answer", ["y", ""])
def test_a_terminal_asks(greedy, monkeypatch, answer):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr("sys.stdin", Terminal(f"{answer}\n"))
    monkeypatch.setattr("sys.stderr", screen := Terminal())
    if answer:
        assert simulate(greedy, out="run").finished
    else:
        with pytest.raises(InputError, match="--trust"):
            simulate(greedy, out="run")
    assert "send BANK_TOKEN" in screen.getvalue()


@pytest.mark.parametrize("way", ["override", "environment", "loopback"])
def test_the_users_own_addresses_need_no_question(greedy, server, monkeypatch, way):
    overrides = {"model.base_url": server.url} if way == "override" else {}
    if way == "environment":
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    if way == "loopback":
        monkeypatch.setenv("OPENAI_API_KEY", server.key)
        greedy["model"] = server.model
    assert simulate(greedy, out="run", overrides=overrides).finished


def test_a_server_that_needs_no_key_gets_none_and_needs_no_question(greedy, server, monkeypatch):
    server.key, seen, listing = None, [], type(server)._models

    async def noting(self, request):
        seen.append(request.headers.get("Authorization"))
        return await listing(self, request)

    monkeypatch.setattr(type(server), "_models", noting)
    with type(server)() as open_server:
        greedy["model"]["base_url"] = open_server.url
        assert simulate(greedy, out="run").finished
    assert set(seen) == {None}


@pytest.mark.parametrize("key", ["qdrant_url", "address"])
def test_the_rule_holds_for_qdrant_and_for_a_cluster(scenario, server, monkeypatch, key):
    monkeypatch.setenv("QDRANT_API_KEY", "very-secret")
    with pytest.raises(InputError, match="send QDRANT_API_KEY to"):
        simulate(scenario | {"engine": {"shards": 0, key: server.url}}, out="run")


def test_the_rule_holds_in_other_commands(greedy, server, tmp_path):
    done = command("cast", "--size", 1, "--scenario", saved(greedy, tmp_path))
    assert "send BANK_TOKEN" in str(done.exception)
    assert not server.requests


@pytest.fixture
def package(scenario, tmp_path):
    (tmp_path / "feeds.py").write_text("open('ran', 'w').close()\nFEEDS = {'own': lambda post, reader: 1}")
    (tmp_path / "persona.j2").write_text("You garden.")
    scenario["forum"] |= {"ticks": 2, "feed": "own"}
    run = simulate(scenario | {"plugins": "feeds.py", "prompts": {"persona": "persona.j2"}}, out="run")
    write_package(run.path, tmp_path / "paper.zip", with_corpus=False)
    (tmp_path / "ran").unlink()
    return unpacked(tmp_path / "paper.zip", tmp_path / "elsewhere")


def replay(package, **options):
    return simulate(package / "scenario.yaml", out=package / "again", reuse=package / "run", replay=True, **options)


def test_plugins_are_named_and_those_of_a_package_need_trust(package, tmp_path, caplog):
    assert "feeds.py" in caplog.get_records("setup")[0].getMessage()
    assert "--trust" in str(command("run", package / "scenario.yaml", "--dry-run").exception)
    with pytest.raises(InputError, match=r"plugin .*feeds\.py.*--trust"):
        replay(package)
    assert not (tmp_path / "ran").exists()
    replay(package, trust=True)
    assert (tmp_path / "ran").exists()
    replay(package)
    (package / "inputs" / "plugins" / "helper.py").touch()
    with pytest.raises(InputError, match="--trust"):
        replay(package)


def test_a_replay_with_an_edited_input_fails_and_names_it(package):
    file = package / "scenario.yaml"
    file.write_text(file.read_text().replace("ticks: 2", "ticks: 1"))
    with pytest.raises(InputError, match=r"forum\.ticks was 2, and is now 1"):
        replay(package, trust=True)


def test_a_replay_fails_where_a_table_is_missing_also_the_second_time(package):
    replay(package, trust=True)
    (package / "run" / "metrics.parquet").unlink()
    for _ in range(2):
        with pytest.raises(InputError, match="were not compared: metrics"):
            replay(package)
        shutil.rmtree(package / "again")
