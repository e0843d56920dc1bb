"""Against a server that others wrote. Opt in with THREADSIM_TEST_SERVER, its address, and THREADSIM_TEST_MODEL.

THREADSIM_TEST_EMBEDDINGS names an embedding model, at that address or at THREADSIM_TEST_EMBEDDINGS_SERVER.
"""

import os

import pytest

from agents.models.served.openai import check_access
from agents.retrieval.embeddings import Embedder
from agents.settings.instruments import EmbeddingSettings
from agents.settings.model import ModelSettings
from sim import simulate
from storage.errors import InputError
from tests.support.runs import assert_same_tables

URL, NAME = os.environ.get("THREADSIM_TEST_SERVER"), os.environ.get("THREADSIM_TEST_MODEL")
MODEL = {"provider": "openai", "name": NAME, "base_url": URL, "timeout": 600, "tokenizer": "estimate"}
EMBEDDINGS = {
    "provider": "openai",
    "name": os.environ.get("THREADSIM_TEST_EMBEDDINGS"),
    "base_url": os.environ.get("THREADSIM_TEST_EMBEDDINGS_SERVER", URL),
}
pytestmark = pytest.mark.skipif(not URL, reason="THREADSIM_TEST_SERVER names no server")


def test_a_forum_with_a_survey_runs_and_replays(scenario, tmp_path):
    scenario |= {
        "model": MODEL | {"max_tokens": 48, "prompt_tokens": 250, "concurrency": 1},
        "embeddings": EMBEDDINGS if EMBEDDINGS["name"] else {},
        "population": {"size": 3, "min_comments": 3},
        "forum": {"ticks": 1, "activity": 1, "comment_rate": 1},
        "mind": {"voice": "rag"},
        "surveys": [{"questions": {"fence": {"likert": "The garden needs a fence."}}}],
    }
    run = simulate(scenario, out=tmp_path / "run")
    assert len(run["comments"].filter(origin="agent")) > 0
    assert run["surveys"]["outcome"].to_list() == ["ok"] * 3
    assert set(run["calls"]["outcome"]) <= {"ok", "truncated"}
    assert run.info["notices"] == []
    tables = {name: run[name] for name in run.tables}
    assert_same_tables(tables, simulate(scenario, out=run.path, replay=True), list(tables))


async def test_a_prompt_beyond_the_context_is_an_overflow(connect):
    long = [{"role": "user", "content": "You keep an allotment. " * 60_000}]
    assert (await connect(**MODEL).call("writer", "draft", long, max_tokens=1)).outcome == "overflow"


async def test_a_wrong_name_does_not_pass_in_silence(caplog):
    try:
        await check_access("model", ModelSettings(**MODEL | {"name": "not-there"}), URL)
    except InputError as error:
        said = str(error)
    else:
        said = caplog.text
    assert "has no model 'not-there'" in said


@pytest.mark.skipif(not EMBEDDINGS["name"], reason="THREADSIM_TEST_EMBEDDINGS names no model")
async def test_a_long_text_is_embedded():
    embedder = Embedder(EmbeddingSettings(**EMBEDDINGS))
    long = await embedder.embed("Slugs ate my lettuce. " * 2000)
    near, far = await embedder.embed("Snails in the salad bed"), await embedder.embed("Income tax rose in May")
    await embedder.close()
    assert long @ near > long @ far
