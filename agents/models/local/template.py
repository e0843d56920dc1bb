"""What a local model does alike with and without adapters: how a chat becomes tokens, and how it samples."""

import json
import os
import re
from pathlib import Path
from typing import Any

import tokenizers
from jinja2 import TemplateError, Undefined

from agents.models.chat import Message
from agents.sandbox import Template
from storage.errors import InputError


class ChatTemplate:
    """A model's tokenizer and chat template, read from its folder without importing transformers."""

    def __init__(self, folder: Path) -> None:
        config = json.loads((folder / "tokenizer_config.json").read_bytes())
        separate = folder / "chat_template.jinja"
        source = separate.read_text("utf-8") if separate.exists() else config.get("chat_template")
        if not isinstance(source, str):
            raise InputError(f"The model in {folder} has no chat template. Choose an instruction-tuned one.")
        self.tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._marks = {name: _content(config.get(name)) for name in ("bos_token", "eos_token")}
        self.end = self._marks["eos_token"]
        self._template = Template(source, Undefined)
        special = {i: t.content for i, t in self.tokenizer.get_added_tokens_decoder().items() if t.special}
        self.end_ids = sorted(special)
        self._special = re.compile("|".join(map(re.escape, special.values())) or "(?!)")

    def render(self, messages: list[Message]) -> str:
        """Return the prompt, up to where the answer begins."""
        safe = [{**message, "content": self.as_text(message["content"])} for message in messages]
        try:
            return self._template.render(
                {"messages": safe, "add_generation_prompt": True, "enable_thinking": False, **self._marks}
            )
        except TemplateError as error:
            raise InputError(f"The local model's chat template refuses Threadsim's prompts: {error}") from None

    def as_text(self, text: str) -> str:
        """Break up any control token in a text, so that it stays text."""
        return self._special.sub(lambda token: f"{token[0][0]} {token[0][1:]}", text)

    def ids(self, text: str) -> list[int]:
        """Return the numbers of a text's tokens."""
        return list(self.tokenizer.encode(text, add_special_tokens=False).ids)

    def tokens(self, text: str) -> list[str]:
        """Split a text into the model's tokens."""
        return list(self.tokenizer.encode(text, add_special_tokens=False).tokens)


def _content(token: Any) -> str:
    return str(token["content"] if isinstance(token, dict) else token or "")


TOP_K = 40  # Nucleus sampling over the whole vocabulary would cost more than a small model's own step.
REPETITION_PENALTY = 1.1
_MOST_THREADS = 8


def threads(sharers: int = 1) -> int:
    """Return how many threads a model may use, where several share the machine's cores."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return int(os.environ.get("THREADSIM_THREADS", max(1, min(_MOST_THREADS, cores // sharers))))
