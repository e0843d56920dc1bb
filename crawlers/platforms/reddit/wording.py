"""What a column holds, as the words of its name and its values show it."""

import re
from functools import lru_cache

import polars as pl

from crawlers.assembly import values
from crawlers.assembly.times import parse_times, proven_order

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


def owner_of(name: str) -> str | None:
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


def could_be(key: str, column: pl.Series) -> bool:
    """Tell whether most of a column's first values are such as a field has."""
    cells = column.drop_nulls().head(_JUDGED_VALUES)
    if key == "created_at":
        fitting = parse_times(cells, proven_order(cells)).count()
    elif key == "score":
        fitting = values.scores(cells).count()
    else:
        shape = {"parent_id": r"[\w.-]{1,64}", "url": r"\S*/\S*"}.get(key, r"(?s)(?!(?i:true|false)$).+")
        fitting = sum(bool(re.fullmatch(shape, cell)) for cell in cells)
    return 2 * fitting > len(cells)
