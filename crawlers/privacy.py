"""Keyed pseudonyms for account names. The key stays outside the corpus."""

import hmac
import os
import re
import secrets

import filelock

from storage.files import config_dir

_MENTION = re.compile(r"\bu/([\w-]{3,20})")


class Pseudonyms:
    """Gives each account name the same pseudonym for as long as the key is the same."""

    def __init__(self) -> None:
        self._key = (os.environ.get("THREADSIM_PSEUDONYM_KEY") or _stored_key()).encode()

    def of(self, name: str) -> str:
        """Return an account's pseudonym. Letter case is ignored, as Reddit ignores it."""
        return "p_" + hmac.digest(self._key, name.lower().encode(), "sha256")[:8].hex()

    def within(self, text: str) -> str:
        """Replace the `u/` mentions in a text."""
        return _MENTION.sub(lambda mention: f"u/{self.of(mention[1])}", text)


def _stored_key() -> str:
    path = config_dir() / "pseudonym.key"
    with filelock.FileLock(path.with_suffix(".lock")):
        if not path.exists():
            path.touch(mode=0o600)
            path.write_text(secrets.token_hex(32))
        return path.read_text().strip()
