"""Turns texts into unit vectors, once per text."""

import asyncio
import os
from base64 import b64decode, b64encode
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from hashlib import blake2b
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from agents.models.hub import fetch
from agents.models.limits import Allowance, Grant, Limits
from agents.models.served.completions import tokens_used
from agents.models.served.embeddings import request_embedding, vector_in
from agents.models.served.pool import Pool
from agents.models.tokens import typical_tokens
from agents.retrieval.vector_cache import VectorCache
from agents.settings.instruments import EmbeddingSettings
from storage.errors import InputError
from storage.files import content_hash
from storage.journal import Answer, Call, Outcome, embedding_call

Vector: TypeAlias = NDArray[np.float32]

_ONNX_FILE = "onnx/model_quantized.onnx"
_MAX_TOKENS = 128


def fetch_embedder(name: str) -> Path:
    """Return the folder of a local embedding model, downloading it on first use."""
    return fetch(name, _ONNX_FILE, ["tokenizer.json"])


class Embedder:
    """An embedding model, with what it has given before.

    A local model's vectors can be made again anywhere, and lie in this machine's cache. A server's belong to the run,
    like its answers, and go into the journal.

    Args:
        settings: The model.
        replay: Whether a server may not be asked.
        recorded: The served vectors that the journal holds.
        allowance: What holds a server's requests to the budget.
    """

    def __init__(
        self,
        settings: EmbeddingSettings,
        *,
        replay: bool = False,
        recorded: Mapping[str, Answer] | None = None,
        allowance: Allowance | None = None,
    ) -> None:
        self._unsent: list[Call] = []
        self._model: _OnnxModel | _ServedModel
        if settings.provider == "local":
            self._model = _OnnxModel(settings.name)
        else:
            self._model = _ServedModel(settings, replay, recorded or {}, allowance or Allowance(Grant()), self._unsent)
        self._pending: dict[bytes, asyncio.Task[Vector]] = {}

    @cached_property
    def name(self) -> str:
        """What tells this model's vectors from any other's."""
        return self._model.identity()

    async def embed(self, text: str) -> Vector:
        """Return a text's unit vector."""
        key = blake2b(f"{self.name}\n{text}".encode(), digest_size=16).digest()
        if (known := self._model.known(key)) is not None:
            return known
        if key not in self._pending:
            self._pending[key] = asyncio.create_task(self._model.embed(key, text))
            self._pending[key].add_done_callback(lambda _: self._pending.pop(key))
        return await self._pending[key]

    async def embed_all(self, texts: Sequence[str]) -> list[Vector]:
        """Return several texts' unit vectors."""
        return await asyncio.gather(*map(self.embed, texts))

    def new_calls(self) -> list[Call]:
        """Hand over, for the journal, the vectors that a server has given since this was last asked."""
        calls, self._unsent[:] = self._unsent[:], []
        return calls

    async def close(self) -> None:
        """Let go of the cache and the model."""
        await self._model.close()


def _unit(raw: Vector) -> Vector:
    return np.asarray(raw / (np.linalg.norm(raw) or 1), np.float32)


class _OnnxModel:
    """Embeds one text at a time: in a batch, int8 scaling would let its neighbours change its vector."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._thread = ThreadPoolExecutor(1)
        self._cache = VectorCache()

    def identity(self) -> str:
        """Its files' content, since a folder or a repository may hold another model tomorrow."""
        folder = fetch_embedder(self._name)
        return " ".join(content_hash(folder / file) for file in (_ONNX_FILE, "tokenizer.json"))

    def known(self, key: bytes) -> Vector | None:
        """SQLite sees no damage within a value, but a damaged vector has lost its length of 1."""
        if not (stored := self._cache.get(key)) or len(stored) % 4:
            return None
        vector = np.frombuffer(stored, np.float32)
        with np.errstate(all="ignore"):
            return vector if abs(vector @ vector - 1) < 1e-4 else None

    async def embed(self, key: bytes, text: str) -> Vector:
        vector = _unit(await asyncio.get_running_loop().run_in_executor(self._thread, self._embed, text))
        self._cache.put(key, vector.tobytes())
        return vector

    async def close(self) -> None:
        self._cache.close()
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
    def __init__(
        self,
        settings: EmbeddingSettings,
        replay: bool,
        recorded: Mapping[str, Answer],
        allowance: Allowance,
        unsent: list[Call],
    ) -> None:
        self._settings = settings
        self._answers = dict(recorded)
        self._unsent = unsent
        self._replay = replay
        self._limits = Limits(16, allowance=allowance)
        self._pool: Pool | None = None

    def identity(self) -> str:
        return f"served {self._settings.name} {self._settings.label or ''}"

    def known(self, key: bytes) -> Vector | None:
        answer = self._answers.get(key.hex())
        return np.frombuffer(b64decode(answer.text), np.float32) if answer else None

    async def embed(self, key: bytes, text: str) -> Vector:
        if self._replay:
            raise InputError("Cannot replay: the journal lacks an embedding. Run without --replay.")
        own = self._settings
        pool = self._pool = self._pool or Pool([own.base_url], own.api_key_env, self._limits, own.client)
        async with pool.limits.slots:
            response = await request_embedding(pool, self._settings.name, text, retries=8)
        vector = _unit(vector_in(response))
        read, price = tokens_used(response.body.get("usage"))[0] or typical_tokens(text), self._settings.price
        pool.limits.allowance.spend(read, 0, price)
        answer = self._answers[key.hex()] = Answer(
            Outcome.OK, b64encode(vector.tobytes()).decode(), read, 0, response.seconds
        )
        self._unsent.append(embedding_call(key.hex(), self._settings.title, answer))
        return vector

    async def close(self) -> None:
        if self._pool:
            await self._pool.close()
