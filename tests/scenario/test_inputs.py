import json
import logging

from sim.engine.inputs import StudyInputs, inputs_of
from sim.scenario.loading import load_scenario, load_variants


def test_a_sweep_reads_its_corpus_once(scenario):
    one, other = inputs_of(load_variants({**scenario, "sweep": {"forum.ticks": [1, 2]}})).values()
    assert one.corpus is other.corpus


def test_orphans_in_raw_files_are_counted_aloud(tmp_path, caplog, monkeypatch):
    common = {"author": "someone", "created_utc": 1_700_000_000}
    rows = [
        {"id": "p1", "title": "Beans", **common},
        {"id": "c1", "link_id": "t3_p1", "parent_id": "t1_gone", "body": "Quite so.", **common},
    ]
    (tmp_path / "dump.jsonl").write_text("\n".join(map(json.dumps, rows)))
    monkeypatch.setattr(logging.getLogger("threadsim"), "propagate", True)
    with caplog.at_level(logging.INFO, "threadsim"):
        assert StudyInputs(load_scenario({"corpus": str(tmp_path / "dump.jsonl")})).corpus.samples.is_empty()
    assert "1 with an ancestor missing" in caplog.text
