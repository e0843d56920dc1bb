"""The corpus folder: real posts and comments, and the IDRole samples made from them."""

import shutil
import tempfile
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any, Self

import polars as pl

from storage.errors import InputError
from storage.files import read_manifest, write_manifest
from storage.schemas.corpus import COMMENTS, POSTS, SAMPLES
from storage.splits import Split, split_samples

FORMAT_VERSION = 1
MANIFEST = "corpus.json"
_TABLES = (POSTS, COMMENTS, SAMPLES)


@dataclass(frozen=True, eq=False)
class Corpus:
    """A corpus in memory. Posts and comments are in order of time, then of id."""

    posts: pl.DataFrame
    comments: pl.DataFrame
    samples: pl.DataFrame
    manifest: dict[str, Any]
    """The sources, and a count of all that was left out, by reason."""

    def span(self) -> tuple[datetime, datetime]:
        """Return the times of the first and the last post. Comments trail on long after the last."""
        times = self.posts["created_at"].drop_nulls().sort()
        if times.is_empty():
            raise InputError("The corpus has no posts. Import the posts' file together with the comments'.")
        return times[0], times[-1]

    def before(self, moment: datetime) -> Self:
        """Return the corpus as it stood just before a moment."""
        earlier = pl.col("created_at") < moment
        posts, comments = self.posts.filter(earlier), self.comments.filter(earlier)
        samples = self.samples.filter(
            pl.col("sample_id").is_in(comments["comment_id"].implode()),
            pl.col("post_id").is_in(posts["post_id"].implode()),
        )
        return replace(self, posts=posts, comments=comments, samples=samples)

    def without_mentions(self) -> Self:
        """Return the corpus with `u/someone` in place of every mention of an account."""

        def masked(*columns: str) -> pl.Expr:
            return pl.col(columns).str.replace_all(r"\bu/[\w-]{3,}", "u/someone")

        posts, comments = self.posts.with_columns(masked("title", "text")), self.comments.with_columns(masked("text"))
        return replace(self, posts=posts, comments=comments)

    def resplit(self, by: Split, *, text_posts_only: bool = False) -> Self:
        """Return the corpus with each author's samples divided anew: by `time`, or by `depth` as in the paper.

        With `text_posts_only`, comments under link, image and video posts are no longer samples.
        """
        return replace(self, samples=split_samples(self.samples, self.posts, by, text_posts_only=text_posts_only))

    def split(self, name: str) -> Self:
        """Return the corpus with only the `train` or the `test` samples."""
        return replace(self, samples=self.samples.filter(pl.col("split") == name))


def is_corpus(path: Path) -> bool:
    """Tell a corpus folder from raw files."""
    return (path / MANIFEST).is_file()


def read_corpus(folder: Path) -> Corpus:
    """Read a corpus folder."""
    manifest = read_manifest(folder / MANIFEST, newest=FORMAT_VERSION)
    try:
        posts, comments, samples = (
            table.conform(pl.read_parquet(folder / f"{table.name}.parquet", glob=False)) for table in _TABLES
        )
    except (OSError, pl.exceptions.PolarsError) as error:
        raise InputError(f"The corpus {folder} is damaged: {error}. Import it again.") from None
    return Corpus(posts, comments, samples, manifest)


def write_corpus(corpus: Corpus, folder: Path) -> None:
    """Write a corpus folder. An earlier corpus there stays whole until the new one is."""
    if folder.exists() and not is_corpus(folder) and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder} exists and is not a corpus. Name a new or an empty folder.")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".corpus-") as scratch:
        new = Path(scratch, "new")
        new.mkdir()
        for table in _TABLES:
            getattr(corpus, table.name).write_parquet(new / f"{table.name}.parquet")
        write_manifest(new / MANIFEST, {**corpus.manifest, "format_version": FORMAT_VERSION})
        shutil.copytree(new, folder, dirs_exist_ok=True, copy_function=shutil.move)
