"""Run folders whose results are given, made from the stored run of the last release."""

import json
import shutil

import polars as pl

from sim import load_run
from storage.schemas.run import METRICS
from tests.support.runs import ROOT

LAST_RELEASE = ROOT / "tests/release/version_1/run"


def run_with(folder, rows, *, scenario=(), tables=(), **info):
    """Return a run with these rows of `metrics`, whose headline is their metrics in order."""
    shutil.copytree(LAST_RELEASE, folder, dirs_exist_ok=True)
    frames = {"metrics": METRICS.frame([{"variant": "base", **row} for row in rows]), **dict(tables)}
    for name, frame in frames.items():
        pl.DataFrame(frame).write_parquet(folder / f"{name}.parquet")
    stored = json.loads((folder / "run.json").read_text())
    stored["scenario"] |= dict(scenario)
    stored["tables"] = list(dict.fromkeys([*stored["tables"], *frames]))
    headline = list(dict.fromkeys(row["metric"] for row in rows))
    (folder / "run.json").write_text(json.dumps(stored | {"headline": headline} | info))
    return load_run(folder)


def row(metric, value, low=None, high=None, n=5, **labels):
    return {"metric": metric, "value": value, "low": low, "high": high, "n": n, **labels}
