"""Makes a corpus of imported or crawled items, with IDRole samples: each a comment and its chain of ancestors."""

import io
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from crawlers.assembly.items import IMPLIED
from crawlers.assembly.privacy import Pseudonyms
from crawlers.tally import Tally
from storage.corpus import Corpus, Split
from storage.errors import InputError
from storage.schemas.corpus import COMMENTS, POSTS, SAMPLES

_SUBREDDIT = re.compile(rb'"subreddit": ?"([\w-]+)"')
Integers = NDArray[np.int64]
MAX_DEPTH = 1_000
"""Deeper comments make no sample, since the histories of one chain grow with the square of its length."""
_POST = ("id", "post_id", "community", "author_id", "created_at", "title", "text", "score", "is_text", "retrieved")
_COMMENT = ("id", "post_id", "parent_id", "author_id", "created_at", "text", "score", "retrieved")


@dataclass(frozen=True)
class Recipe:
    """The choices that an import and a crawl share."""

    split: Split = "time"
    text_posts_only: bool = False
    keep_names: bool = False


@dataclass(frozen=True)
class Filters:
    """An empty filter keeps all. Names are in lower case."""

    subreddits: tuple[str, ...] = ()
    authors: tuple[str, ...] = ()
    """Their posts and comments are kept, with the posts and comments that those answer."""
    since: datetime | None = None
    before: datetime | None = None

    def __post_init__(self) -> None:
        if self.since and self.before and self.since >= self.before:
            raise InputError("--since must be earlier than --before, whose own day is not included.")

    def line_test(self) -> Callable[[bytes], bool] | None:
        """Return a quick test that a line of JSON is surely of another subreddit."""
        wanted = {name.encode() for name in self.subreddits}

        def unwanted(line: bytes) -> bool:
            named = _SUBREDDIT.findall(line)
            return len(named) == 1 and named[0].lower() not in wanted

        return unwanted if wanted else None

    def apply(self, items: pl.DataFrame, tally: Tally) -> pl.DataFrame:
        """Filter a batch by subreddit and date. A comment that names no subreddit waits for its post."""
        if self.subreddits:
            wanted = pl.col("community").str.to_lowercase().is_in(self.subreddits)
            items = tally.keep(items, wanted.fill_null(~pl.col("is_post")), "other_subreddit")
        if self.since:
            items = tally.keep(items, pl.col("created_at") >= self.since, "other_date")
        if self.before:
            items = tally.keep(items, pl.col("created_at") < self.before, "other_date")
        return items

    def by_authors(self) -> pl.Expr:
        """Return whether an item was written by one of the authors."""
        return pl.col("author_id").str.to_lowercase().is_in(self.authors).fill_null(False)

    def described(self) -> dict[str, object]:
        """Return the filters for the manifest, which holds no account's name."""
        times = {"since": self.since and self.since.isoformat(), "before": self.before and self.before.isoformat()}
        filters = {"subreddits": list(self.subreddits), "authors": len(self.authors), **times}
        return {name: value for name, value in filters.items() if value}


def names_in(given: Iterable[str]) -> tuple[str, ...]:
    """Return the names in some flags' values, in lower case and once each. `r/a,b` and addresses are read too."""
    parts = (part for value in given for part in re.split(r"[,+\s]+", value.lower()) if part)
    return tuple(dict.fromkeys(re.sub(r"^(?:.*?/)??(?:r|u|user)/([^/]+).*", r"\1", part) for part in parts))


def assemble(batches: Iterable[pl.DataFrame], recipe: Recipe, filters: Filters, tally: Tally) -> Corpus:
    """Return the corpus of some items, whatever their order. Raise `NothingFoundError` if no item is left."""
    pseudonyms = None if recipe.keep_names else Pseudonyms()
    posts, comments = _tables(batches, filters, tally)
    if posts.is_empty() and comments.is_empty():
        raise tally.nothing_found()
    if posts.is_empty():
        tally.warn("Found comments but no posts, so there are no samples. Import the posts' file with them.")
    if pseudonyms:
        posts, comments = pseudonyms.applied(posts), pseudonyms.applied(comments)
    depth, every, no_sample = _samples(comments, posts)
    comments = comments.rename({"id": "comment_id"}).with_columns(depth)
    manifest = {
        "sources": list(dict.fromkeys(tally.sources)),
        "filters": filters.described(),
        "split": recipe.split,
        "text_posts_only": recipe.text_posts_only,
        "pseudonym_key": pseudonyms and pseudonyms.fingerprint,
        "left_out": dict(sorted((+tally.left_out).items())),
        "first_at": tally.first_at,
        "no_sample": no_sample,
    }
    whole = Corpus(POSTS.conform(posts), COMMENTS.conform(comments), every, manifest)
    corpus = whole.resplit(recipe.split, text_posts_only=recipe.text_posts_only)
    if len(corpus.samples) < len(every):
        corpus.manifest["no_sample"]["not_text_post"] = len(every) - len(corpus.samples)
    return corpus


def _tables(batches: Iterable[pl.DataFrame], filters: Filters, tally: Tally) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Batches are kept packed, as a filtered frame holds on to the texts of all its former rows."""
    packed_posts, packed_comments = [], []
    for items in filter(len, batches):
        comments = items.filter(~pl.col("is_post")).select(*_COMMENT, placed=pl.col("community").is_not_null())
        packed_posts.append(_packed(items.filter("is_post").select(_POST)))
        packed_comments.append(_packed(comments))
    if not packed_posts:
        raise tally.nothing_found()
    posts = _unique(_with_implied_posts(_unpacked(packed_posts), tally), tally)
    # Reddit ignores letter case in a subreddit's name. The commonest spelling stands for all.
    posts = posts.with_columns(pl.col("community").mode().min().over(pl.col("community").str.to_lowercase()))
    comments = _with_post_ids(_unique(_unpacked(packed_comments), tally), posts, tally).with_columns(wanted=True)
    if filters.subreddits:
        known = pl.col("placed") | pl.col("post_id").is_in(posts["id"].implode())
        comments = tally.keep(comments, known, "other_subreddit")
    if filters.authors:
        comments = comments.with_columns(wanted=filters.by_authors())
        needed = _ReplyChains.of(comments).with_ancestors(comments["wanted"].to_numpy())
        comments = tally.keep(comments, pl.lit(pl.Series(needed)), "other_author")
        answered = pl.col("id").is_in(comments["post_id"].implode())
        posts = tally.keep(posts, filters.by_authors() | answered, "other_author")
    return posts.sort("created_at", "id"), comments.sort("created_at", "id")


def _with_implied_posts(posts: pl.DataFrame, tally: Tally) -> pl.DataFrame:
    """Keep an implied post only where no file has the post itself, and then at its first comment's time."""
    is_implied = pl.col("retrieved").eq_missing(IMPLIED)
    given = posts.filter(~is_implied)
    implied = posts.filter(is_implied).join(given, on="id", how="anti").sort("created_at", "title", "score")
    implied = implied.unique("id", keep="first")
    if len(implied):
        tally.warn(
            f"Posts that stand beside their comments without a time of their own: {len(implied):,}. "
            "Each takes the time of its first comment, so delays of replies to it are too short."
        )
    return pl.concat([given, implied])


def _unique(items: pl.DataFrame, tally: Tally) -> pl.DataFrame:
    """Of an item's copies, keep the one retrieved last, and else the fullest."""
    twice = items["id"].is_duplicated()
    if twice.any():
        ranks = [pl.col("retrieved"), pl.col("text", "author_id").is_not_null(), pl.col("score")]
        rest = [name for name in items.columns if name not in ("retrieved", "score")]
        copies = items.filter(twice).sort(*ranks, *rest, descending=True, nulls_last=True)
        copies = tally.keep(copies, pl.struct("id", "post_id").is_first_distinct(), "duplicate")
        copies = tally.keep(copies, pl.col("id").is_first_distinct(), "id_clash")
        items = pl.concat([items.filter(~twice), copies])
    return items.drop("retrieved")


def _with_post_ids(comments: pl.DataFrame, posts: pl.DataFrame, tally: Tally) -> pl.DataFrame:
    """Give comments that name only their parent the post at the top of their chain."""
    if not comments["post_id"].has_nulls():
        return comments
    top = pl.col("post_id").is_null() & pl.col("parent_id").is_in(posts["id"].implode()).fill_null(False)
    comments = comments.with_columns(
        post_id=pl.when(top).then("parent_id").otherwise("post_id"), parent_id=pl.when(~top).then("parent_id")
    )
    comments = comments.with_columns(
        pl.col("post_id").fill_null(comments["post_id"].gather(_ReplyChains.of(comments).top))
    )
    return tally.keep(comments, pl.col("post_id").is_not_null(), "no_post_id")


@dataclass(frozen=True)
class _ReplyChains:
    """For each row of a frame of comments, where its chain leads. Comments are named by their row numbers."""

    parent: Integers
    """-1 directly under the post, and where the parent is missing."""
    top: Integers
    """The highest ancestor that is present. Only in or below a cycle does that have a parent."""
    depth: Integers
    """1 for a top."""
    latest: Integers
    """The latest time along the chain, which is the comment's own unless the data's clocks disagree."""

    @classmethod
    def of(cls, comments: pl.DataFrame) -> "_ReplyChains":
        """Trace comments with unique ids. Each round doubles the reach, so a cycle costs no more than a long chain."""
        parent = _parents(comments)
        reach = np.where(parent < 0, np.arange(len(parent)), parent)
        steps = (parent >= 0).astype(np.int64)
        latest = comments["created_at"].cast(pl.Int64).to_numpy()
        for _ in range(len(parent).bit_length() + 1):
            latest = np.maximum(latest, latest[reach])
            if not steps[reach].any():
                break
            steps, reach = steps + steps[reach], reach[reach]
        return cls(parent, reach, steps + 1, latest)

    def with_ancestors(self, chosen: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Return which comments are chosen, or stand above one that is."""
        marked, rows = chosen.copy(), np.flatnonzero(chosen)
        while len(rows):
            rows = np.unique(self.parent[rows])
            rows = rows[(rows >= 0) & ~marked[rows]]
            marked[rows] = True
        return marked

    def histories(self, rows: Integers, ids: pl.Series) -> pl.Series:
        """Return the ids of each row's ancestors, top first. None of the rows may be in a cycle."""
        lengths = self.depth[rows] - 1
        ends = np.cumsum(lengths)
        flat = np.empty(lengths.sum(), np.int64)
        place, above = ends - 1, self.parent[rows]
        while (going := above >= 0).any():
            place, above = place[going], above[going]
            flat[place] = above
            place, above = place - 1, self.parent[above]
        return pl.Series("history", pa.LargeListArray.from_arrays(np.append(0, ends), ids.gather(flat).to_arrow()))


def _parents(comments: pl.DataFrame) -> Integers:
    """A parent in another thread counts as missing."""
    rows = comments.select(parent_id="id", thread="post_id").with_row_index("row")
    links = comments.select("parent_id", "post_id").join(rows, on="parent_id", how="left", maintain_order="left")
    same_thread = (pl.col("thread") == pl.col("post_id")).fill_null(True)
    return links.select(pl.when(same_thread).then("row").cast(pl.Int64).fill_null(-1)).to_series().to_numpy()


def _samples(comments: pl.DataFrame, posts: pl.DataFrame) -> tuple[pl.Series, pl.DataFrame, dict[str, int]]:
    """Return each comment's depth, the samples, and how many comments make none, by reason.

    The samples are in order of time, with each after its ancestors. Comments need the column `wanted`.
    """
    chains = _ReplyChains.of(comments)
    traced = comments.with_row_index("row").with_columns(
        depth=chains.depth,
        latest=chains.latest,
        cycle=chains.parent[chains.top] >= 0,
        parent_missing=comments["parent_id"].is_not_null().to_numpy()[chains.top],
    )
    faults = {
        "post_missing": ~pl.col("post_id").is_in(posts["id"].implode()),
        "cycle": pl.col("cycle"),
        "parent_missing": pl.col("parent_missing"),
        "too_deep": pl.col("depth") > MAX_DEPTH,
        "deleted": pl.col("text").is_null(),
        "removal_notice": pl.col("text").str.starts_with("[ Removed by Reddit"),
        "no_author": pl.col("author_id").is_null(),
        "context": ~pl.col("wanted"),
    }
    first = pl.coalesce(pl.when(fault).then(pl.lit(reason, pl.Enum(list(faults)))) for reason, fault in faults.items())
    reasons = traced.select(first).to_series()
    usable = traced.select("row", "latest", "depth", "author_id", "post_id", sample_id="id").filter(reasons.is_null())
    usable = usable.sort("latest", "depth", "row")
    samples = usable.with_columns(chains.histories(usable["row"].to_numpy(), comments["id"]))
    depth = traced.select(pl.when(~pl.col("parent_missing")).then("depth")).to_series()
    return depth, SAMPLES.conform(samples), dict(sorted(reasons.drop_nulls().value_counts().iter_rows()))


def _packed(frame: pl.DataFrame) -> bytes:
    packed = io.BytesIO()
    frame.write_ipc(packed, compression="lz4", compat_level=pl.CompatLevel.oldest())
    return packed.getvalue()


def _unpacked(batches: list[bytes]) -> pl.DataFrame:
    """Empties the list as it goes, so that no batch is held twice."""
    return pl.concat([pl.read_ipc(batches.pop()) for _ in range(len(batches))])
