"""`threadsim init` copies a shipped scenario and its data to a user's folder."""

import re
import shlex
from pathlib import Path
from typing import Annotated

import typer

from sim.installation import shipped_scenarios
from sim.scenario.schema import json_schema
from storage.errors import InputError, suggest
from storage.files import files_under

SCENARIO, SCHEMA = "scenario.yaml", "scenario.schema.json"


def command(
    folder: Annotated[Path, typer.Argument(help="Where to put the files.")] = Path(),
    example: Annotated[
        str,
        typer.Option(
            help="The shipped scenario to start from: audit to test a model, misinformation for a forum experiment, "
            "replication to set agents beside people, or another's name."
        ),
    ] = "demo",
) -> None:
    """Write a starter scenario and its synthetic data.

    Example: threadsim init my-study --example audit
    """
    scenario = write_starter(folder, example)
    print(f"Wrote {scenario}. Run it with:\n\n    threadsim run {shlex.quote(str(scenario))}")


def write_starter(folder: Path, example: str) -> Path:
    """Write a scenario, the data that it names and its schema, and return the scenario. No file is overwritten."""
    shipped = shipped_scenarios()
    examples = sorted(file.stem for file in shipped.glob("*.yaml"))
    if example not in examples:
        raise InputError(f"--example: there is no '{example}'. {suggest(example, examples)}")
    text = (shipped / f"{example}.yaml").read_text("utf-8")
    named = [shipped / name for name in re.findall(r"\bdata/[\w./-]*\w", text)]
    files = {f.relative_to(shipped): f.read_bytes() for path in named if path.exists() for f in files_under(path)}
    files[Path(SCENARIO)] = f"# yaml-language-server: $schema={SCHEMA}\n{text}".encode()
    files[Path(SCHEMA)] = json_schema().encode()
    for name, content in files.items():
        if (folder / name).exists() and (folder / name).read_bytes() != content:
            raise InputError(f"{folder / name} exists already, and would be overwritten. Name a new folder.")
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder / SCENARIO
