"""This machine's cache of a local model's vectors. It holds hashes and vectors, and no text."""

import sqlite3
from contextlib import suppress
from typing import Any

from storage.files import cache_dir

CACHE_FILE = "embeddings.sqlite"


class VectorCache:
    """Opened on first use. Whatever is wrong with it costs only time, and one that is damaged is made anew."""

    def __init__(self) -> None:
        self._path = cache_dir() / CACHE_FILE
        self._db: sqlite3.Connection | None = None

    def get(self, key: bytes) -> bytes | None:
        """Return the vector under a key, if there is one."""
        row = self._execute("SELECT vector FROM vectors WHERE key = ?", key)
        return row[0] if row and isinstance(row[0], bytes) else None

    def put(self, key: bytes, vector: bytes) -> None:
        """Keep a vector."""
        self._execute("REPLACE INTO vectors VALUES (?, ?)", key, vector)

    def close(self) -> None:
        """Let go of the file."""
        if self._db:
            self._db.close()
        self._db = None

    def _execute(self, statement: str, *values: bytes) -> Any:
        try:
            return self._opened().execute(statement, values).fetchone()
        except sqlite3.OperationalError:  # It is locked, or the disk is full.
            return None
        except sqlite3.DatabaseError:
            self.close()
            for suffix in ("", "-journal"):
                with suppress(OSError):
                    self._path.with_name(CACHE_FILE + suffix).unlink()
            return None

    def _opened(self) -> sqlite3.Connection:
        if not self._db:
            self._db = sqlite3.connect(self._path, isolation_level=None, timeout=2)
            # A cluster may share this folder, and a write-ahead log works on one host only.
            self._db.executescript(
                "PRAGMA synchronous = OFF; PRAGMA journal_mode = TRUNCATE;"
                "CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)"
            )
        return self._db
