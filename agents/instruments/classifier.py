"""Hugging Face encoders, for classifiers and BERTScore. They need the extra `local`."""

import asyncio
import re
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from agents.models.hub import fetch, require_packages
from storage.errors import InputError

_MOST_TOKENS = 512

ENTAILMENT = "entailment"
"""The label that marks a zero-shot model."""


def fetch_encoder(name: str, user: str) -> tuple[Path, dict[str, Any]]:
    """Return an encoder's folder and configuration. `user` says what needs it, in the message of an error."""
    require_packages(("transformers", "torch"), "local", user)
    folder = fetch(name, "model*.safetensors", ["*.json", "vocab.txt", "merges.txt", "*.model"])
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


def labels_of(config: dict[str, Any]) -> list[str]:
    """Return a classifier's labels, in the order of its outputs."""
    named = config.get("id2label", {})
    return [str(named[number]).lower() for number in sorted(named, key=int)]


def entailment_of(name: str, key: str, otherwise: str = "") -> int:
    """Download a zero-shot model, and return the output that means entailment. `key` starts an error's message."""
    labels = labels_of(fetch_encoder(name, f"{key}: a classifier")[1])
    if ENTAILMENT not in labels:
        fault = f"is no zero-shot model, since its labels [{', '.join(labels[:8])}] lack `entailment`"
        raise InputError(f"{key}: '{name}' {fault}. Choose another{otherwise}.")
    return labels.index(ENTAILMENT)


async def classify(name: str, *texts: str | tuple[str, ...]) -> NDArray[np.float64]:
    """Return a classifier's logits for a text or a pair of texts, or with tuples a row for each.

    Calls are never joined into one batch, where a text's neighbours could change its label.
    """
    return await asyncio.get_running_loop().run_in_executor(_thread(), _logits, name, *texts)


async def unknown_share(name: str, text: str) -> float:
    """Return the share of a text's words that a classifier's vocabulary does not hold whole."""

    def share() -> float:
        pieces = [len(_loaded(name)[0].tokenize(f" {word}")) for word in re.findall(r"[^\W\d_]+", text.lower())]
        return sum(count > 1 for count in pieces) / max(len(pieces), 1)

    return await asyncio.get_running_loop().run_in_executor(_thread(), share)


@cache
def _thread() -> ThreadPoolExecutor:
    """Return the one thread in which a process runs its classifiers."""
    return ThreadPoolExecutor(1)


@cache
def _loaded(name: str) -> tuple[Any, Any]:
    return load_encoder(fetch_encoder(name, "A classifier")[0], "AutoModelForSequenceClassification")


@lru_cache(maxsize=16384)
def _logits(name: str, *texts: str | tuple[str, ...]) -> NDArray[np.float64]:
    import torch

    tokenizer, model = _loaded(name)
    batch = [[text] if isinstance(text, str) else list(text) for text in texts]
    inputs = tokenizer(*batch, truncation=True, padding=True, return_tensors="pt")
    with torch.inference_mode():
        return np.asarray(model(**inputs).logits.tolist())
