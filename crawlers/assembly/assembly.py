"""Makes a corpus of items, whether they were imported or crawled."""

import io
from dataclasses import dataclass
from typing import Any

import polars as pl

from crawlers.assembly.filters import Filters
from crawlers.assembly.items import IMPLIED
from crawlers.assembly.privacy import Pseudonyms
from crawlers.assembly.trees import Forest, make_samples
from crawlers.tally import Tally
from storage.corpus import Corpus, Split, split_samples
from storage.errors import InputError
from storage.schemas.corpus import COMMENTS, POSTS

_POST = ("id", "post_id", "community", "author_id", "created_at", "title", "text", "score", "is_text", "retrieved")
_COMMENT = ("id", "post_id", "parent_id", "author_id", "created_at", "text", "score", "retrieved")


@dataclass(frozen=True)
class Recipe:
    """The choices that an import and a crawl share."""

    split: Split = "time"
    text_posts_only: bool = False
    keep_names: bool = False


class Assembly:
    """Gathers batches of items. The corpus does not depend on their order."""

    def __init__(self, recipe: Recipe, filters: Filters, tally: Tally) -> None:
        self._recipe = recipe
        self._filters = filters
        self._tally = tally
        self._pseudonyms = None if recipe.keep_names else Pseudonyms()
        self._posts: list[bytes] = []
        self._comments: list[bytes] = []

    def add(self, items: pl.DataFrame) -> None:
        """Take a batch. It is kept packed, because a filtered frame holds on to the texts of all its former rows."""
        if items.is_empty():
            return
        comments = items.filter(~pl.col("is_post")).select(*_COMMENT, placed=pl.col("community").is_not_null())
        self._posts.append(_packed(items.filter("is_post").select(_POST)))
        self._comments.append(_packed(comments))

    def corpus(self, sources: list[str]) -> Corpus:
        """Return the corpus of all that was added."""
        posts, comments = self._tables()
        if posts.is_empty() and comments.is_empty():
            raise self._nothing(sources)
        if self._pseudonyms:
            posts, comments = self._pseudonyms.applied(posts), self._pseudonyms.applied(comments)
        depth, every, no_sample = make_samples(comments, posts)
        posts = POSTS.conform(posts)
        comments = COMMENTS.conform(comments.rename({"id": "comment_id"}).with_columns(depth))
        samples = split_samples(every, posts, self._recipe.split, text_posts_only=self._recipe.text_posts_only)
        if len(samples) < len(every):
            no_sample["not_text_post"] = len(every) - len(samples)
        if posts.is_empty():
            self._tally.warn("Found comments but no posts, so there are no samples. Import the posts' file with them.")
        return Corpus(posts, comments, samples, self._manifest(sources, no_sample))

    def _nothing(self, sources: list[str]) -> InputError:
        reasons = ["Left out:", *lines] if (lines := self._tally.lines()) else []
        where = f" in {', '.join(sources):.200}" if sources else ""
        return InputError("\n".join([f"Found no posts or comments to keep{where}.", *reasons]))

    def _tables(self) -> tuple[pl.DataFrame, pl.DataFrame]:
        if not self._posts:
            return pl.DataFrame(), pl.DataFrame()
        posts = _one_spelling(self._unique(self._without_needless(_unpacked(self._posts))))
        comments = self._placed(self._unique(_unpacked(self._comments)), posts).with_columns(wanted=True)
        if self._filters.subreddits:
            known = pl.col("placed") | pl.col("post_id").is_in(posts["id"].implode())
            comments = self._tally.keep(comments, known, "other_subreddit")
        if self._filters.authors:
            posts, comments = self._of_authors(posts, comments)
        return _in_order(posts), _in_order(comments)

    def _without_needless(self, posts: pl.DataFrame) -> pl.DataFrame:
        """Keep an implied post only where no file has the post itself, and then at its first comment's time."""
        is_implied = pl.col("retrieved").eq_missing(IMPLIED)
        given = posts.filter(~is_implied)
        implied = posts.filter(is_implied).join(given, on="id", how="anti").sort("created_at", "title", "score")
        implied = implied.unique("id", keep="first")
        if len(implied):
            self._tally.warn(
                f"Posts that stand beside their comments without a time of their own: {len(implied):,}. "
                "Each takes the time of its first comment, so delays of replies to it are too short."
            )
        return pl.concat([given, implied])

    def _unique(self, items: pl.DataFrame) -> pl.DataFrame:
        """Of an item's copies, keep the one retrieved last, and else the fullest."""
        twice = items["id"].is_duplicated()
        if twice.any():
            ranks = [pl.col("retrieved"), pl.col("text", "author_id").is_not_null(), pl.col("score")]
            rest = [name for name in items.columns if name not in ("retrieved", "score")]
            copies = items.filter(twice).sort(*ranks, *rest, descending=True, nulls_last=True)
            copies = self._tally.keep(copies, pl.struct("id", "post_id").is_first_distinct(), "duplicate")
            copies = self._tally.keep(copies, pl.col("id").is_first_distinct(), "id_clash")
            items = pl.concat([items.filter(~twice), copies])
        return items.drop("retrieved")

    def _placed(self, comments: pl.DataFrame, posts: pl.DataFrame) -> pl.DataFrame:
        """Give comments that name only their parent the post at the top of their chain."""
        if not comments["post_id"].has_nulls():
            return comments
        top = pl.col("post_id").is_null() & pl.col("parent_id").is_in(posts["id"].implode()).fill_null(False)
        comments = comments.with_columns(
            post_id=pl.when(top).then("parent_id").otherwise("post_id"), parent_id=pl.when(~top).then("parent_id")
        )
        comments = comments.with_columns(
            pl.col("post_id").fill_null(comments["post_id"].gather(Forest.of(comments).top))
        )
        return self._tally.keep(comments, pl.col("post_id").is_not_null(), "no_post_id")

    def _of_authors(self, posts: pl.DataFrame, comments: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
        theirs = self._filters.by_authors()
        comments = comments.with_columns(wanted=theirs)
        needed = Forest.of(comments).with_ancestors(comments["wanted"].to_numpy())
        comments = self._tally.keep(comments, pl.lit(pl.Series(needed)), "other_author")
        answered = pl.col("id").is_in(comments["post_id"].implode())
        return self._tally.keep(posts, theirs | answered, "other_author"), comments

    def _manifest(self, sources: list[str], no_sample: dict[str, int]) -> dict[str, Any]:
        return {
            "sources": sources,
            "filters": self._filters.described(),
            "split": self._recipe.split,
            "text_posts_only": self._recipe.text_posts_only,
            "pseudonym_key": self._pseudonyms and self._pseudonyms.fingerprint,
            "left_out": dict(sorted((+self._tally.left_out).items())),
            "first_at": self._tally.first_at,
            "no_sample": no_sample,
        }


def _packed(frame: pl.DataFrame) -> bytes:
    packed = io.BytesIO()
    frame.write_ipc(packed, compression="lz4", compat_level=pl.CompatLevel.oldest())
    return packed.getvalue()


def _unpacked(batches: list[bytes]) -> pl.DataFrame:
    """Empties the list as it goes, so that no batch is held twice."""
    return pl.concat([pl.read_ipc(batches.pop()) for _ in range(len(batches))])


def _in_order(items: pl.DataFrame) -> pl.DataFrame:
    return items.sort("created_at", "id")


def _one_spelling(posts: pl.DataFrame) -> pl.DataFrame:
    """Reddit ignores letter case in a subreddit's name. The commonest spelling stands for all."""
    name = pl.col("community")
    return posts.with_columns(name.mode().min().over(name.str.to_lowercase()))
