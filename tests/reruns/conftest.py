import pytest


@pytest.fixture
def scenario(server):
    """A small forum that needs no corpus and no embeddings, and so is quick to go through many times."""
    return {
        "population": {"source": "big_five", "size": 8},
        "model": server.model,
        "mind": {"voice": "persona", "critic": "none"},
        "forum": {"topics": ["Should the garden get a shed?"], "ticks": 6, "activity": 0.6, "comment_rate": 0.7},
        "engine": {"shards": 0},
    }


@pytest.fixture(autouse=True)
def _without_reports(monkeypatch):
    """A report takes longer than these runs."""
    monkeypatch.setattr("sim.report.write_report", lambda run: (run.path / "report.html").touch())
