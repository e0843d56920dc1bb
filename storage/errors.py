"""The errors that users see as one plain message, each with its exit status."""

import difflib
from collections.abc import Iterable
from pathlib import Path


class ThreadsimError(Exception):
    """An error whose message names the cause and the mend."""

    exit_status = 1


class InputError(ThreadsimError):
    """A file, key, flag or service that the user named cannot be used."""

    exit_status = 2


class RunStoppedError(ThreadsimError):
    """The work stopped early, lost nothing, and goes on when the same command is run again."""

    exit_status = 3


def suggest(name: str, valid: Iterable[str], *, most: int = 25) -> str:
    """Return a sentence that points from a wrong name to the nearest valid one, or else lists them."""
    names = sorted(valid)
    if nearest := difflib.get_close_matches(name.lower(), names, n=1):
        return f"Did you mean '{nearest[0]}'?"
    return f"Choose from: {', '.join(names[:most])}{f', and {len(names) - most:,} more' if len(names) > most else ''}."


def suggest_file(path: Path, pattern: str = "[!.]*") -> str:
    """Return the same for a path that does not exist, from the files beside it; or nothing, if there are none."""
    siblings = [file.name for file in path.parent.glob(pattern)]
    return suggest(path.name, siblings) if siblings else ""
