import asyncio
import json
import shutil
import subprocess
import sys
from importlib import import_module

import jsonschema
import pytest
import yaml

import sim
from sim import InputError
from sim.cli import COMMANDS
from sim.cli.init import write_starter
from sim.scenario.loading import load_scenario
from sim.scenario.schema import json_schema
from tests.support.manual import blocks
from tests.support.runs import ROOT, environment, threadsim

VALIDATOR = jsonschema.Draft202012Validator(json.loads(json_schema()))
SHIPPED = sorted(file.stem for file in (ROOT / "scenarios").glob("*.yaml"))


@pytest.mark.parametrize("name", COMMANDS)
def test_every_commands_help_has_an_example(name):
    assert f"Example: threadsim {name}" in import_module(f"sim.cli.{COMMANDS[name].stem}").command.__doc__


@pytest.mark.parametrize(("word", "said"), [("--help", "Run a scenario."), ("rnu", "Did you mean 'run'")])
def test_help_and_a_mistyped_command_load_no_large_library(word, said):
    line = [sys.executable, "-X", "importtime", "-m", "sim", word]
    done = subprocess.run(line, env=environment(), capture_output=True, text=True)
    assert said in done.stdout + done.stderr
    loaded = {line.rsplit("|", 1)[-1].strip() for line in done.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"polars", "numpy", "sim.scenario", "ray", "torch", "aiohttp"}


@pytest.mark.parametrize("example", SHIPPED)
def test_a_starter_is_whole_and_fits_the_schema(example, tmp_path):
    path = write_starter(tmp_path / "my study", example)
    assert load_scenario(path).study == load_scenario(ROOT / "scenarios" / f"{example}.yaml").study
    VALIDATOR.validate(yaml.safe_load(path.read_bytes()))


@pytest.mark.parametrize("page", sorted((ROOT / "docs").glob("*.md")), ids=lambda page: page.name)
def test_the_manuals_scenarios_fit_the_schema(page):
    for example in map(yaml.safe_load, blocks(page, "yaml")):
        if isinstance(example, dict) and example.keys() & VALIDATOR.schema["properties"].keys():
            VALIDATOR.validate(example)


def test_the_schema_finds_a_misspelt_key():
    with pytest.raises(jsonschema.ValidationError, match="tiks"):
        VALIDATOR.validate({"forum": {"tiks": 3}})


def test_init_overwrites_nothing(tmp_path):
    (tmp_path / "scenario.yaml").write_text("mine")
    with pytest.raises(InputError, match="exists already"):
        write_starter(tmp_path, "demo")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("scenario.yaml", "mine")]


def test_beside_openai_agents_the_command_explains_the_clash(tmp_path):
    for package in ("sim", "agents", "storage"):
        shutil.copytree(ROOT / package, tmp_path / package)
    (tmp_path / "openai_agents-1.0.dist-info").mkdir()
    (tmp_path / "openai_agents-1.0.dist-info" / "METADATA").write_text("Name: openai-agents\nVersion: 1.0\n")
    done = threadsim("init", "study", cwd=tmp_path)
    assert done.returncode == 2
    assert "openai-agents both install a package named `agents`" in done.stderr


async def test_simulate_works_inside_a_running_event_loop(scenario, tmp_path):
    assert asyncio.get_running_loop().is_running()
    assert sim.simulate(scenario, out=tmp_path / "run").finished
