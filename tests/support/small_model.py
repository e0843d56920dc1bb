"""A real, trained model that is small enough for the tests."""

import json
import warnings

from agents.models.local.weights import fetch_weights
from storage.errors import InputError
from tests.support.runs import SMALL_MODEL

_PLAIN_MODEL = "distilbert/distilgpt2"
_CHAT = "{% for m in messages %}{{ m.content }}\n\n{% endfor %}Answer:"


def small_chat_model(folder):
    """Return the smallest chat model's name; or, where a mirror of the hub lacks it, a plain model with a template."""
    try:
        fetch_weights(SMALL_MODEL)
    except InputError:
        warnings.warn(f"The hub does not have {SMALL_MODEL}, so the tests use {_PLAIN_MODEL}.", stacklevel=1)
    else:
        return SMALL_MODEL
    for file in fetch_weights(_PLAIN_MODEL).iterdir():
        if file.name != "tokenizer_config.json":
            (folder / file.name).symlink_to(file)
    (folder / "tokenizer_config.json").write_text(json.dumps({"chat_template": _CHAT, "eos_token": "<|endoftext|>"}))
    return str(folder)
