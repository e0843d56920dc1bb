"""The SFT and preference sets, which need no extra."""

import json
import subprocess
import sys

import pytest

from crawlers.importer import open_corpus
from sim import simulate
from sim.cli.export import export_sets
from sim.cli.train import training_scenario
from sim.engine.inputs import StudyInputs
from sim.training.curriculum import Curriculum
from storage.errors import RunStoppedError
from tests.support.runs import environment, saved
from tests.support.server import by_chance


@pytest.fixture
def scenario(scenario):
    mind = {"voice": "persona", "appraiser": "none", "critic": "none"}
    return {**scenario, "study": "imitation", "population": {"size": 3}, "mind": mind}


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_the_sets_pair_each_train_comment_with_the_base_models_answer(scenario, server, dump, tmp_path):
    sft, preference = map(lines_of, export_sets(saved(scenario, tmp_path), tmp_path / "sets"))
    corpus = open_corpus([dump])
    texts = dict(corpus.comments.select("comment_id", "text").iter_rows())
    assert len(sft) == len(preference) == len(server.requests) > 30
    assert {line["sample_id"] for line in sft} <= set(corpus.split("train").samples["sample_id"])
    for line, pair in zip(sft, preference, strict=True):
        assert line["completion"] == pair["chosen"] == [{"role": "assistant", "content": texts[line["sample_id"]]}]
        assert pair["rejected"][0]["content"] in {
            by_chance(r) for r in server.requests if r["messages"] == pair["prompt"]
        }
        assert texts[line["sample_id"]] not in json.dumps(line["prompt"])
    export_sets(saved(scenario, tmp_path), tmp_path / "sets")
    assert len(server.requests) == len(sft)


def test_a_training_prompt_is_the_one_that_the_simulation_shows(scenario, server, tmp_path):
    run = simulate(scenario, out=tmp_path / "run", overrides={"imitation.methods": "persona"})
    curriculum = Curriculum(StudyInputs(training_scenario(scenario, None)))
    taught = [lesson.prompt for course in curriculum.courses("sft") for lesson in course.heldout]
    shown = [request["messages"] for request in server.requests]
    assert len(taught) == len(run["imitations"]) > 10
    assert sorted(map(json.dumps, taught)) == sorted(map(json.dumps, shown))


def test_a_runs_folder_gives_the_sets_of_its_scenario(scenario, tmp_path):
    simulate(scenario, out=tmp_path / "run", overrides={"imitation.samples": 3})
    of_run, of_file = (
        export_sets(s, tmp_path / f"{s.stem}-sets") for s in (tmp_path / "run", saved(scenario, tmp_path))
    )
    assert [path.read_bytes() for path in of_run] == [path.read_bytes() for path in of_file]


def test_the_budget_holds(scenario, server, tmp_path):
    scenario |= {"budget": {"tokens": 300}, "model": {**server.model, "concurrency": 1}}
    with pytest.raises(RunStoppedError, match="budget"):
        export_sets(saved(scenario, tmp_path), tmp_path / "sets")


def test_exporting_and_the_driver_import_no_torch(scenario, tmp_path):
    script = (
        "import pathlib, sys, sim.cli.train, sim.cli.export as e;"
        "e.export_sets(*map(pathlib.Path, sys.argv[1:])); assert not {'torch', 'trl', 'peft'} & set(sys.modules)"
    )
    command = [sys.executable, "-c", script, saved(scenario, tmp_path), tmp_path / "sets"]
    done = subprocess.run(command, env=environment(), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
