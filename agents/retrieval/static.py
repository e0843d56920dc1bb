"""Static vectors: a text is the sum of its word pieces' vectors, and no network is run.

The vectors are the input layer of a sentence encoder. Training has made those of telling words longer than those of
words like "the", so length serves as a weight.
"""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from agents.models.hub import fetch
from agents.retrieval.embeddings import Embedder, Vector
from storage.errors import InputError
from storage.journal import Call

_WEIGHTS, _LAYER = "model.safetensors", "word_embeddings.weight"
_LENGTH_POWER = 4  # Chosen on the authors that benchmarks/retrieval.py does not report on.
_MOST_WORDS = 100
_CACHED_WORDS, _CACHED_TEXTS = 65536, 1024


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


class StaticEmbedder(Embedder):
    """Embeds a text in less time than a cache on disk would take to find it."""

    def __init__(self, name: str) -> None:
        self.name = f"static {name}"
        self._source = name
        self._pieces = lru_cache(_CACHED_WORDS)(self._pieces_of)
        self._vector = lru_cache(_CACHED_TEXTS)(self._vector_of)  # A turn asks with one query several times.

    async def embed(self, text: str) -> Vector:
        """Return a text's unit vector; zeros if it has no words. A piece counts once, however often it occurs."""
        return self._vector(text)

    async def embed_all(self, texts: Sequence[str]) -> list[Vector]:
        """Return several texts' vectors. None is waited for, so tasks would only cost time."""
        return list(map(self._vector, texts))

    def new_calls(self) -> list[Call]:
        """No server is asked."""
        return []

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

        folder, layer = fetch_static(self._source)
        tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
        tokenizer.no_padding()
        with safe_open(folder / _WEIGHTS, "np") as weights:
            table = weights.get_tensor(layer).astype(np.float32, copy=False)
        table *= np.einsum("ij,ij->i", table, table)[:, None] ** (_LENGTH_POWER / 2)
        return tokenizer, table
