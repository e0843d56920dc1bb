"""Keyed pseudonyms for account names. The key stays outside the corpus."""

import hmac
import os
import re
import secrets
from collections.abc import Callable
from functools import partial

import filelock
import polars as pl

from crawlers.assembly.items import changed_where
from storage.errors import InputError
from storage.files import config_dir, replacing

PSEUDONYM = re.compile(r"p_[0-9a-f]{16}")
MENTION = re.compile(
    r"(?:(?<![A-Za-z0-9])[uU]\\?/|(?:(?<=reddit\.com/)|(?<=[\s(]/)|(?<=^/))user/)"
    r"((?:\\?[A-Za-z0-9_-]){3,}|@[\w.@:-]+\w)"
)
"""`u/name` and links to profiles. Reddit's editor writes an underscore as `\\_`.

Other platforms' mentions are imported as `u/@name`, and their names may hold dots and a server.
"""


class Pseudonyms:
    """Gives each account name the same pseudonym for as long as the key is the same."""

    def __init__(self) -> None:
        self._key = (os.environ.get("THREADSIM_PSEUDONYM_KEY") or _stored_key()).encode()

    @property
    def fingerprint(self) -> str:
        """Tells two keys apart, and gives neither away."""
        return hmac.digest(self._key, b"the key itself", "sha256")[:4].hex()

    def of(self, name: str) -> str:
        """Return an account's pseudonym. Letter case is ignored, as Reddit ignores it. A pseudonym stays as it is."""
        if name.startswith("p_") and PSEUDONYM.fullmatch(name):
            return name
        return "p_" + hmac.digest(self._key, name.lower().encode(), "sha256")[:8].hex()

    def applied(self, items: pl.DataFrame) -> pl.DataFrame:
        """Replace the names in posts or comments: of authors, in mentions, and of users' own subreddits."""
        names = items["author_id"].drop_nulls().unique()
        pseudonyms = pl.Series([self.of(name) for name in names], dtype=pl.String)
        changed = with_mentions(items, lambda name: f"u/{self.of(name)}")
        if "community" in items:
            changed.append(changed_where(items["community"], "^u[_/]", lambda name: f"u_{self.of(name[2:])}"))
        return items.with_columns(pl.col("author_id").replace(names, pseudonyms), *changed)


def with_mentions(items: pl.DataFrame, reword: Callable[[str], str | None]) -> list[pl.Series]:
    """Return the titles and texts, with each mention as `reword` writes its name. With None, it stays."""

    def reworded(mention: re.Match[str]) -> str:
        return reword(mention[1].replace("\\", "").removeprefix("@")) or mention[0]

    texts = (items[name] for name in ("title", "text") if name in items)
    return [changed_where(column, r"[uU]\\?/|/user/", partial(MENTION.sub, reworded)) for column in texts]


def _stored_key() -> str:
    path = config_dir() / "pseudonym.key"
    if not path.exists():
        with filelock.FileLock(path.with_suffix(".lock")):
            if not path.exists():
                with replacing(path) as scratch:
                    scratch.touch(mode=0o600)
                    scratch.write_text(secrets.token_hex(32))
    if key := path.read_text("utf-8", "replace").strip():
        return key
    raise InputError(f"The pseudonym key {path} is empty. Restore it, or delete it to get a new one.")
