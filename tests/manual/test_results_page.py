from sim import simulate
from tests.support.manual import blocks


def test_the_examples_for_polars_pandas_and_duckdb_run(scenario, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    simulate({**scenario, "noise": {"trials": 4}}, out="runs/demo")
    examples = blocks("docs/results.md", "python")
    for example, printed in zip(examples, ["net_asr", "placebo", "avg(affect)", "comments"], strict=True):
        exec(example, {})
        assert printed in capsys.readouterr().out
