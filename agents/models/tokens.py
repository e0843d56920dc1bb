"""Counts tokens, so that prompts can be held to a budget."""

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from agents.models.hub import fetch
from agents.settings.model import ModelSettings
from storage.errors import InputError, suggest

ESTIMATE = "estimate"
_DOWNLOAD_SECONDS = 30


def typical_tokens(text: str) -> int:
    """Return about how many tokens a text has: one for four bytes, as common vocabularies need for English."""
    return -(-len(text.encode(errors="replace")) // 4)


class Tokenizer:
    """The estimate: a token for every three bytes, which is more than real vocabularies need for prose.

    A real vocabulary travels with its tokenizer, so that a cluster's workers need to download none.
    """

    name = ESTIMATE

    def count(self, text: str) -> int:
        """Return the number of tokens in a text."""
        return -(-len(text.encode(errors="replace")) // 3)

    def clip(self, text: str, tokens: int) -> str:
        """Return the text, or as much of its start as fits together with an ellipsis."""
        kept, head = text, text[: tokens * 12]
        if len(head) < len(text):
            kept = head + "…"
        while kept and (count := self.count(kept)) > tokens:
            head = head[: len(head) * tokens // (count + 1)].rsplit(" ", 1)[0]
            kept = head and head + "…"
        return kept


class _Vocabulary(Tokenizer):
    """A real vocabulary: the text of a tokenizer.json, or the arguments of a tiktoken encoding."""

    def __init__(self, name: str, data: str | dict[str, Any]) -> None:
        self.name = name
        self._data = data

    def __reduce__(self) -> tuple[Any, ...]:
        return _Vocabulary, (self.name, self._data)

    def count(self, text: str) -> int:
        return self._count(text)

    @cached_property
    def _count(self) -> Callable[[str], int]:
        import tiktoken
        import tokenizers

        cached = lru_cache(maxsize=8192)
        if isinstance(self._data, dict):
            encoding = tiktoken.Encoding(**self._data)
            return cached(lambda text: len(encoding.encode_ordinary(text)))
        tokenizer = tokenizers.Tokenizer.from_str(self._data)
        tokenizer.no_truncation()
        tokenizer.no_padding()
        tokenizer.encode_special_tokens = True
        return cached(lambda text: len(tokenizer.encode(text, add_special_tokens=False)))


def choose_tokenizer(model: ModelSettings) -> Tokenizer:
    """Return the tokenizer that a model's settings ask for. Where `auto` knows none, it estimates."""
    if model.tokenizer != "auto":
        return load_tokenizer(model.tokenizer)
    if model.provider == "local":
        return load_tokenizer(model.name)
    import tiktoken

    try:
        return load_tokenizer(tiktoken.encoding_name_for_model(model.name))
    except (KeyError, InputError):
        return Tokenizer()


def load_tokenizer(name: str) -> Tokenizer:
    """Return the tokenizer of a name: `estimate`, a tiktoken encoding, or a Hugging Face model."""
    if name == ESTIMATE:
        return Tokenizer()
    if "/" in name or Path(name).is_dir():
        return _Vocabulary(name, (fetch(name, "tokenizer.json") / "tokenizer.json").read_text("utf-8"))
    return _Vocabulary(name, _tiktoken_vocabulary(name))


@lru_cache
def _tiktoken_vocabulary(name: str) -> dict[str, Any]:
    from tiktoken_ext.openai_public import ENCODING_CONSTRUCTORS

    if name not in ENCODING_CONSTRUCTORS:
        raise InputError(
            f"tokenizer: there is no '{name}'. {suggest(name, [*ENCODING_CONSTRUCTORS, ESTIMATE, 'auto'])}"
        )
    found: dict[str, Any] = {}

    def download() -> None:
        with suppress(OSError, ValueError):
            found.update(ENCODING_CONSTRUCTORS[name]())

    # tiktoken's download has no timeout of its own.
    thread = threading.Thread(target=download, daemon=True)
    thread.start()
    thread.join(_DOWNLOAD_SECONDS)
    if not found:
        raise InputError(f"Cannot download the vocabulary '{name}'. Go online once, or set `tokenizer: estimate`.")
    return found
