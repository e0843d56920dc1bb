import pytest


@pytest.fixture
def scenario(server, dump):
    """A small imitation study against the stand-in, in this process."""
    return {
        "study": "imitation",
        "corpus": str(dump),
        "population": {"min_comments": 3},
        "model": server.model,
        "embeddings": server.embeddings,
        "imitation": {"methods": ["few_shot"], "samples": 24},
        "engine": {"shards": 0},
    }
