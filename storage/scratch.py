"""Temporary folders that do not outlast a killed process: the next one to make a folder clears them."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

_LOCK = ".threadsim-lock"
_MARK = ".threadsim-scratch"


@contextmanager
def scratch_folder(parent: Path | str | None = None, prefix: str = "threadsim-") -> Iterator[Path]:
    """Yield a new folder in `parent`, by default the system's for temporary files, and delete it afterwards."""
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
