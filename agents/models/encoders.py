"""Loads Hugging Face encoders, for classifiers and BERTScore. They need the extra `local`."""

import importlib.util
from pathlib import Path
from typing import Any

import orjson

from agents.models.hub import fetch
from storage.errors import InputError

_MOST_TOKENS = 512


def fetch_encoder(name: str, user: str) -> tuple[Path, dict[str, Any]]:
    """Return an encoder's folder and configuration. `user` says what needs it, in the message of an error."""
    if not all(importlib.util.find_spec(package) for package in ("transformers", "torch")):
        raise InputError(f"{user} needs the extra `local`. In Threadsim's folder, run: pip install '.[local]'.")
    weights, others = "model*.safetensors", ["*.json", "vocab.txt", "merges.txt", "*.model"]
    folder = fetch(name, weights, others)
    try:
        return folder, orjson.loads((folder / "config.json").read_bytes())
    except (OSError, ValueError):
        raise InputError(f"The model '{name}' has no readable config.json. Choose another.") from None


def load_encoder(folder: Path, kind: str) -> tuple[Any, Any]:
    """Return the tokenizer and the model. `kind` names a class of transformers, such as `AutoModel`."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokenizer.model_max_length = min(tokenizer.model_max_length, _MOST_TOKENS)
    return tokenizer, getattr(transformers, kind).from_pretrained(folder, dtype="float32").eval()
