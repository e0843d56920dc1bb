"""Threadsim's own folders, its list of runs, and the file operations that every folder format shares."""

import hashlib
import json
import logging
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NoReturn

import filelock

from storage.errors import InputError
from storage.inputs.encodings import read_bytes

_RUN_LIST_VERSION = 1
_RUN_LIST = "runs.jsonl"
_LOCK = ".threadsim-lock"
_MARK = ".threadsim-scratch"

log = logging.getLogger("threadsim")


def cache_dir() -> Path:
    """Return the folder of converted models, embeddings and downloads. Deleting it costs only time."""
    return _own_folder("THREADSIM_CACHE", "XDG_CACHE_HOME", ".cache")


def config_dir() -> Path:
    """Return the folder of the pseudonym key and the list of runs."""
    return _own_folder("THREADSIM_HOME", "XDG_CONFIG_HOME", ".config")


def crawls_dir() -> Path:
    """Return the folder of unfinished crawls."""
    folder = cache_dir() / "crawls"
    folder.mkdir(exist_ok=True)
    return folder


def _own_folder(variable: str, xdg_variable: str, fallback: str) -> Path:
    parent = Path(os.environ.get(xdg_variable) or Path.home() / fallback)
    folder = Path(os.environ.get(variable) or parent / "threadsim")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot create {folder}: {error.strerror}. Set {variable} to another.") from None
    return folder


def files_under(path: Path) -> list[Path]:
    """Return the file itself, or a folder's visible files at any depth, in a fixed order."""
    if not path.is_dir():
        return [path]
    found = (file for file in path.rglob("*") if file.is_file())
    return sorted(f for f in found if not any(p.startswith(".") for p in f.relative_to(path).parts))


def content_hash(path: Path) -> str:
    """Return a hash of what a file or folder holds, whatever its name and place.

    Of a run only the tables count, since exports and a new report may join them.
    """
    digest = hashlib.sha256()
    for file in sorted(path.glob("*.parquet")) if (path / "run.json").is_file() else files_under(path):
        with file.open("rb") as stream:
            digest.update(hashlib.file_digest(stream, "sha256").digest())
    return digest.hexdigest()[:16]


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` once it is written whole."""
    scratch = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_manifest(path: Path, manifest: Mapping[str, Any]) -> None:
    """Write a folder's JSON description, all or nothing."""
    with replacing(path) as scratch:
        scratch.write_text(json.dumps(manifest, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


class _Manifest(dict[str, Any]):
    """Names the damaged file where a key that Threadsim writes is asked for in vain."""

    path: Path

    def __missing__(self, key: str) -> NoReturn:
        raise InputError(f"{self.path} is damaged, or was not written by Threadsim: it has no `{key}`.")


def read_manifest(path: Path, *, newest: int) -> dict[str, Any]:
    """Read a folder's JSON description. A damaged one is refused, and one whose format is above `newest`."""
    try:
        manifest = _Manifest(json.loads(read_bytes(path)))
        manifest.path = path
        version = int(manifest["format_version"])
    except (ValueError, TypeError, OverflowError, RecursionError):
        raise InputError(f"{path} is damaged, or was not written by Threadsim.") from None
    check_format(path, version, newest=newest)
    return manifest


def check_format(path: Path, version: int, *, newest: int) -> None:
    """Refuse, by name, a format that a later release wrote."""
    if version > newest:
        raise InputError(
            f"{path} has format version {version}, and this Threadsim reads up to {newest}. "
            "Upgrade Threadsim to open it."
        )


def register_run(*made: Path) -> None:
    """Note run folders, or any files or folders made from users' text. Failing to is no reason to stop the work."""
    try:
        path = config_dir() / _RUN_LIST
        with filelock.FileLock(path.with_suffix(".lock"), timeout=10), path.open("a", encoding="utf-8") as stream:
            for place in sorted({place.resolve() for place in made}.difference(registered_runs())):
                print(json.dumps({"format_version": _RUN_LIST_VERSION, "path": str(place)}), file=stream)
    except (OSError, InputError) as error:
        log.warning(f"`forget` will not know of {made[0]}, because the list of runs cannot be written: {error}")


def registered_runs() -> list[Path]:
    """Return all that was ever noted, oldest first. Some may have been moved or deleted since."""
    path, places = config_dir() / _RUN_LIST, []
    for line in path.read_bytes().splitlines() if path.exists() else []:
        with suppress(ValueError, KeyError, TypeError):
            places.append(Path(json.loads(line)["path"]))
    return places


@contextmanager
def scratch_folder(parent: Path | str | None = None, prefix: str = "threadsim-") -> Iterator[Path]:
    """Yield a new folder in `parent`, by default the system's for temporary files, and delete it afterwards.

    Those that killed processes have left there are cleared first.
    """
    _clear_abandoned(Path(parent or tempfile.gettempdir()))
    with (
        tempfile.TemporaryDirectory(prefix=prefix, dir=parent, ignore_cleanup_errors=True) as name,
        filelock.FileLock(Path(name, _LOCK), thread_local=False),
    ):
        # The system lets go of a lock when its process dies. The mark comes second, so a new folder is never taken.
        Path(name, _MARK).touch()
        yield Path(name)


def _clear_abandoned(parent: Path) -> None:
    with suppress(OSError):
        for folder in list(parent.iterdir()):
            # A lock that is held raises TimeoutError, and another user's folder PermissionError.
            with suppress(OSError):
                if (folder / _MARK).is_file() and not folder.is_symlink():
                    with filelock.FileLock(folder / _LOCK, timeout=0):
                        shutil.rmtree(folder, ignore_errors=True)
