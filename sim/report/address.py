"""Where in the report a reader is. The page keeps it after the `#`, so Back and bookmarks work."""

from dataclasses import dataclass
from typing import Self
from urllib.parse import parse_qsl, urlencode

from storage.errors import InputError

HOME = "results"


@dataclass(frozen=True)
class Address:
    """A view, and what it shows."""

    view: str = HOME
    place: int = 0
    """Which of the run's variants and seeds, counted together."""
    key: str = ""
    """The one thread, agent or other item; empty for the list of them."""
    start: int = 0
    """How many rows are skipped."""
    find: str = ""
    """Words that the list is narrowed to."""

    def __str__(self) -> str:
        given = {name: value for name, value in vars(self).items() if value and name != "view"}
        return f"{self.view}?{urlencode(given)}" if given else self.view

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read what `str` wrote.

        Raises:
            InputError: It is no address.
        """
        view, _, query = text.partition("?")
        given = dict(parse_qsl(query))
        place, start = (given.get(name, "0") for name in ("place", "start"))
        if not all(number.isdecimal() and len(number) < 10 for number in (place, start)):
            raise InputError("This run has no such page.")
        return cls(view or HOME, int(place), given.get("key", ""), int(start), given.get("find", ""))
