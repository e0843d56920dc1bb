import subprocess
import sys

import polars as pl

from tests.support.manual import blocks
from tests.support.runs import environment

PAGE = "docs/tutorial.md"


def test_every_command_of_the_tutorial_runs_and_gives_a_finding(server, tmp_path):
    server.models = ["my-model"]
    (study := tmp_path / "study").mkdir()
    for name, text in zip(("realism", "removal"), blocks(PAGE, "yaml"), strict=True):
        (study / f"{name}.yaml").write_text(text.replace("http://127.0.0.1:8000/v1", server.url))
    (study / "finding.py").write_text("".join(blocks(PAGE, "python")))
    script = f'threadsim() {{ "$0" -m sim "$@"; }}\n{"".join(blocks(PAGE, "sh"))}"$0" finding.py'
    done = subprocess.run(
        ["bash", "-ec", script, sys.executable], cwd=tmp_path, env=environment(), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "│ removal" in done.stdout
    metrics = pl.read_csv(study / "runs/removal/export/metrics.csv", infer_schema_length=None)
    pooled = metrics.filter(pl.col("seed").is_null(), pl.col("group_by").is_null(), metric="diff_planted_exposure")
    assert pooled["high"].item() < 0
