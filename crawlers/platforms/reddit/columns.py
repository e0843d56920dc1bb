"""Finds the column of each field in dumps and exports, and tells comments from posts."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import chain

import polars as pl

from crawlers.assembly import items as values
from storage.errors import InputError, suggest
from storage.inputs.sheets import column_name
from storage.tables import TEXT

_OWNERS = {
    **dict.fromkeys(("comment", "comm", "commenter"), "comment"),
    **dict.fromkeys(("post", "submission", "thread"), "post"),
}
_WORDS = {
    "created_at": ("created creation posted published time timestamp date datetime", "utc gmt at on unix epoch iso"),
    "score": ("score upvotes upvote votes vote points ups", "up net total count num number of"),
    "author": ("author user username redditor poster commenter", "name display"),
    "text": ("text body content selftext message", "self full raw plain"),
    "title": ("title headline", "text"),
    "parent_id": ("parent", "id fullname"),
    "subreddit": ("subreddit community", "name display parsed"),
    "url": ("url permalink", "full"),
}
"""For each field, the words that name it, and those that may stand beside them."""
_JUDGED_VALUES = 20
_TIMES = "created_utc timestamp created_at created created_time created_date datetime date_time date_utc date time"
_AUTHORS = "author author_name username user_name user speaker redditor author_id"
_SCORES = "score ups upvotes points"
_POST_IDS = "link_id post_id submission_id thread_id conversation_id root thread"
_OF_POSTS = "post submission thread"
_OF_EITHER = ("author", "created_at", "text", "score")
"""Where a row has both `date` and `comment_posted_time`, the plain name is the other kind's."""
REDDITS_OWN = frozenset(
    {"id", "link_id", "parent_id", "author", "created_utc", "title", "selftext", "body", "score", "subreddit"}
    | {"permalink", "url", "is_self", "domain"}
)
"""The names in Reddit's API and dumps. They leave no doubt, which spares a look at their values."""
_FIELDS = ("id", "post_id", "parent_id", "author", "created_at", "title", "text", "score", "subreddit", "is_text")
"""The fields that `--columns` can name."""
_SYNONYMS = {"comment_id": "id", "author_id": "author", "community": "subreddit", "body": "text"}
_SYNONYMS |= {"parent": "parent_id", "thread": "post_id"}
Found = Mapping[str, str]
"""The column of each field."""
_OF_COMMENTS_ALONE = ("comment_id", "comment_body", "comment_text", "comment", "structure")
_KINDS = {
    **dict.fromkeys(("comment", "comments", "reply", "t1"), "comment"),
    **dict.fromkeys(("post", "posts", "submission", "thread", "t3"), "post"),
    **dict.fromkeys(("user", "redditor", "t2", "community", "subreddit", "t5"), "other"),
}


def _of(kinds: str, names: str) -> str:
    return " ".join(f"{kind}_{name}" for kind in kinds.split() for name in names.split())


_SHARED = {
    "subreddit": f"subreddit subreddit_name community {_of(_OF_POSTS, 'subreddit')} subreddit_name_prefixed",
    "url": f"permalink comment_permalink {_of(_OF_POSTS, 'url permalink')} url link",
    "retrieved": "retrieved_on retrieved_utc",
    "kind": "data_type record_type item_type content_type entry_type type kind post_type",
}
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
        "id": "post_id submission_id thread_id id thread",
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
            if key not in _FIELDS:
                raise InputError(f"--columns takes FIELD=COLUMN, and '{key}' is no field. {suggest(key, _FIELDS)}")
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
        return bool(self._usual(name) or field_of(name))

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
        holds_titles = "thread" in rows.columns and rows["thread"].str.contains(" ").any()
        unfit = {("id", "thread"), ("post_id", "thread")} if holds_titles else set()
        return {key: name for key, name in found.items() if name and (key, name) not in unfit}

    def _best(self, kind: str, key: str, rows: pl.DataFrame) -> str | None:
        """The user's choice holds. Else fitting values go before a better name, and any values before none."""
        names = self.names(kind, key)
        usual = {column: self._usual(column) for column in rows.columns}
        named = [column for name in dict.fromkeys(names) for column in usual if usual[column] == name]
        worded = [] if "" in self.chosen.get(key, ()) else [name for name in usual if self._worded(kind, key, name)]
        filled = [name for name in named + worded if rows[name].count()]
        if filled and (filled[0] in self.chosen.get(key, ()) or filled == named[:1]):
            return filled[0]
        if key in _OF_EITHER:
            filled.sort(key=lambda name: not ("_" in name and _owner_of(name) == kind))
        fitting = (name for name in filled if name in REDDITS_OWN or _could_be(key, rows[name]))
        return next(chain(fitting, (name for name in filled if name in named), named), None)

    def _worded(self, kind: str, key: str, name: str) -> bool:
        return not self._usual(name) and field_of(name) == key and (key in _SHARED or _owner_of(name) in (None, kind))

    def _usual(self, name: str) -> str | None:
        """Return the known name that differs at most in where its words part, as `parent_id` does from `parentid`."""
        return name if name in self.known else self._unparted.get(name.replace("_", ""))

    @cached_property
    def _unparted(self) -> dict[str, str]:
        return {name.replace("_", ""): name for name in sorted(self.known)}


def _owner_of(name: str) -> str | None:
    """Return `comment` or `post`, if a name says whose field it is."""
    return next((_OWNERS[word] for word in name.split("_") if word in _OWNERS), None)


@lru_cache(maxsize=4096)
def field_of(name: str) -> str | None:
    """Return the field to which every word of a name belongs. `author_flair_text` and `edited_time` have none."""
    words = set(name.split("_"))
    for key, (naming, beside) in _WORDS.items():
        if words & set(naming.split()) and words <= {*naming.split(), *beside.split(), *_OWNERS}:
            return key
    return None


def _could_be(key: str, column: pl.Series) -> bool:
    """Tell whether most of a column's first values are such as a field has."""
    cells = column.drop_nulls().head(_JUDGED_VALUES)
    if key == "created_at":
        fitting = values.parse_times(cells, values.date_order(cells)[0]).count()
    elif key == "score":
        fitting = values.scores(cells).count()
    else:
        shape = {"parent_id": r"[\w.-]{1,64}", "url": r"\S*/\S*"}.get(key, r"(?s)(?!(?i:true|false)$).+")
        fitting = sum(bool(re.fullmatch(shape, cell)) for cell in cells)
    return 2 * fitting > len(cells)


def cell(found: Found, key: str) -> pl.Expr:
    """Return a field's values, which are null if it has no column."""
    return pl.col(found[key]) if key in found else pl.lit(None, TEXT)


def post_in(url: pl.Expr) -> pl.Expr:
    """Return the id of the post to which an address leads."""
    return url.str.extract(r"(?:/comments/|//redd\.it/)([0-9a-z]+)")


def comment_in(url: pl.Expr) -> pl.Expr:
    """Return the id of the comment to which an address leads."""
    return url.str.extract(r"/comments/[^/]+/[^/]*/([0-9a-z]+)")


def kind_of_row(post: Found, comment: Found, present: Sequence[str]) -> pl.Expr:
    """Return `post`, `comment` or `other`. What a row says that it is goes before what its cells suggest."""
    alone = [name for name in present if name in _OF_COMMENTS_ALONE]
    alone += [name for name in [comment.get("text", "")] if _owner_of(name) == "comment"]
    marked = pl.any_horizontal(False, *(values.unless_missing(pl.col(name)).is_not_null() for name in alone))
    said = _said(post, comment)
    return (
        pl.when(said.is_not_null() & ~(marked & (said == "post")))
        .then(said)
        .when(~marked & _looks_like_a_post(post, comment, present))
        .then(pl.lit("post"))
        .otherwise(pl.lit("comment"))
    )


def _said(post: Found, comment: Found) -> pl.Expr:
    """Go by a column of types, the id's prefix, an address that ends in the row's own id, or the title `Comment`."""
    own, url = cell(comment, "id"), cell(comment, "url")
    words = (cell(comment, "kind").str.to_lowercase(), own.str.extract(r"^(t[1235])_"))
    addressed = comment_in(url) == values.bare_id(own)
    labelled = (cell(post, "title").str.to_lowercase() == "comment") & post_in(url).ne_missing(values.bare_id(own))
    named = (word.replace_strict(_KINDS, default=None, return_dtype=TEXT) for word in words)
    return pl.coalesce(*named, pl.when(addressed | labelled).then(pl.lit("comment")))


def _looks_like_a_post(post: Found, comment: Found, present: Sequence[str]) -> pl.Expr:
    """Where there are titles, a row is a post, unless it is a comment that repeats its post's title."""
    own, thread = (values.bare_id(values.unless_missing(cell(comment, key))) for key in ("id", "post_id"))
    row_number = own.str.contains(r"^\d{1,4}$")
    in_another = ((own != thread) & ~row_number).fill_null(False)
    said_as_comment = cell(comment, "text").is_not_null() & (comment.get("text") != post.get("text"))
    titled = cell(post, "title").is_not_null() | (~said_as_comment & ("title" in post or "selftext" in present))
    return titled & values.unless_missing(cell(comment, "parent_id")).is_null() & ~in_another
