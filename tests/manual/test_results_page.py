import polars as pl
import pytest

from sim import simulate
from tests.support.manual import blocks


def test_the_examples_for_polars_pandas_and_duckdb_give_the_runs_figures(scenario, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run, printed = simulate({**scenario, "noise": {"measure": "tone", "trials": 4}}, out="runs/demo"), []
    for example in blocks("docs/results.md", "python"):
        exec(example, {"print": lambda *values: printed.extend(values)})
    counts, tones, moods, tables, agents = printed
    assert counts["value"].sum() == run["comments"].filter(origin="agent").height
    whole = run["metrics"].filter(pl.col("seed").is_null(), pl.col("group_by").is_null(), metric="mean_polarity")
    assert tones.to_dict() == pytest.approx(dict(whole.select("arm", "value").rows()), abs=1e-6)
    means = run["states"].group_by("arm", "tick").agg(pl.mean("affect")).sort("arm", "tick")
    assert [mood for *_, mood in moods.fetchall()] == pytest.approx(means["affect"].to_list())
    assert ("comments" in tables, agents) == (True, scenario["population"]["size"])
