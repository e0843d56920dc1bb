"""The limits on a user's file: how large it may be to be read whole, and how far it may expand."""

from pathlib import Path

from storage.errors import InputError

MOST_BYTES = 256 * 2**20
_MOST_TIMES = 200
"""Far above Reddit's dumps, which expand about ten times."""
_HARMLESS_BYTES = 32 * 2**20
_BYTES_PER_ROW = 100
"""What a row costs at least, however short it is."""


def read_bytes(path: Path, most: int = MOST_BYTES) -> bytes:
    """Return all of a user's file, unless it has more than `most` bytes."""
    with within_limit(path, most).open("rb") as file:
        content = file.read(most + 1)
    within_limit(path, most, read=len(content))
    return content


def within_limit(path: Path, most: int = MOST_BYTES, *, read: int = 0) -> Path:
    """Return a path, unless it is a file of more than `most` bytes. A pipe shows that only by what is `read`."""
    if max(path.stat().st_size, read) > most:
        raise InputError(f"{path} is larger than the limit of {most >> 20} MiB. Is it the file that you mean?")
    return path


def check_expansion(path: Path, packed: int, *, unpacked: int = 0, rows: int = 0) -> None:
    """Refuse a file of which `packed` bytes give so many bytes or rows that they must be one row over and over."""
    if max(unpacked, rows * _BYTES_PER_ROW) > _HARMLESS_BYTES + _MOST_TIMES * packed:
        raise InputError(
            f"{path} unpacks to more than {_MOST_TIMES} times its size, which real data does not. "
            "If you trust it, unpack it yourself, and name the unpacked file."
        )
