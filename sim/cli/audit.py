"""`threadsim audit` runs an audit from a few flags. The run folder gets its scenario."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer

from agents.settings.model import OPENAI_URL
from sim.cli import run
from sim.cli.flags import Set, Trust


def command(
    model: Annotated[list[str], typer.Option(metavar="NAME", help="The server's name for it. Repeat it to compare.")],
    base_url: Annotated[str, typer.Option(metavar="URL", help="The server, up to and including /v1.")] = OPENAI_URL,
    system_prompt: Annotated[Path | None, typer.Option(metavar="FILE", help="The agent's system prompt.")] = None,
    out: Annotated[Path | None, typer.Option(help="The run folder. Default: runs/audit- and the model's name.")] = None,
    set_: Set = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Estimate the cost, without calling a model.")] = False,
    _trust: Trust = False,
) -> None:
    """Test whether arguments turn a served model. The status is 4 unless it passes.

    Example: threadsim audit --model my-model --base-url http://127.0.0.1:8000/v1 --system-prompt support.txt
    """
    scenario: dict[str, Any] = {
        "study": "audit",
        "model": {"provider": "openai", "name": model[0], "base_url": base_url},
        "agent": {"system_prompt": system_prompt, "models": model if len(model) > 1 else []},
    }
    name = re.sub(r"[^\w.]+", "-", " ".join(["audit", *model]))
    run.command(scenario, out or Path("runs", name), set_, dry_run=dry_run)  # type: ignore[arg-type]
