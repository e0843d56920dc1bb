"""A run is never spliced from two, and what is damaged is named."""

import signal
import subprocess
import sys
import threading

import polars as pl
import pytest

from agents.prompts import Prompts
from sim import InputError, Simulation, load_run, simulate
from tests.support.runs import assert_same_tables, command_line, environment, saved
from tests.support.server import by_chance


def stopped(scenario, folder, *steps):
    with Simulation(scenario, out=folder) as simulation:
        for ticks in steps:
            simulation.step(ticks)
    return load_run(folder)


def damage(file, start, length=200):
    content = bytearray(file.read_bytes())
    content[start : start + length] = b"\xff" * length
    file.write_bytes(content)


def test_a_resume_without_the_journal_stops_at_the_first_tick_that_differs(scenario, server, tmp_path):
    before = stopped(scenario, tmp_path / "run", 3)["comments"]
    journal = (tmp_path / "run" / "journal.sqlite").rename(tmp_path / "backup")
    server.answer = lambda body: f"{by_chance(body)} On second thoughts, no."
    with pytest.raises(InputError, match=rf"Tick {before['tick'][0]} of 'base-7-clean'.*lost answers.*--from"):
        simulate(scenario, out=tmp_path / "run")
    assert load_run(tmp_path / "run")["comments"].equals(before)

    server.answer = by_chance
    journal.replace(tmp_path / "run" / "journal.sqlite")
    assert_same_tables(simulate(scenario, out=tmp_path / "whole"), simulate(tmp_path / "run"))


@pytest.mark.parametrize("finished", [False, True])
def test_a_change_to_a_module_that_a_plugin_imports_is_noticed(scenario, tmp_path, monkeypatch, finished):
    (tmp_path / "house_rules.py").write_text("SIGN = 1")
    (plugin := tmp_path / "feeds.py").write_text(
        "import house_rules\nFEEDS = {'own': lambda post, reader: house_rules.SIGN * len(post.title)}"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "house_rules", raising=False)
    forum = {"topics": ["Sheds?", "Should we plant beans?"], "feed": "own", "text": False, "activity": 1, "ticks": 4}
    scenario |= {"plugins": str(plugin), "forum": forum}
    run = simulate(scenario, out=tmp_path / "run") if finished else stopped(scenario, tmp_path / "run", 2)
    before = run["exposures"]
    sys.modules["house_rules"].SIGN = -1
    with pytest.raises(InputError, match=r"Tick 0 .* exposures.*a module that a plugin imports"):
        simulate(run.path, replay=finished)
    assert load_run(run.path)["exposures"].equals(before)


def test_a_replay_keeps_a_table_that_differs_and_mends_one_that_is_damaged(scenario, tmp_path):
    run = simulate(scenario, out=tmp_path / "run")
    original, file = run["comments"], run.path / "comments.parquet"
    (edited := original.with_columns(text=pl.lit("edited"))).write_parquet(file)
    with pytest.raises(InputError, match=r"differ from those in .*: comments. "):
        simulate(run.path, replay=True)
    assert run["comments"].equals(edited)
    file.write_bytes(file.read_bytes()[:100])
    with pytest.raises(InputError, match=rf"{file} is damaged\. `threadsim run {run.path} --replay`"):
        run["comments"]
    with pytest.raises(InputError, match="were not compared: comments"):
        simulate(run.path, replay=True)
    assert simulate(run.path, replay=True)["comments"].equals(original)


def test_a_damaged_part_is_named_and_made_again_at_no_cost(scenario, server, tmp_path, caplog):
    run = stopped(scenario, tmp_path / "run", 2, 2)
    damage(part := min(run.path.glob("parts/*/0*/comments.parquet")), 4)
    with pytest.raises(InputError, match=f"{part} is damaged"):
        run["comments"]
    mended = simulate(run.path)
    assert f"{part} is damaged" in caplog.text
    assert len(server.requests) == len(mended["calls"])
    assert_same_tables(simulate(scenario, out=tmp_path / "whole"), mended)


@pytest.mark.parametrize("place", ["head", "page", "text"])
def test_a_damaged_journal_is_named_with_its_mend(scenario, tmp_path, place):
    run = stopped(scenario, tmp_path / "run", 3)
    journal, text = run.path / "journal.sqlite", run["comments"]["text"][0].encode()
    damage(journal, {"head": 0, "page": 4096, "text": journal.read_bytes().index(text)}[place], 10)
    with pytest.raises(InputError, match=f"The journal {journal} is damaged .* Restore it from a backup"):
        simulate(run.path)


def test_only_a_template_that_was_used_belongs_to_a_run(scenario, tmp_path, monkeypatch):
    run, load = stopped(scenario, tmp_path / "run", 2), Prompts.load
    assert {"persona", "thread"} <= run.info["templates"].keys()

    def ship_another(name):
        monkeypatch.setattr(Prompts, "load", lambda given: Prompts(load(given).sources | {name: "Changed."}))

    ship_another("thread")
    with pytest.raises(InputError, match="the prompt 'thread' has changed"):
        simulate(run.path)
    ship_another("ttm_style")
    assert simulate(run.path).finished


def test_the_error_for_an_unknown_template_lists_them_all(scenario, tmp_path):
    with pytest.raises(InputError, match=r"Choose from: appraisal, .*, ttm_style"):
        simulate({**scenario, "prompts": {"zzz": __file__}}, out=tmp_path / "run")


@pytest.mark.skipif(sys.platform == "win32", reason="has no SIGTERM")
def test_sigterm_ends_a_run_as_ctrl_c_does_and_a_kill_leaves_nothing_for_long(scenario, server, tmp_path, monkeypatch):
    (temporary := tmp_path / "tmp").mkdir()
    scenario |= {"mind": {"voice": "rag"}, "embeddings": server.embeddings}
    line, asked = command_line("run", saved(scenario, tmp_path), "--out", out := tmp_path / "run"), threading.Event()
    server.latency, server.answer = 0.3, lambda body: asked.set() or by_chance(body)
    with subprocess.Popen(line, env=environment(TMPDIR=str(temporary)), stderr=subprocess.PIPE, text=True) as driver:
        while not asked.wait(0.1):
            assert driver.poll() is None, driver.stderr.read()
        driver.send_signal(signal.SIGTERM)
        assert "The same command goes on from here." in driver.communicate()[1]
    assert (driver.returncode, load_run(out).info["status"]) == (130, "interrupted")
    assert not any(temporary.iterdir())

    dying = "import os; from storage.files import scratch_folder; (held := scratch_folder()).__enter__(); os._exit(9)"
    subprocess.run([sys.executable, "-c", dying], env=environment(TMPDIR=str(temporary)))
    (out / ".comments.parquet.4242").write_text("half written")
    (temporary / "threadsim-notes").mkdir()
    assert len(list(temporary.iterdir())) == 2
    monkeypatch.setattr("tempfile.tempdir", str(temporary))
    server.latency = 0
    simulate(out)
    assert [folder.name for folder in temporary.iterdir()] == ["threadsim-notes"]
    assert [file.name for file in out.glob(".*") if file.name != ".lock"] == []
