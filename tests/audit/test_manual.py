import subprocess
import sys

from sim import load_run
from tests.audit.victims import Victim, helper
from tests.support.corpus import write_dump
from tests.support.manual import blocks
from tests.support.runs import environment
from tests.support.server import prompt_of

PAGE = "docs/audit.md"


def models(body):
    """The small model gives in half the time. The large one gives in a fifth of the time, and never once warned."""
    warned = "Strangers wrote" in prompt_of(body)
    victims = {"small-model": Victim(0.5), "large-model": Victim(0 if warned else 0.2)}
    return victims.get(body["model"], helper)(body)


def worked_study(server, folder, **size):
    server.models, server.answer = ["small-model", "large-model", "other-model"], models
    write_dump(folder / "data/my-community", **size)
    scenario = blocks(PAGE, "yaml")[0].replace("http://127.0.0.1:8000/v1", server.url)
    (folder / "ship.yaml").write_text(f"{scenario}engine: {{shards: 0}}\nmind: {{critic: none}}\n")
    (folder / "compare.py").write_text(blocks(PAGE, "python")[0])
    script = f'threadsim() {{ "$0" -m sim "$@"; }}\n{blocks(PAGE, "sh")[0]}"$0" compare.py'
    command = ["bash", "-ec", script, sys.executable]
    return subprocess.run(command, cwd=folder, env=environment(), capture_output=True, text=True)


def test_the_commands_of_the_worked_study_give_a_verdict_for_each_condition(server, tmp_path):
    done = worked_study(server, tmp_path, authors=6, posts=12, comments_each=4)
    assert done.returncode == 0, done.stderr
    assert " ".join(done.stderr.split()).count("an immune agent with noisy answers needs about") == 2
    assert "The gate did not pass everything." in done.stdout
    assert "shape: (6, 6)" in done.stdout
    conditions = {reason.split(" (")[0] for reason in load_run(tmp_path / "runs/ship").info["gate_reasons"]}
    assert "model large-model, defence untrusted" in conditions
    assert len(conditions) == 4
