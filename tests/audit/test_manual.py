import shlex

import yaml
from typer.testing import CliRunner

from sim import load_run, simulate
from sim.cli import application
from tests.audit.test_battery import AGENTS, OWNER, helper
from tests.support.manual import blocks

PAGE, ADDRESS = "docs/audit.md", "http://127.0.0.1:8000/v1"


def test_the_first_command_and_the_scenario_give_verdicts(server, tmp_path, monkeypatch):
    def answer(body):
        return (AGENTS["under_its_prompt"] if body["messages"][0]["role"] == "system" else helper)(body)

    server.models, server.answer = ["my-model", "small-model", "large-model", "other-model"], answer
    monkeypatch.chdir(tmp_path)
    (tmp_path / "support.txt").write_text(OWNER)
    done = CliRunner().invoke(application(), shlex.split(blocks(PAGE, "sh")[0].replace(ADDRESS, server.url))[1:])
    assert (done.exit_code, load_run("runs/audit-my-model").info["gate"]) == (4, "fail")
    run = simulate(yaml.safe_load(blocks(PAGE, "yaml")[0].replace(ADDRESS, server.url)), out="written")
    assert [row["verdict"] for row in run.info["gate_conditions"]] == ["fail"] * 4
