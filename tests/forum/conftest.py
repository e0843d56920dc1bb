import itertools

import pytest

from sim import simulate


@pytest.fixture
def silent(dump):
    """A busy forum without text, and so without a server."""
    return {
        "corpus": str(dump),
        "population": {"size": 100, "min_comments": 3},
        "forum": {"ticks": 12, "tick_minutes": 30, "activity": 0.4, "comment_rate": 0.3, "text": False},
        "engine": {"shards": 0},
    }


@pytest.fixture
def topical():
    """A forum without a corpus or text, whose assumed habits spread attention over its five topics."""
    forum = {"ticks": 12, "tick_minutes": 30, "activity": 0.5, "text": False}
    return {"population": {"source": "big_five", "size": 40}, "forum": forum, "engine": {"shards": 0}}


@pytest.fixture
def play(tmp_path):
    """Run a scenario in a new folder. Keywords are top-level keys; a mapping holds dotted ones."""
    numbers = itertools.count()

    def run(scenario, overrides=None, **sections):
        return simulate({**scenario, **sections}, out=tmp_path / f"run{next(numbers)}", overrides=overrides)

    return run
