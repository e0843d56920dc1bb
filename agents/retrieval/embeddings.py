"""Turns texts into unit vectors: by a local model, by a server, or quickly as sums of word vectors."""

import asyncio
import os
import sqlite3
from base64 import b64decode, b64encode
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from hashlib import blake2b
from itertools import chain
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from agents.models.hub import fetch
from agents.models.limits import Allowance, Limits
from agents.models.served.openai import request_embedding, tokens_used, vector_in
from agents.models.served.pool import Pool
from agents.models.tokens import typical_tokens
from agents.settings.instruments import EmbeddingSettings
from storage.errors import InputError
from storage.files import cache_dir, content_hash
from storage.journal import Answer, Call, Outcome, embedding_call

_CACHE_FILE = "embeddings.sqlite"

Vector: TypeAlias = NDArray[np.float32]

_ONNX_FILE = "onnx/model_quantized.onnx"
_MAX_TOKENS = 128

_WEIGHTS, _LAYER = "model.safetensors", "word_embeddings.weight"
_LENGTH_POWER = 4  # Chosen on the authors that benchmarks/retrieval.py does not report on.
_MOST_WORDS = 100
_CACHED_WORDS, _CACHED_TEXTS = 65536, 1024


class Embedder:
    """An embedding model, with what it has given before.

    A local model's vectors can be made again anywhere, and lie in this machine's cache. A server's belong to the run,
    like its answers: they go into the journal, come back as `recorded`, and are held to the budget's `allowance`.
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
            limits = Limits(16, allowance=allowance)
            self._model = _ServedModel(settings, replay, dict(recorded or {}), limits, self._unsent)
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
        calls = self._unsent.copy()
        self._unsent.clear()
        return calls

    async def close(self) -> None:
        """Let go of the cache and the model."""
        await self._model.close()


class StaticEmbedder(Embedder):
    """Embeds a text as the sum of its word pieces' vectors, in less time than a cache would take to find it.

    They are the input layer of a sentence encoder. Training has made those of telling words longer than those of
    words like "the", so length serves as a weight.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self._unsent = []
        self._pieces = lru_cache(_CACHED_WORDS)(self._pieces_of)
        self._vector = lru_cache(_CACHED_TEXTS)(self._vector_of)  # A turn asks with one query several times.

    async def embed(self, text: str) -> Vector:
        """Return a text's unit vector; zeros if it has no words. A piece counts once, however often it occurs."""
        return self._vector(text)

    async def embed_all(self, texts: Sequence[str]) -> list[Vector]:
        """Return several texts' vectors. None is waited for, so tasks would only cost time."""
        return list(map(self._vector, texts))

    async def close(self) -> None:
        """There is nothing to let go of."""

    def _vector_of(self, text: str) -> Vector:
        words = text[: _MOST_WORDS * 12].split()[:_MOST_WORDS]
        pieces = sorted(set(chain.from_iterable(map(self._pieces, words))))
        total = self._loaded[1].take(pieces, axis=0).sum(axis=0)
        return np.asarray(total / (float(total @ total) ** 0.5 or 1), np.float32)

    def _pieces_of(self, word: str) -> list[int]:
        return list(self._loaded[0].encode(word, add_special_tokens=False).ids)

    @cached_property
    def _loaded(self) -> tuple[Any, Vector]:
        import tokenizers
        from safetensors import safe_open

        folder, layer = fetch_static(self.name)
        tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
        tokenizer.no_padding()
        with safe_open(folder / _WEIGHTS, "np") as weights:
            table = weights.get_tensor(layer).astype(np.float32, copy=False)
        table *= np.einsum("ij,ij->i", table, table)[:, None] ** (_LENGTH_POWER / 2)
        return tokenizer, table


def fetch_embedder(name: str) -> Path:
    """Return the folder of a local embedding model, downloading it on first use."""
    return fetch(name, _ONNX_FILE, ["tokenizer.json"])


def fetch_static(name: str) -> tuple[Path, str]:
    """Return the folder of a model, downloading it on first use, and the name of its input layer."""
    from safetensors import SafetensorError, safe_open

    folder = fetch(name, _WEIGHTS, ["tokenizer.json"])
    try:
        with safe_open(folder / _WEIGHTS, "np") as weights:
            layers = [key for key in weights.keys() if key.endswith(_LAYER)]  # noqa: SIM118
    except SafetensorError as error:
        raise InputError(f"embeddings.static: cannot read {folder / _WEIGHTS} ({error}). Delete it.") from None
    if not (layers and (folder / "tokenizer.json").is_file()):
        raise InputError(f"embeddings.static: '{name}' is no BERT-like encoder with a tokenizer.json. Choose another.")
    return folder, layers[0]


class VectorCache:
    """This machine's cache of a local model's vectors. It holds hashes and vectors, and no text.

    Whatever is wrong with it costs only time, and one that is damaged is made anew.
    """

    def __init__(self) -> None:
        self._path = cache_dir() / _CACHE_FILE
        self._db: sqlite3.Connection | None = None

    def get(self, key: bytes) -> bytes | None:
        """Return the vector under a key, if there is one."""
        row = self._execute("SELECT vector FROM vectors WHERE key = ?", key)
        return row[0] if row and isinstance(row[0], bytes) else None

    def put(self, key: bytes, vector: bytes) -> None:
        self._execute("REPLACE INTO vectors VALUES (?, ?)", key, vector)

    def close(self) -> None:
        """Let go of the file."""
        if self._db:
            self._db.close()
        self._db = None

    def _execute(self, statement: str, *values: bytes) -> Any:
        try:
            return self._opened().execute(statement, values).fetchone()
        except sqlite3.OperationalError:  # It is locked, or the disk is full.
            return None
        except sqlite3.DatabaseError:
            self.close()
            for suffix in ("", "-journal"):
                with suppress(OSError):
                    self._path.with_name(_CACHE_FILE + suffix).unlink()
            return None

    def _opened(self) -> sqlite3.Connection:
        if not self._db:
            self._db = sqlite3.connect(self._path, isolation_level=None, timeout=2)
            # A cluster may share this folder, and a write-ahead log works on one host only.
            self._db.executescript(
                "PRAGMA synchronous = OFF; PRAGMA journal_mode = TRUNCATE;"
                "CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)"
            )
        return self._db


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


@dataclass
class _ServedModel:
    settings: EmbeddingSettings
    replay: bool
    answers: dict[str, Answer]
    limits: Limits
    unsent: list[Call]
    pool: Pool | None = None

    def identity(self) -> str:
        return f"served {self.settings.name} {self.settings.label or ''}"

    def known(self, key: bytes) -> Vector | None:
        answer = self.answers.get(key.hex())
        return np.frombuffer(b64decode(answer.text), np.float32) if answer else None

    async def embed(self, key: bytes, text: str) -> Vector:
        if self.replay:
            raise InputError("Cannot replay: the journal lacks an embedding. Run without --replay.")
        own = self.settings
        self.pool = self.pool or Pool([own.base_url], own.api_key_env, self.limits, own.client)
        async with self.limits.slots:
            response = await request_embedding(self.pool, own.name, text, retries=8)
        vector = _unit(vector_in(response))
        read = tokens_used(response.body.get("usage"))[0] or typical_tokens(text)
        self.limits.allowance.spend(read, 0, own.price)
        answer = Answer(Outcome.OK, b64encode(vector.tobytes()).decode(), read, 0, response.seconds)
        self.answers[key.hex()] = answer
        self.unsent.append(embedding_call(key.hex(), self.settings.title, answer))
        return vector

    async def close(self) -> None:
        if self.pool:
            await self.pool.close()
