import shlex
import shutil
import zipfile

import pytest

from crawlers.importer import import_files
from sim import InputError, Simulation, load_run, simulate
from sim.cli.package import write_package
from storage.corpus import write_corpus
from tests.support.manual import blocks
from tests.support.runs import assert_same_tables, saved, threadsim


def unpacked(archive, folder):
    with zipfile.ZipFile(archive) as zipped:
        zipped.extractall(folder)
    return folder / archive.stem


@pytest.fixture
def study(scenario, server, dump, tmp_path):
    """A scenario's file with a corpus, embeddings, a template, a sweep over files, and a plugin with a module."""
    (folder := tmp_path / "study").mkdir()
    shutil.copytree(dump, folder / "dump")
    (folder / "garden_rules.py").write_text("SIGN = 1")
    (folder / "feeds.py").write_text(
        "import os, sys\nsys.path.insert(0, os.path.dirname(__file__))\nimport garden_rules\n"
        "FEEDS = {'own': lambda post, reader: garden_rules.SIGN * len(post.title)}"
    )
    for name in ("kind", "curt"):
        (folder / f"{name}.j2").write_text(f"You are {name}.")
    scenario |= {
        "corpus": "dump",
        "population": {"size": 6, "min_comments": 3},
        "mind": {"voice": "rag"},
        "embeddings": server.embeddings,
        "plugins": "feeds.py",
        "forum": {"ticks": 3, "tick_minutes": 30, "activity": 0.5, "comment_rate": 0.7, "feed": "own"},
        "sweep": {"prompts.persona": ["kind.j2", "curt.j2"]},
    }
    return saved(scenario, folder)


def test_a_package_makes_its_tables_again_in_another_home_without_a_server(study, server, tmp_path):
    run = simulate(study, out=tmp_path / "run")
    note = write_package(run.path, tmp_path / "paper.zip", with_corpus=True)
    assert "corpus/comments.parquet" in note
    shutil.rmtree(study.parent)
    server.requests.clear()

    package = unpacked(tmp_path / "paper.zip", home := tmp_path / "elsewhere")
    assert not [file for file in package.rglob("*.*") if file.is_file() and bytes(tmp_path) in file.read_bytes()]
    assert "**E.2 Failures and cleaning.** The calls ended as “ok”" in (package / "methods.md").read_text("utf-8")
    (command,) = blocks(package / "README.md", "sh")
    apart = {"HOME": str(home), "THREADSIM_HOME": str(home / "own"), "THREADSIM_CACHE": str(home / "cache")}
    done = threadsim(*shlex.split(command)[1:], "--trust", cwd=package, env=apart)
    assert done.returncode == 0, done.stderr
    assert "The replay's tables agree" in done.stderr
    assert not server.requests
    assert_same_tables(run, load_run(package / "again"))


def test_without_its_corpus_a_package_says_how_to_rebuild_it_and_what_quotes_people(
    study, tmp_path, monkeypatch, caplog
):
    run = simulate(study, out=tmp_path / "run", overrides={"prompts.persona": "kind.j2"})
    note = write_package(run.path, tmp_path / "paper.zip", with_corpus=False)
    assert "run/posts.parquet" in note
    assert "run/metrics.parquet" not in note
    package = unpacked(tmp_path / "paper.zip", tmp_path / "elsewhere")
    assert not (package / "corpus").exists()
    assert run.info["identity"]["corpus.0"].split()[-1] in (package / "README.md").read_text()

    monkeypatch.setenv("THREADSIM_HOME", str(tmp_path / "another key"))
    write_corpus(import_files([study.parent / "dump"]), package / "corpus")
    caplog.set_level("INFO", "threadsim")
    again = simulate(package / "scenario.yaml", out=package / "again", reuse=package / "run", replay=True, trust=True)
    assert "The replay's tables agree" in caplog.text
    assert set(again["agents"]["source_author_id"]).isdisjoint(run["agents"]["source_author_id"])


def test_a_run_that_is_unfinished_or_whose_inputs_have_changed_is_not_packed(scenario, tmp_path):
    (persona := tmp_path / "persona.j2").write_text("You garden.")
    Simulation({**scenario, "prompts": {"persona": persona}}, out=tmp_path / "run").close()
    with pytest.raises(InputError, match="is not finished"):
        write_package(tmp_path / "run", tmp_path / "paper.zip", with_corpus=False)
    simulate(tmp_path / "run")
    with pytest.raises(InputError, match="is no zip archive"):
        write_package(tmp_path / "run", persona, with_corpus=False)
    persona.write_text("You fish.")
    with pytest.raises(InputError, match="the prompt 'persona' has changed"):
        write_package(tmp_path / "run", tmp_path / "paper.zip", with_corpus=False)
