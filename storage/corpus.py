"""The corpus folder: real posts and comments, and their IDRole samples, split for training and testing."""

import os
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, Self

import filelock
import polars as pl

from storage.errors import InputError, RunStoppedError
from storage.files import read_manifest, write_manifest
from storage.schemas.corpus import COMMENTS, POSTS, SAMPLES

Split = Literal["time", "depth"]
TRAIN_SHARE = 0.6
FORMAT_VERSION = 1
MANIFEST = "corpus.json"
_NEXT = ".next"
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
            return pl.col(columns).str.replace_all(r"u/p_[0-9a-f]{16}|\bu/[\w-]{3,}", "u/someone")

        posts, comments = self.posts.with_columns(masked("title", "text")), self.comments.with_columns(masked("text"))
        profiles = pl.col("community").str.replace(r"^u_.+", "u_someone")
        return replace(self, posts=posts.with_columns(profiles), comments=comments)

    def resplit(self, by: Split, *, text_posts_only: bool = False) -> Self:
        """Return the corpus with each author's samples divided anew: by `time`, or by `depth` as in the paper.

        The first 60% are `train`. The samples must be in order of time, with each after its ancestors. Either way an
        ancestor then ranks before its replies, so that no train sample's history holds a test comment of its author.

        With `text_posts_only`, comments under link, image and video posts are no longer samples.
        """
        samples = self.samples
        if text_posts_only:
            written = self.posts.filter(pl.col("is_text").fill_null(pl.col("text").is_not_null()))
            samples = samples.join(written, on="post_id", how="semi", maintain_order="left")
        position = pl.int_range(pl.len(), dtype=pl.Int64)
        order = position if by == "time" else pl.col("depth") * pl.len() + position
        early = pl.col("_order").rank("ordinal").over("author_id") - 1 < pl.len().over("author_id") * TRAIN_SHARE
        marked = pl.when(early).then(pl.lit("train")).otherwise(pl.lit("test"))
        return replace(self, samples=samples.with_columns(_order=order).with_columns(split=marked).drop("_order"))

    def split(self, name: str) -> Self:
        """Return the corpus with only the `train` or the `test` samples."""
        return replace(self, samples=self.samples.filter(pl.col("split") == name))


def is_corpus(path: Path) -> bool:
    """Tell a corpus folder from raw files, and from ConvoKit's folders, which have a `corpus.json` too."""
    manifest = _current(path, MANIFEST)
    return manifest.is_file() and ((path / "samples.parquet").is_file() or b'"format_version"' in manifest.read_bytes())


def read_corpus(folder: Path) -> Corpus:
    """Read a corpus folder."""
    if not is_corpus(folder):
        raise InputError(f"{folder} is not a corpus folder. Make one with `threadsim import` or `threadsim crawl`.")
    manifest = read_manifest(_current(folder, MANIFEST), newest=FORMAT_VERSION)
    try:
        posts, comments, samples = (
            table.conform(pl.read_parquet(_current(folder, f"{table.name}.parquet"), glob=False)) for table in _TABLES
        )
    except (OSError, pl.exceptions.PolarsError) as error:
        raise InputError(f"The corpus {folder} is damaged: {error}. Import it again.") from None
    return Corpus(posts, comments, samples, manifest)


def check_destination(folder: Path) -> None:
    """Refuse, before any long work, a place where a corpus cannot be written or would lie among other files."""
    if folder.exists() and not is_corpus(folder) and (folder.is_file() or any(folder.glob("[!.]*"))):
        raise InputError(f"{folder} exists and is not a corpus. Name a new or an empty folder with --out.")
    nearest = next(place for place in (folder, *folder.absolute().parents) if place.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"Cannot write to {folder}. Name another folder with --out.")


def write_corpus(corpus: Corpus, folder: Path) -> None:
    """Write a corpus folder, all or nothing. Other files in it stay.

    The new files are written to a hidden folder. Renaming that is the one step that puts them in force: from then on,
    readers take each file from there until it has been moved into place.
    """
    check_destination(folder)
    with _locked(folder):
        _move_in(folder)
        scratch = folder / ".writing"
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir()
        try:
            for table in _TABLES:
                with (scratch / f"{table.name}.parquet").open("wb") as stream:
                    getattr(corpus, table.name).write_parquet(stream, compression_level=1, row_group_size=50_000)
                    os.fsync(stream.fileno())
            write_manifest(scratch / MANIFEST, {**corpus.manifest, "format_version": FORMAT_VERSION})
            scratch.rename(folder / _NEXT)
        except (OSError, pl.exceptions.PolarsError) as error:
            raise RunStoppedError(f"Cannot write to {folder}, which is as it was: {error}") from None
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
        _move_in(folder)


@contextmanager
def changing(folder: Path) -> Iterator[Corpus]:
    """Yield a folder's corpus, and keep other writers out until the block ends."""
    with _locked(folder) if is_corpus(folder) else nullcontext():
        yield read_corpus(folder)


def _locked(folder: Path) -> AbstractContextManager[object]:
    folder.mkdir(parents=True, exist_ok=True)
    return filelock.FileLock(folder.resolve() / ".lock", is_singleton=True)


def _current(folder: Path, name: str) -> Path:
    waiting = folder / _NEXT / name
    return waiting if waiting.exists() else folder / name


def _move_in(folder: Path) -> None:
    if (folder / _NEXT).exists():
        for file in sorted((folder / _NEXT).iterdir()):
            file.replace(folder / file.name)
        (folder / _NEXT).rmdir()
