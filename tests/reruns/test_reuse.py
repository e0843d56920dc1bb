import json
import shutil

import pytest

from sim import InputError, simulate
from sim.simulation.dry_run import estimate
from tests.support.runs import ROOT, assert_same_tables

SURVEY = {"at": 3, "questions": {"shed": {"likert": "A shed is needed."}}}
CHANGES = {
    "ticks": {"forum.ticks": 9},
    "seed": {"seeds": [7, 8]},
    "arm": {"arms": {"clean": None, "warned": {"at": 4, "note": {"text": "This is false."}}}},
    "question": {"surveys": [{"at": 3, "questions": {"why": {"open": "Why do you garden?"}} | SURVEY["questions"]}]},
}


def contents(folder):
    return {file: (file.read_bytes(), file.stat().st_mtime_ns) for file in folder.rglob("*") if file.is_file()}


def call_ids(run):
    return set(run["calls"]["call_id"])


@pytest.mark.parametrize("change", CHANGES)
def test_a_run_from_another_equals_a_fresh_one_and_pays_only_for_what_is_new(scenario, server, tmp_path, change):
    scenario["surveys"] = [SURVEY]
    first = simulate(scenario, out=tmp_path / "first")
    before = contents(first.path)
    fresh = simulate(scenario, out=tmp_path / "fresh", overrides=CHANGES[change])
    server.requests.clear()
    run = simulate(scenario, out=tmp_path / "run", overrides=CHANGES[change], reuse=first.path)
    assert_same_tables(fresh, run)
    assert call_ids(first) < call_ids(run)
    assert len(server.requests) == len(call_ids(run) - call_ids(first))
    assert run.info["reused"] == len(call_ids(first))
    assert contents(first.path) == before


def test_a_dry_run_and_the_budget_count_only_the_new_calls(scenario, tmp_path):
    first = simulate(scenario, out=tmp_path / "first")
    found = estimate(scenario, CHANGES["ticks"], 20, [first.path])
    spent = int(first["calls"]["prompt_tokens"].sum())
    run = simulate(
        scenario, out=tmp_path / "run", overrides={"forum.ticks": 9, "budget.tokens": spent}, reuse=[first.path]
    )
    assert found.usage["calls"].sum() == pytest.approx(len(call_ids(run) - call_ids(first)), abs=4)
    assert found.notes[0].startswith(f"{len(call_ids(first))} answers would be reused")


def test_a_new_run_keeps_just_the_answers_that_it_uses(scenario, tmp_path):
    first = simulate(scenario, out=tmp_path / "first")
    late = first["comments"].filter(origin="agent")["text"][-1]
    shorter = simulate(scenario, out=tmp_path / "shorter", overrides={"forum.ticks": 2}, reuse=first.path)
    assert late.encode() not in (shorter.path / "journal.sqlite").read_bytes()
    shutil.rmtree(first.path)
    assert simulate(shorter.path, replay=True).info["cost"] is None


def test_a_changed_scenario_is_pointed_to_from(scenario, tmp_path):
    first = simulate(scenario, out=tmp_path / "first")
    with pytest.raises(InputError, match=f"forum.ticks was 6, and is now 9.*--from {first.path}"):
        simulate(scenario, out=first.path, overrides=CHANGES["ticks"])


def test_a_folder_that_has_no_answers_to_give_is_refused_plainly(scenario, tmp_path):
    first = simulate(scenario, out=tmp_path / "first").path

    def refused(folder, message, out="run"):
        with pytest.raises(InputError, match=message):
            simulate(scenario, out=tmp_path / out, reuse=folder)

    refused(tmp_path / "nothing", "is not a run folder")
    refused(ROOT / "tests/release/version_1/run", "whose agents behave differently")
    refused(first, "cannot take answers from itself", out="first")
    (first / "journal.sqlite").write_bytes((first / "journal.sqlite").read_bytes()[:5000])
    refused(first, f"The journal {first}/journal.sqlite is damaged")
    (first / "journal.sqlite").unlink()
    refused(first, "has lost its journal")
    (first / "run.json").write_text(json.dumps({"format_version": 1}))
    refused(first, "run.json is damaged")
