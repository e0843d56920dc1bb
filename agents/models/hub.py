"""Fetches models' files from Hugging Face. What is already on disk is used without asking the hub."""

from collections.abc import Sequence
from pathlib import Path

from storage.errors import InputError


def fetch(name: str, required: str, others: Sequence[str] = ()) -> Path:
    """Return a folder with a model's files.

    Args:
        name: A Hugging Face repository, or a folder.
        required: A pattern for the file that the model must have.
        others: Patterns for further files to download with it.

    Raises:
        InputError: There is no such model, it lacks the required file, or the hub cannot be reached.
    """
    folder = Path(name).expanduser() if Path(name).expanduser().is_dir() else _snapshot(name, required, others)
    if not any(folder.glob(required)):
        raise InputError(f"The model '{name}' has no {required}, which Threadsim needs. Choose another.")
    return folder


def _snapshot(name: str, required: str, others: Sequence[str]) -> Path:
    from huggingface_hub import constants, snapshot_download

    repository = Path(constants.HF_HUB_CACHE, f"models--{name.replace('/', '--')}")
    if (main := repository / "refs" / "main").is_file():
        cached = repository / "snapshots" / main.read_text().strip()
        if any(cached.glob(required)) and not any(repository.glob("blobs/*.incomplete")):
            return cached
    try:
        # The required file comes last, so that its presence shows that the rest is there.
        if others:
            snapshot_download(name, allow_patterns=list(others))
        return Path(snapshot_download(name, allow_patterns=[required]))
    except Exception as error:  # The hub's client raises the errors of several HTTP libraries.
        raise InputError(
            f"Cannot get the model '{name}' from Hugging Face ({type(error).__name__}). Check its name, "
            "your connection, and for a gated model HF_TOKEN; or name a folder that holds it."
        ) from None
