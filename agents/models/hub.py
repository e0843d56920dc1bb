"""Fetches models' files from Hugging Face. What is already on disk is used without asking the hub."""

import importlib.util
import logging
import re
from collections.abc import Sequence
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from storage.errors import InputError

_PART = re.compile(r"(.+)-\d+-of-(\d+)(\.\w+)")

log = logging.getLogger("threadsim")


def require_packages(packages: Sequence[str], extra: str, user: str, otherwise: str = "") -> None:
    """Raise an `InputError` that names the extra, if one of its packages is missing. `user` says what needs it."""
    if not all(map(importlib.util.find_spec, packages)):
        mend = f"In Threadsim's folder, run: pip install '.[{extra}]'. {otherwise}"
        raise InputError(f"{user} needs the extra `{extra}`. {mend}".strip())


def fetch(name: str, required: str, others: Sequence[str] = ()) -> Path:
    """Return the folder of a model, which `name` gives as a folder or as a Hugging Face repository.

    `required` is a pattern for the file that it must have, and `others` are patterns for files to download with it.
    """
    folder = Path(name).expanduser() if Path(name).expanduser().is_dir() else _snapshot(name, required, others)
    if not (folder and any(folder.glob(required))):
        raise InputError(f"The model '{name}' has no {required}, which Threadsim needs. Choose another.")
    if missing := _missing_parts(folder, required):
        raise InputError(f"The model '{name}' lacks {missing[0]}. Copy or download it again.")
    return folder


def _missing_parts(folder: Path, required: str) -> list[str]:
    """Weights in several files say in their names how many there are. An interrupted download leaves no other sign."""
    sets = {part.groups() for file in folder.glob(required) if (part := _PART.fullmatch(file.name))}
    names = (f"{stem}-{n + 1:0{len(count)}}-of-{count}{end}" for stem, count, end in sets for n in range(int(count)))
    return sorted(name for name in names if not (folder / name).exists())


def _snapshot(name: str, required: str, others: Sequence[str]) -> Path | None:
    from huggingface_hub import constants

    repository = Path(constants.HF_HUB_CACHE, f"models--{name.replace('/', '--')}")
    if (main := repository / "refs" / "main").is_file():
        cached = repository / "snapshots" / main.read_text().strip()
        if any(cached.glob(required)) and not _missing_parts(cached, required):
            return cached
    return _download(name, required, others)


def _download(name: str, required: str, others: Sequence[str]) -> Path | None:
    from huggingface_hub import hf_hub_download, list_repo_files
    from huggingface_hub.utils.tqdm import tqdm

    class NoBar(tqdm):
        def __init__(self, *given: Any, **options: Any) -> None:
            super().__init__(*given, **options | {"disable": True})  # type: ignore[no-untyped-call]

    what = f"the vocabulary of {name}" if required == "tokenizer.json" else name
    log.info("Downloading %s from Hugging Face. That happens once, and may take minutes.", what)
    try:
        # Files are asked for by name, since some mirrors cannot list those of a commit, as `snapshot_download` does.
        listed = list_repo_files(name)
        if needed := [file for file in listed if fnmatch(file, required)]:
            # The required file comes last, so that its presence shows that the rest is there.
            for file in [*(file for file in listed if any(fnmatch(file, other) for other in others)), *needed]:
                path = Path(hf_hub_download(name, file, tqdm_class=NoBar))
            return path.parents[needed[-1].count("/")]
    except Exception as error:  # The hub's client raises the errors of several HTTP libraries.
        raise InputError(
            f"Cannot get the model '{name}' from Hugging Face ({type(error).__name__}). Check its name, "
            "your connection, and for a gated model HF_TOKEN; or name a folder that holds it."
        ) from None
    return None
