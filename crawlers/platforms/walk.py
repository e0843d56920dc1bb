"""What the crawl of a public API is given, and what it has found so far."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from crawlers.assembly.items import Writing
from crawlers.fetch.public_api import Answer, PublicApi
from crawlers.tally import Progress, Tally

LONGEST_HISTORY = 1_000
"""Items of one user."""

Reading = Callable[[Any, Tally], Iterator[Writing]]
"""Finds a platform's posts and comments in a JSON value."""


@dataclass(frozen=True)
class Wanted:
    """What to fetch, as the user wrote it."""

    communities: Sequence[str] = ()
    users: Sequence[str] = ()
    threads: Sequence[str] = ()
    sort: str = "hot"
    posts: int = 100
    """Of each community."""


@dataclass
class Walk:
    """One crawl."""

    api: PublicApi
    read: Reading
    tally: Tally
    progress: Progress
    found: dict[str, Writing] = field(default_factory=dict)

    def get(self, subject: str, path: str, **parameters: str | int) -> Answer:
        """Keep an answer's posts and comments. A refusal is counted against the subject, and gives an empty answer."""
        answer = self.api.get(path, **parameters)
        if "error" in answer:
            self.tally.left_out[f"{subject}_refused"] += 1
            if subject in ("community", "user"):
                self.tally.warn(f"The server refuses a {subject}, with: {answer['error']!s:.100}.")
            return {}
        for writing in self.read(answer, self.tally):
            if writing.author_id or writing.id not in self.found:
                self.found[writing.id] = writing
        return answer

    def shown(self, task: str, names: Sequence[Any]) -> Iterator[Any]:
        """Yield the names once each, with a progress bar."""
        unique = list(dict.fromkeys(names))
        for done, name in enumerate(unique):
            self.progress(task, done, len(unique))
            yield name
            self.progress(task, done + 1, len(unique))
