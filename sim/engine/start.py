"""Starts an engine for a piece of work, after checking at no cost that its models can be used."""

import sqlite3
from collections.abc import Awaitable, Callable, Iterable
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from rich.progress import Progress

from agents.models.embeddings import fetch_embedder
from agents.models.http import Server
from agents.settings.instruments import EmbeddingSettings
from agents.settings.model import ModelSettings
from sim.engine.engine import Engine
from sim.engine.hosts import Host, LocalHost
from sim.engine.messages import Result, Stage
from sim.engine.ray_start import connected
from sim.engine.shard import ShardSettings
from sim.engine.tasks import run_to_end
from sim.progress import progress_bars
from sim.scenario.engine import EngineSettings
from storage.errors import RunStoppedError
from storage.journal import Journal


def check_models(stages: Iterable[Stage]) -> None:
    """Download the local models that stages use, and ask each server whether it has its model.

    Raises:
        InputError: A model cannot be used.
    """
    checked: list[ModelSettings | EmbeddingSettings] = []
    for stage in stages:
        writer = stage.models["writer"]
        wanted: dict[str, ModelSettings | EmbeddingSettings] = {"model": writer}
        wanted |= {f"roles.{role}": model for role, model in stage.models.items() if model != writer}
        if stage.mind.voice in ("rag", "ttm") or stage.mind.critic != "none":
            wanted["embeddings"] = stage.embeddings
        for key, settings in wanted.items():
            if settings not in checked:
                _check(key, settings)
                checked.append(settings)


def _check(key: str, settings: ModelSettings | EmbeddingSettings) -> None:
    if settings.provider == "openai":
        run_to_end(_check_server(key, settings))
    elif isinstance(settings, EmbeddingSettings):
        fetch_embedder(settings.name)
    else:
        from agents.models.local.weights import converted

        converted(settings)


async def _check_server(key: str, settings: ModelSettings | EmbeddingSettings) -> None:
    server = Server(settings.base_url, settings.api_key_env, timeout=30)
    try:
        await server.check(settings.name, key)
    finally:
        await server.close()


def with_engine(
    work: Callable[[Engine, Progress], Awaitable[Result]],
    settings: EngineSettings,
    journal_path: Path,
    *,
    replay: bool = False,
    collection: str = "threadsim",
) -> Result:
    """Start an engine, do the work with it under a progress display, and stop all that was started.

    Args:
        work: What to do.
        settings: Where the shards run.
        journal_path: The journal, which is created if it is not there.
        replay: Whether to fail on a call that the journal lacks.
        collection: The start of the collection's name on a Qdrant server.
    """
    shard = ShardSettings(0, max(1, settings.shards), replay, settings.qdrant_url, collection)
    with ExitStack() as stack:
        journal = stack.enter_context(closing(Journal(journal_path)))
        if settings.shards:
            shard = replace(shard, scratch=stack.enter_context(connected(settings.address)))
        bars = stack.enter_context(progress_bars())
        calls = bars.add_task("Model calls", total=None)

        async def drive() -> Result:
            host = _ray_host(shard) if settings.shards else LocalHost(shard)
            engine = Engine(host, journal, replay=replay, on_calls=lambda count: bars.advance(calls, count))
            return await engine.drive(work(engine, bars))

        try:
            return run_to_end(drive())
        except sqlite3.OperationalError as error:
            raise RunStoppedError(
                f"Cannot write the journal: {error}. Mend that, then run the same command again."
            ) from None


def _ray_host(shard: ShardSettings) -> Host:
    from sim.engine.ray_host import RayHost

    return RayHost(shard)
