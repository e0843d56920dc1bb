"""No answer or vector is shared by mistake, and the budget counts all that was paid for."""

import sqlite3
from contextlib import closing

import numpy as np
import polars as pl
import pytest
from aiohttp import web

from agents.models.caller import fingerprint
from agents.models.hub import fetch
from agents.models.local import weights
from agents.retrieval.embeddings import Embedder
from agents.settings.instruments import EmbeddingSettings
from agents.settings.model import ModelSettings
from sim import load_run, simulate
from sim.scenario.loading import load_scenario
from storage.errors import InputError, RunStoppedError
from tests.support.completions import CHAT, choice
from tests.support.faults import error
from tests.support.runs import assert_same_tables
from tests.support.server import StandIn


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("THREADSIM_CACHE", str(tmp_path / "cache"))
    (tmp_path / "cache").mkdir()
    return tmp_path / "cache"


async def embedded(settings, text):
    embedder = Embedder(EmbeddingSettings(**settings))
    try:
        return await embedder.embed(text)
    finally:
        await embedder.close()


def test_swept_servers_share_no_answers_and_may_still_move(scenario, server, tmp_path):
    server.answer = lambda _: "The first."
    with StandIn(lambda _: "The second.") as second, StandIn() as moved:
        run = simulate(scenario | {"sweep": {"model": [server.model, second.model]}}, out=tmp_path / "run")
        simulate(scenario | {"sweep": {"model": [server.model, moved.model]}}, out=run.path)
    texts = run["comments"].filter(origin="agent").group_by("variant").agg(pl.col("text").unique()).sort("variant")
    assert texts["text"].to_list() == [["The first."], ["The second."]]
    assert moved.requests == []


def test_a_sweep_of_addresses_asks_each(scenario, server, tmp_path):
    with StandIn() as second:
        simulate(scenario | {"sweep": {"model.base_url": [server.url, second.url]}}, out=tmp_path / "run")
    assert len(server.requests) == len(second.requests) > 0


class Mirrored(StandIn):
    async def _embed(self, request):
        if len((await request.json())["input"][0]) > 500:
            return error(500, "input (600 tokens) is too large to process. increase the physical batch size")
        return web.json_response({"data": [{"embedding": [-1.0] * 64}]})


async def test_two_servers_of_one_name_share_no_vectors(server):
    with Mirrored() as other:
        assert await embedded(server.embeddings, "slugs") @ await embedded(other.embeddings, "slugs") < 0


async def test_a_text_that_is_too_long_to_embed_is_cut():
    with Mirrored() as server:
        assert len(await embedded(server.embeddings, "slugs " * 3000)) == 64


def test_served_embeddings_are_journalled_and_paid_for(scenario, server, tmp_path, monkeypatch):
    scenario["mind"] = {"voice": "rag"}
    scenario["model"]["price"] = {"prompt": 0, "completion": 0}
    scenario["embeddings"]["price"] = {"prompt": 1e6}
    run = simulate(scenario, out=tmp_path / "run")
    assert run.info["cost"] == pytest.approx(sum(map(len, server.embedded)) / 4, rel=0.1)
    monkeypatch.setenv("THREADSIM_CACHE", str(tmp_path / "another machine"))
    tables, asked = {name: run[name] for name in run.tables}, len(server.embedded)
    assert_same_tables(tables, simulate(scenario, out=run.path, replay=True), list(tables))
    again = simulate(scenario, out=tmp_path / "again", reuse=[run.path])
    simulate(scenario, out=again.path, replay=True)
    assert len(server.embedded) == asked > 0


async def test_thinking_that_shows_only_in_the_total_is_counted(server, caller):
    usage = {"prompt_tokens": 20, "completion_tokens": 6, "total_tokens": 126}
    server.answer = lambda _: choice(usage=usage, content="Beer traps.")
    assert (await caller.call("writer", "draft", CHAT)).completion_tokens == 106


def test_failed_calls_that_are_made_again_were_still_paid_for(scenario, server, tmp_path):
    scenario["model"]["price"] = {"prompt": 1e6, "completion": 0}
    usage = {"prompt_tokens": 1, "completion_tokens": 1}
    server.answer = lambda _: choice(usage=usage, content="")
    with pytest.raises(RunStoppedError):
        simulate(scenario, out=tmp_path / "run")
    lost, before = load_run(tmp_path / "run").info["cost"], len(server.requests)
    server.answer = lambda _: choice(usage=usage, content="Beer traps.")
    assert simulate(scenario, out=tmp_path / "run").info["cost"] == lost + len(server.requests) - before


async def test_a_damaged_cache_is_made_anew(cache):
    sound = await embedded({}, "slugs")
    with closing(sqlite3.connect(file := cache / "embeddings.sqlite")) as db, db:
        db.execute("UPDATE vectors SET vector = zeroblob(length(vector))")
    assert np.array_equal(await embedded({}, "slugs"), sound)
    file.write_bytes(b"no database " * 1000)
    assert np.array_equal(await embedded({}, "slugs"), sound)
    assert file.read_bytes().startswith(b"SQLite")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A model's folder, whose conversion is left out."""
    monkeypatch.setattr(weights, "_convert", lambda source, target, name: target.mkdir())
    (folder := tmp_path / "mine").mkdir()
    (folder / "model.safetensors").write_text("weights")
    (folder / "tokenizer_config.json").write_text("{}")
    return folder


def test_a_folder_whose_chat_template_has_changed_is_converted_again(folder):
    before = weights.converted(ModelSettings(name=str(folder)))
    (folder / "tokenizer_config.json").write_text('{"chat_template": "new"}')
    assert weights.converted(ModelSettings(name=str(folder))) != before


def test_new_weights_in_an_old_folder_share_no_answers(folder):
    before = fingerprint(load_scenario({"model": {"name": str(folder)}}).model)
    (folder / "model.safetensors").write_text("trained further")
    assert fingerprint(load_scenario({"model": {"name": str(folder)}}).model) != before


def test_an_interrupted_download_goes_on_and_says_so_in_one_line(tmp_path, monkeypatch, caplog):
    snapshot = tmp_path / "models--us--ours" / "snapshots" / "abc"
    snapshot.mkdir(parents=True)
    (snapshot.parents[1] / "refs").mkdir()
    (snapshot.parents[1] / "refs" / "main").write_text("abc")
    (snapshot / "model-00001-of-00002.safetensors").touch()
    with pytest.raises(InputError, match="lacks model-00002-of-00002"):
        fetch(str(snapshot), "model*.safetensors")

    def download(name, file, **_):
        (snapshot / file).touch()
        return snapshot / file

    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    listed = ["README.md", "model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"]
    monkeypatch.setattr("huggingface_hub.list_repo_files", lambda name: listed)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    with caplog.at_level("INFO", "threadsim"):
        for _ in range(2):
            assert len(list(fetch("us/ours", "model*.safetensors").iterdir())) == 2
    assert caplog.text.count("Downloading us/ours") == 1
    with pytest.raises(InputError, match=r"has no tokenizer\.json"):
        fetch("us/ours", "tokenizer.json")
