"""The list of folders that were made from a corpus, so that `forget` can name those that hold a text."""

import json
import logging
from contextlib import suppress
from pathlib import Path

import filelock

from storage.errors import InputError
from storage.files import config_dir

FORMAT_VERSION = 1
_LIST = "runs.jsonl"

log = logging.getLogger("threadsim")


def register_run(folder: Path) -> None:
    """Note a run folder, or any file or folder made from users' text. Failing to is no reason to stop the work."""
    place = folder.resolve()
    try:
        path = config_dir() / _LIST
        with filelock.FileLock(path.with_suffix(".lock"), timeout=10):
            if place not in registered_runs():
                with path.open("a", encoding="utf-8") as stream:
                    print(json.dumps({"format_version": FORMAT_VERSION, "path": str(place)}), file=stream)
    except (OSError, InputError) as error:
        log.warning(f"`forget` will not know of {folder}, because the list of runs cannot be written: {error}")


def registered_runs() -> list[Path]:
    """Return all that was ever noted, oldest first. Some may have been moved or deleted since."""
    path, places = config_dir() / _LIST, []
    for line in path.read_bytes().splitlines() if path.exists() else []:
        with suppress(ValueError, KeyError, TypeError):
            places.append(Path(json.loads(line)["path"]))
    return places
