"""The names under which dumps, scripts and exports keep each field."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain

import polars as pl

from crawlers.platforms.reddit.wording import could_be, field_of, owner_of
from storage.errors import InputError, suggest
from storage.inputs.sheets import column_name

_TIMES = "created_utc timestamp created_at created created_time created_date datetime date_time date_utc date time"
_AUTHORS = "author author_name username user_name user speaker redditor author_id"
_SCORES = "score ups upvotes points"
_POST_IDS = "link_id post_id submission_id thread_id conversation_id root"


def _of(kinds: str, names: str) -> str:
    return " ".join(f"{kind}_{name}" for kind in kinds.split() for name in names.split())


_OF_POSTS = "post submission thread"
_SHARED = {
    "subreddit": f"subreddit subreddit_name community {_of(_OF_POSTS, 'subreddit')} subreddit_name_prefixed",
    "url": f"permalink comment_permalink {_of(_OF_POSTS, 'url permalink')} url link",
    "retrieved": "retrieved_on retrieved_utc",
    "kind": "data_type record_type item_type content_type entry_type type kind post_type",
}
_OF_EITHER = ("author", "created_at", "text", "score")
"""Where a row has both `date` and `comment_posted_time`, the plain name is the other kind's."""
_NAMES = {
    "comment": {
        "id": "comment_id id",
        "post_id": _POST_IDS,
        "parent_id": "parent_id comment_parent_id parent_comment_id parent reply_to in_reply_to",
        "author": f"{_of('comment', _AUTHORS)} commenter {_AUTHORS}",
        "created_at": f"{_of('comment', _TIMES)} comm_date {_TIMES}",
        "text": "comment_body comment_text body comment text content",
        "score": f"{_of('comment', _SCORES)} {_SCORES}",
        "position": "structure",
        **_SHARED,
    },
    "post": {
        "id": "post_id submission_id thread_id id",
        "author": f"{_of(_OF_POSTS, _AUTHORS)} {_AUTHORS}",
        "created_at": f"{_of(_OF_POSTS, _TIMES)} {_TIMES}",
        "title": f"{_of(_OF_POSTS, 'title')} title",
        "text": f"selftext self_text {_of(_OF_POSTS, 'selftext text body content')} text body content",
        "score": f"{_of(_OF_POSTS, _SCORES)} {_SCORES}",
        "is_text": "is_self is_text",
        "domain": "domain",
        **_SHARED,
    },
}

REDDITS_OWN = frozenset(
    {"id", "link_id", "parent_id", "author", "created_utc", "title", "selftext", "body", "score", "subreddit"}
    | {"permalink", "url", "is_self", "domain"}
)
"""The names in Reddit's API and dumps. They leave no doubt, which spares a look at their values."""
FIELDS = ("id", "post_id", "parent_id", "author", "created_at", "title", "text", "score", "subreddit", "is_text")
"""The fields that `--columns` can name."""
_SYNONYMS = {"comment_id": "id", "author_id": "author", "community": "subreddit", "parent": "parent_id", "body": "text"}


@dataclass(frozen=True)
class Columns:
    """Where to look for each field: under the user's names, the usual ones, and others that have its words."""

    chosen: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """By field. An empty name says that the files have no such column."""

    @classmethod
    def parse(cls, assignments: Iterable[str]) -> "Columns":
        """Read `--columns`, such as `text=Inhalt,author=Wer`."""
        chosen: dict[str, tuple[str, ...]] = {}
        for assignment in (part for given in assignments for part in given.split(",") if part.strip()):
            key, equals, column = assignment.partition("=")
            key, column = _SYNONYMS.get(column_name(key), column_name(key)), column_name(column)
            if not equals:
                raise InputError(f"--columns takes FIELD=COLUMN, such as text=message, not '{assignment}'.")
            if key not in FIELDS:
                raise InputError(f"--columns takes FIELD=COLUMN, and '{key}' is no field. {suggest(key, FIELDS)}")
            if {"ip", "ipaddress", "ipv4", "ipv6"}.intersection(column.split("_")):
                raise InputError(f"--columns names '{column}', and columns of IP addresses are never read.")
            chosen[key] = (*chosen.get(key, ()), column)
        return cls(chosen)

    @cached_property
    def known(self) -> frozenset[str]:
        """The user's names and the usual ones."""
        return frozenset(name for kind, fields in _NAMES.items() for key in fields for name in self.names(kind, key))

    def reads(self, name: str) -> bool:
        """Tell whether a column may hold a field. No other column is read."""
        return name in self.known or self._usual(name) in self.known or field_of(name) is not None

    def names(self, kind: str, key: str) -> list[str]:
        """Return the names of a field of a `post` or a `comment`, best first."""
        chosen = self.chosen.get(key, ())
        if (kind, key) == ("post", "id"):
            chosen = (*self.chosen.get("post_id", ()), *chosen)
        taken = {name for names in self.chosen.values() for name in names}
        usual = [] if "" in chosen else _NAMES[kind].get(key, "").split()
        return [*filter(None, chosen), *(name for name in usual if name not in taken)]

    def find(self, kind: str, rows: pl.DataFrame) -> dict[str, str]:
        """Return the column of each field that has one."""
        found = {key: self._best(kind, key, rows) for key in _NAMES[kind]}
        if kind == "comment" and {"comm_date", "user"} <= set(rows.columns):
            found["author"] = "user"  # In RedditExtractoR 2, `author` is the post's.
        if found["created_at"] == "date" and "time" in rows.columns and rows["time"].count():
            found["clock"] = "time"
        return {key: name for key, name in found.items() if name}

    def _best(self, kind: str, key: str, rows: pl.DataFrame) -> str | None:
        """The user's choice holds. Else fitting values go before a better name, and any values before none."""
        names = self.names(kind, key)
        usual = {column: self._usual(column) for column in rows.columns}
        named = [column for name in dict.fromkeys(names) for column in usual if usual[column] == name]
        worded = [] if "" in self.chosen.get(key, ()) else self._worded(kind, key, rows.columns)
        filled = [name for name in named + worded if rows[name].count()]
        if filled and (filled[0] in self.chosen.get(key, ()) or filled == named[:1]):
            return filled[0]
        if key in _OF_EITHER:
            filled.sort(key=lambda name: not ("_" in name and owner_of(name) == kind))
        fitting = (name for name in filled if name in REDDITS_OWN or could_be(key, rows[name]))
        return next(chain(fitting, (name for name in filled if name in named), named), None)

    def _worded(self, kind: str, key: str, present: list[str]) -> list[str]:
        unusual = (name for name in present if self._usual(name) not in self.known)
        return [
            name for name in unusual if field_of(name) == key and (key in _SHARED or owner_of(name) in (None, kind))
        ]

    def _usual(self, name: str) -> str:
        """Return the known name that differs only in where its words part, as `parent_id` does from `parentid`."""
        return name if name in self.known else self._unparted.get(name.replace("_", ""), name)

    @cached_property
    def _unparted(self) -> dict[str, str]:
        return {name.replace("_", ""): name for name in sorted(self.known)}
