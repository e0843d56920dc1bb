"""A local model's files: downloaded, converted once, and read for its tokenizer and chat template."""

import hashlib
import logging
import os
import re
import subprocess
import sys
import tempfile
from datetime import date
from pathlib import Path

import filelock
from jinja2 import TemplateError

from agents.draws import digest
from agents.models import Message
from agents.models.hub import fetch, require_packages
from agents.settings.model import ModelSettings
from storage.errors import InputError
from storage.files import cache_dir, content_hash

_TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json", "chat_template.jinja", "generation_config.json")
_PIECES, _PIECE_BYTES = 64, 2**16
_CLOCK = re.compile(r"""strftime_now\(\s*["'](.*?)["']\s*\)""")
_FIXED_DAY = date(2024, 7, 26)
"""What a chat template prints for today, so that a prompt is the same on every day."""

TOP_K = 40  # Nucleus sampling over the whole vocabulary would cost more than a small model's own step.
REPETITION_PENALTY = 1.1
_MOST_THREADS = 8

log = logging.getLogger("threadsim")


def fetch_weights(name: str) -> Path:
    """Return the folder of a model as its makers published it."""
    return fetch(name, "model*.safetensors", ["config.json", "*.index.json", "*_map.json", *_TOKENIZER_FILES])


def converted(settings: ModelSettings) -> Path:
    """Return the folder of the model in CTranslate2's form."""
    require_extra()
    source = fetch_weights(settings.name)
    written = (file.stat().st_mtime_ns for file in sorted(source.glob("*.safetensors")))
    version = digest(str(source), *written, *filter(None, [folder_hash(settings.name)]))
    target = cache_dir() / "models" / f"{Path(settings.name).name}-{version:x}"
    if not target.exists():
        target.parent.mkdir(exist_ok=True)
        with filelock.FileLock(f"{target}.lock"):
            if not target.exists():
                log.info("Converting %s for this machine. That happens once.", settings.name)
                _convert(source, target, settings.name)
    return target


def _convert(source: Path, target: Path, name: str) -> None:
    # A process of its own gives torch's memory back when it is done.
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        output = Path(scratch, "model")
        arguments = ["--model", str(source), "--output_dir", str(output), "--quantization", "int8"]
        command = [sys.executable, "-m", "ctranslate2.converters.transformers", *arguments]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode:
            cause = "".join(done.stderr.strip().splitlines()[-1:])[:300]
            raise InputError(f"CTranslate2 cannot convert '{name}': {cause} Serve it, and use `provider: openai`.")
        output.rename(target)


class ChatTemplate:
    """A model's tokenizer and chat template."""

    def __init__(self, folder: Path) -> None:
        import transformers

        transformers.logging.set_verbosity_error()
        self._chat = transformers.PreTrainedTokenizerFast.from_pretrained(folder)
        if not isinstance(self._chat.chat_template, str):
            raise InputError(f"The model in {folder} has no chat template. Choose an instruction-tuned one.")
        self._chat.chat_template = _CLOCK.sub(lambda form: repr(_FIXED_DAY.strftime(form[1])), self._chat.chat_template)
        self.tokenizer = self._chat.backend_tokenizer
        self.tokenizer.no_truncation()
        self.tokenizer.no_padding()
        self.end: str = self._chat.eos_token or ""
        special = {i: t.content for i, t in self.tokenizer.get_added_tokens_decoder().items() if t.special}
        self.end_ids = sorted(special)
        self._special = re.compile("|".join(map(re.escape, special.values())) or "(?!)")

    def render(self, messages: list[Message]) -> str:
        """Return the prompt, up to where the answer begins."""
        safe = [{**message, "content": self.as_text(message["content"])} for message in messages]
        try:
            return str(
                self._chat.apply_chat_template(safe, tokenize=False, add_generation_prompt=True, enable_thinking=False)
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


def require_extra() -> None:
    """Raise an `InputError` that names the extra, if it is not installed."""
    otherwise = "Or use a server, with `provider: openai`."
    require_packages(("ctranslate2", "transformers", "torch"), "local", "`provider: local`", otherwise)


def require_training() -> None:
    """Raise an `InputError` that names the extra `train`, if it is not installed."""
    require_packages(("peft", "trl", "torch"), "train", "Training adapters, and running them with `provider: local`,")


def weights_hash(folder: Path) -> str:
    """Return what tells a model's weights from others, wherever they lie. It reads a few pieces of each file."""
    found = hashlib.sha256()
    for file in sorted(folder.glob("model*.safetensors")):
        with file.open("rb") as stream:
            for piece in range(_PIECES):
                stream.seek(file.stat().st_size * piece // _PIECES)
                found.update(stream.read(_PIECE_BYTES))
    return found.hexdigest()[:16]


def folder_hash(name: str) -> str | None:
    """Return what tells the content of a model's folder from what it held before; None for a model of the hub."""
    if not (folder := Path(name).expanduser()).is_dir():
        return None
    small = [folder / file for file in ("config.json", *_TOKENIZER_FILES)]
    return f"{digest(weights_hash(folder), *(content_hash(file) for file in small if file.exists())):x}"


def threads(sharers: int = 1) -> int:
    """Return how many threads a model may use, where several share the machine's cores."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return int(os.environ.get("THREADSIM_THREADS", max(1, min(_MOST_THREADS, cores // sharers))))
