"""Removes users and items from a corpus."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from crawlers.assembly.privacy import MAY_MENTION, MENTION, PSEUDONYM, Pseudonyms, mentioned
from crawlers.assembly.values import changed_where
from storage.corpus import Corpus, changing, write_corpus
from storage.errors import InputError

_DELETED = "[deleted]"


@dataclass(frozen=True)
class Forgotten:
    """What was removed, as it stood before, so that its copies can be looked for."""

    posts: pl.DataFrame
    comments: pl.DataFrame
    authors: frozenset[str]
    """As the corpus named them."""
    mentioning: int
    """How many texts of others lost a mention."""
    sources: list[str]


def forget(folder: Path, users: Collection[str], items: Iterable[str]) -> Forgotten:
    """Blank all that some users wrote, the mentions of them, and some posts and comments.

    Each keeps its id, time and place, as on Reddit, so that the replies below stay whole. Other samples keep
    their split.

    Args:
        folder: The corpus.
        users: Account names or pseudonyms, in lower case.
        items: Ids, with or without `t1_` and `t3_`, or addresses.

    Raises:
        InputError: One of them is not in the corpus. Nothing is changed then.
    """
    with changing(folder) as corpus:
        authors = frozenset(_as_stored(user, corpus) for user in users)
        found = [_item(given, corpus) for given in items]
        theirs = pl.col("author_id").str.to_lowercase().is_in(sorted(authors)).fill_null(False)
        post, comment = (
            theirs | pl.col(key).is_in([item for column, item in found if column == key])
            for key in ("post_id", "comment_id")
        )
        posts, comments = _blanked(corpus.posts, post), _blanked(corpus.comments, comment)
        (posts, in_posts), (comments, in_comments) = _unmentioned(posts, authors), _unmentioned(comments, authors)
        gone = Forgotten(
            corpus.posts.filter(post),
            corpus.comments.filter(comment),
            authors,
            in_posts + in_comments,
            corpus.manifest.get("sources", []),
        )
        samples = corpus.samples.filter(~pl.col("sample_id").is_in(gone.comments["comment_id"].implode()))
        manifest = _noted(corpus.manifest, len(corpus.samples) - len(samples))
        write_corpus(replace(corpus, posts=posts, comments=comments, samples=samples, manifest=manifest), folder)
    return gone


def _as_stored(user: str, corpus: Corpus) -> str:
    name, key = user, corpus.manifest.get("pseudonym_key", "not recorded")
    if key and not PSEUDONYM.fullmatch(user):
        pseudonyms = Pseudonyms()
        if key not in (pseudonyms.fingerprint, "not recorded"):
            raise InputError(
                f"The corpus was made with another pseudonym key, so '{user}' cannot be found in it. Set "
                "THREADSIM_PSEUDONYM_KEY to that key, or give the `author_id` of one of the user's comments."
            )
        name = pseudonyms.of(user)
    for table in (corpus.posts, corpus.comments):
        if (table["author_id"].str.to_lowercase() == name).any() or _unmentioned(table, {name})[1]:
            return name
    raise InputError(f"The corpus holds nothing by or about '{user}', so nothing was changed. Check the spelling.")


def _item(given: str, corpus: Corpus) -> tuple[str, str]:
    """Return an item's column and its id."""
    name = given.strip()
    if address := re.search(r"/comments/(\w+)(?:/[^/]*/(\w+))?", name):
        name = f"t1_{address[2]}" if address[2] else f"t3_{address[1]}"
    elif address := re.search(r"/(post|comment)/([\w.~:-]+)/?(?:[?#].*)?$", name):
        name = _linked(f"c{address[2]}" if address[1] == "comment" else address[2], corpus)
    tables = {"t3_": corpus.posts["post_id"], "t1_": corpus.comments["comment_id"]}
    found = [(ids.name, bare) for prefix, ids in tables.items() if (bare := name.removeprefix(prefix)) in ids]
    if not found:
        raise InputError(f"The corpus has no post or comment '{given}', so nothing was changed.")
    if len(found) > 1:
        raise InputError(f"A post and a comment both have the id '{name}'. Write t3_{name} or t1_{name}.")
    return found[0]


def _linked(key: str, corpus: Corpus) -> str:
    """Return the id of the Lemmy or Bluesky item that has this key in its link."""
    ids = pl.concat([corpus.posts["post_id"], corpus.comments["comment_id"]])
    found = ids.filter(ids.str.starts_with(f"{key}-")).to_list()
    if len(found) > 1:
        raise InputError(f"That address fits {' and '.join(found)}, which come from different places. Give one id.")
    return found[0] if found else key


def _blanked(table: pl.DataFrame, gone: pl.Expr) -> pl.DataFrame:
    blanks = {"author_id": None, "text": None, "score": None, **({"title": _DELETED} if "title" in table else {})}
    return table.with_columns(
        pl.when(gone).then(pl.lit(blank)).otherwise(name).alias(name) for name, blank in blanks.items()
    )


def _unmentioned(table: pl.DataFrame, authors: Collection[str]) -> tuple[pl.DataFrame, int]:
    def cleared(text: str) -> str:
        return MENTION.sub(lambda mention: _DELETED if mentioned(mention).lower() in authors else mention[0], text)

    texts = [changed_where(table[name], MAY_MENTION, cleared) for name in ("title", "text") if name in table]
    count = sum(int((text != table[text.name]).sum()) for text in texts)
    if "community" in table:
        theirs = pl.col("community").str.to_lowercase().is_in([f"u_{author}" for author in authors])
        table = table.with_columns(community=pl.when(theirs).then(pl.lit("u_someone")).otherwise("community"))
    return table.with_columns(texts), count


def _noted(manifest: dict[str, Any], samples: int) -> dict[str, Any]:
    counts = dict(manifest.get("no_sample", {}))
    if samples:
        counts["forgotten"] = counts.get("forgotten", 0) + samples
    return {**manifest, "no_sample": counts}
