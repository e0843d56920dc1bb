"""Hugging Face encoders, for classifiers and BERTScore. They need the extra `local`."""

import importlib.util
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from agents.models.hub import fetch
from storage.errors import InputError

_MOST_TOKENS = 512

_TONE = {"positive": 0, "pos": 0, "neutral": 1, "neu": 1, "negative": 2, "neg": 2}
_STANCE = {"agree": 0, "agreement": 0, "favor": 0, "neutral": 1, "none": 1, "disagree": 2, "against": 2}
_ENTAILMENT = {"entailment": 0, "neutral": 1, "contradiction": 2}
_HYPOTHESES = tuple(f"The sentiment of this comment is {tone}." for tone in ("positive", "neutral", "negative"))
_SURE = 0.95
_USER = "The instrument `classifier`"


def fetch_encoder(name: str, user: str) -> tuple[Path, dict[str, Any]]:
    """Return an encoder's folder and configuration. `user` says what needs it, in the message of an error."""
    if not all(importlib.util.find_spec(package) for package in ("transformers", "torch")):
        raise InputError(f"{user} needs the extra `local`. In Threadsim's folder, run: pip install '.[local]'.")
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


@cache
def classifier_thread() -> ThreadPoolExecutor:
    """Return the one thread in which a process runs its classifiers."""
    return ThreadPoolExecutor(1)


def labels_of(config: dict[str, Any]) -> list[str]:
    """Return a classifier's labels, in the order of its outputs."""
    named = config.get("id2label", {})
    return [str(named[number]).lower() for number in sorted(named, key=int)]


def read_labels(name: str, *, stance: bool) -> tuple[list[int], bool]:
    """Return each output's place on the scale, and whether the model is one of entailment."""
    labels = labels_of(fetch_encoder(name, _USER)[1])
    for places in (_STANCE if stance else _TONE, _ENTAILMENT):
        if set(labels) <= places.keys() and {0, 2} <= {places[label] for label in labels}:
            return [places[label] for label in labels], places is _ENTAILMENT
    wanted = "agree and disagree" if stance else "positive and negative"
    raise InputError(
        f"The classifier '{name}' has the labels [{', '.join(labels[:8])}] under id2label in its config.json. "
        f"Choose one that has {wanted}, or entailment and contradiction."
    )


@cache
def _loaded(name: str) -> tuple[Any, Any]:
    return load_encoder(fetch_encoder(name, _USER)[0], "AutoModelForSequenceClassification")


def logits_of(name: str, *texts: str | tuple[str, ...]) -> NDArray[np.float64]:
    """Return a classifier's outputs for a text or a pair of texts, or with tuples a row for each."""
    import torch

    tokenizer, model = _loaded(name)
    batch = [[text] if isinstance(text, str) else list(text) for text in texts]
    with torch.inference_mode():
        return np.asarray(
            model(**tokenizer(*batch, truncation=True, padding=True, return_tensors="pt")).logits.tolist()
        )


@cache
def classifier(name: str, stance: bool) -> Callable[[str, str | None], tuple[float, ...]]:
    """Return a classifier of polarity. It reads one text at a time, so that no neighbour in a batch changes a label."""
    from scipy.special import softmax

    places, entails = read_labels(name, stance=stance)

    @lru_cache(maxsize=16384)
    def weigh(text: str, parent: str | None) -> tuple[float, ...]:
        if entails and not stance:
            return tuple(softmax(logits_of(name, (text,) * 3, _HYPOTHESES)[:, places.index(0)]).tolist())
        weights = [0.0, 0.0, 0.0]
        chances = softmax((logits_of(name, parent, text) if parent else logits_of(name, text))[0]).tolist()
        for place, chance in zip(places, chances, strict=True):
            weights[place] += chance
        if 1 not in places:  # A model with no neutral class calls a text neutral unless it is sure of a pole.
            weights[1] = _SURE
        return tuple(weights)

    return weigh
