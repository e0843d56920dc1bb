"""Turns texts into unit vectors, once per text."""

import asyncio
import os
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from hashlib import blake2b
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import orjson
from numpy.typing import NDArray

from agents.models.hub import fetch
from agents.models.limits import Slots
from agents.models.served.pool import Limits, Pool
from agents.settings.instruments import EmbeddingSettings
from storage.errors import InputError
from storage.files import cache_dir

Vector: TypeAlias = NDArray[np.float32]

CACHE_FILE = "embeddings.sqlite"
_ONNX_FILE = "onnx/model_quantized.onnx"
_MAX_TOKENS = 128


def fetch_embedder(name: str) -> Path:
    """Return the folder of a local embedding model, downloading it on first use."""
    return fetch(name, _ONNX_FILE, ["tokenizer.json"])


class Embedder:
    """An embedding model behind a cache on disk. The cache holds hashes and vectors, and no text."""

    def __init__(self, settings: EmbeddingSettings, *, replay: bool = False) -> None:
        self.name = settings.name if settings.provider == "local" else f"served {settings.name}"
        self._model = _OnnxModel(settings.name) if settings.provider == "local" else _ServedModel(settings, replay)
        self._cache = sqlite3.connect(cache_dir() / CACHE_FILE, isolation_level=None, timeout=2)
        with suppress(sqlite3.OperationalError):
            self._cache.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF;"
                "CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)"
            )
        self._pending: dict[bytes, asyncio.Task[Vector]] = {}

    async def embed(self, text: str) -> Vector:
        """Return a text's unit vector."""
        key = blake2b(f"{self.name}\n{text}".encode(), digest_size=16).digest()
        with suppress(sqlite3.OperationalError):  # A cache that is locked or full costs only time.
            if row := self._cache.execute("SELECT vector FROM vectors WHERE key = ?", (key,)).fetchone():
                return np.frombuffer(row[0], np.float32)
        if key not in self._pending:
            self._pending[key] = asyncio.create_task(self._compute(key, text))
        return await self._pending[key]

    async def close(self) -> None:
        """Let go of the cache and the model."""
        self._cache.close()
        await self._model.close()

    async def _compute(self, key: bytes, text: str) -> Vector:
        try:
            raw = await self._model.embed(text)
        finally:
            del self._pending[key]
        vector: Vector = (raw / (np.linalg.norm(raw) or 1)).astype(np.float32)
        with suppress(sqlite3.OperationalError):
            self._cache.execute("INSERT OR IGNORE INTO vectors VALUES (?, ?)", (key, vector.tobytes()))
        return vector


class _OnnxModel:
    """Embeds one text at a time: in a batch, int8 scaling would let its neighbours change its vector."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._thread = ThreadPoolExecutor(1)

    async def embed(self, text: str) -> Vector:
        return await asyncio.get_running_loop().run_in_executor(self._thread, self._embed, text)

    async def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)

    def _embed(self, text: str) -> Vector:
        tokenizer, session = self._loaded
        ids = np.array([tokenizer.encode(text[: _MAX_TOKENS * 12]).ids], np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        hidden = session.run(None, {entry.name: inputs[entry.name] for entry in session.get_inputs()})[0]
        return np.asarray(hidden[0].mean(axis=0), np.float32)

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime
        import tokenizers

        onnxruntime.disable_telemetry_events()
        folder = fetch_embedder(self._name)
        tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
        tokenizer.enable_truncation(_MAX_TOKENS)
        tokenizer.no_padding()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        return tokenizer, onnxruntime.InferenceSession(folder / _ONNX_FILE, options, ["CPUExecutionProvider"])


class _ServedModel:
    def __init__(self, settings: EmbeddingSettings, replay: bool) -> None:
        self._name = settings.name
        self._replay = replay
        self._pool = Pool([settings.base_url], settings.api_key_env, Limits(Slots(16)))

    async def embed(self, text: str) -> Vector:
        if self._replay:
            raise InputError("Cannot replay: this machine's cache lacks an embedding. Run without --replay.")
        data = orjson.dumps({"model": self._name, "input": [text or " "]})
        async with self._pool.limits.slots:
            response = await self._pool.post("/embeddings", data, timeout=120, retries=8)
        try:
            return np.array(response.body["data"][0]["embedding"], np.float32)
        except (LookupError, TypeError, ValueError):
            raise response.stopped() from None

    async def close(self) -> None:
        await self._pool.close()
