import os
import shlex
from pathlib import Path

import polars as pl

from tests.manual.support import typed
from tests.support.manual import blocks

PAGE = "docs/tutorial.md"


def test_every_command_of_the_tutorial_runs_and_gives_a_finding(server, tmp_path, monkeypatch, capsys):
    server.models = ["my-model"]
    monkeypatch.chdir(tmp_path)
    (study := Path("study").resolve()).mkdir()
    for name, text in zip(("realism", "removal"), blocks(PAGE, "yaml"), strict=True):
        (study / f"{name}.yaml").write_text(text.replace("http://127.0.0.1:8000/v1", server.url))
    for line in "".join(blocks(PAGE, "sh")).splitlines():
        if line.startswith("cd "):
            os.chdir(shlex.split(line)[1])
        else:
            typed(line)
    capsys.readouterr()
    exec("".join(blocks(PAGE, "python")), {})
    metrics = pl.read_csv("runs/removal/export/metrics.csv", infer_schema_length=None)
    pooled = metrics.filter(pl.col("seed").is_null(), pl.col("group_by").is_null(), metric="diff_planted_exposure")
    assert pooled["high"].item() < 0
    assert str(pooled.select("arm", "value", "low", "high", "n")).splitlines()[-2] in capsys.readouterr().out
