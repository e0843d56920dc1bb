"""The files in version_2 were written by release 0.2.0, from synthetic data. They are never written again.

Only their reports were taken out, and the paths of their inputs shortened.
"""

import shutil
import zipfile
from pathlib import Path

import polars as pl
import pytest
from typer.testing import CliRunner

from agents.instruments.fitted import Regression
from sim import InputError, load_run, simulate
from sim.cli import application

FILLED = {
    "forum": {"beliefs", "believers", "network", "assignments", "interventions", "codes", "code_metrics"},
    "audit/run": {"trials", "imitations", "scores"},
    "replication": {"answers"},
    "dialogue": {"dialogues", "utterances", "portrayals"},
}


@pytest.fixture
def stored(tmp_path):
    folder = shutil.copytree(Path(__file__).with_name("version_2"), tmp_path / "stored")
    with zipfile.ZipFile(folder / "audit.zip") as package:
        package.extractall(folder)
    return folder


def command(*arguments):
    done = CliRunner().invoke(application(), [str(argument) for argument in arguments])
    assert done.exit_code == 0, done.output
    return done.output


@pytest.mark.parametrize("name", FILLED)
def test_a_run_opens_whole_and_can_be_reported_and_exported(stored, name):
    run = load_run(stored / name)
    assert FILLED[name] | {"agents", "calls", "metrics"} <= {table for table in run.tables if len(run[table])}
    assert {file.stem for file in run.path.glob("*.parquet")} - {"digests"} <= set(run.tables)
    command("export", run.path, "--out", stored / "csv")
    for table in run.tables:
        written = pl.read_parquet(run.path / f"{table}.parquet")
        assert run[table].select(written.columns).equals(written)
        assert len(pl.read_csv(stored / "csv" / f"{table}.csv", infer_schema=False)) == len(written)
    command("report", run.path)
    assert run.info["headline"][0] in (run.path / "report.html").read_text("utf-8")


def test_the_codes_and_labels_of_a_run_give_their_results_again_without_a_server(stored):
    before = load_run(stored / "forum")["code_metrics"]
    assert "corrected_code_sour" in before["metric"]
    assert "corrected_code_sour" in command("code", stored / "forum")


def test_a_replay_names_the_release_to_install(stored):
    with pytest.raises(InputError, match=r"install Threadsim 0\.2\.0"):
        simulate(stored / "audit" / "scenario.yaml", out=stored / "again", reuse=stored / "audit" / "run", replay=True)


def test_a_fitted_instrument_opens_whole(stored):
    fitted = Regression.read(stored / "fitted.json")
    assert (fitted.labels, fitted.embeddings) == (("no", "yes"), "an-embedder")
    assert (fitted.weights.tolist(), fitted.intercepts.tolist()) == ([[0.5, -0.25], [-0.5, 0.25]], [0.1, -0.1])
