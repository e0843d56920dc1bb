"""Turns raw files into a corpus."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl

from crawlers.assembly.assembly import Assembly, Filters, Recipe
from crawlers.assembly.items import DateOrder
from crawlers.fetch.download import SourceFile, find_sources
from crawlers.platforms import bluesky, lemmy
from crawlers.platforms.reddit.columns import Columns
from crawlers.platforms.reddit.forms import FileReader
from crawlers.tally import Progress, Tally, no_progress
from storage.corpus import Corpus, is_corpus, read_corpus
from storage.errors import InputError, suggest
from storage.files import scratch_folder

_OTHERS = {lemmy.SIGN: lemmy.writings, bluesky.SIGN: bluesky.writings}
_MOST_UNTITLED = 0.1


def open_corpus(paths: Sequence[Path]) -> Corpus:
    """Read a corpus folder, or else import raw files into memory."""
    return read_corpus(paths[0]) if len(paths) == 1 and is_corpus(paths[0]) else import_files(paths)


def import_files(
    places: Sequence[str | Path],
    *,
    filters: Filters | None = None,
    columns: Columns | None = None,
    dates: DateOrder | None = None,
    recipe: Recipe | None = None,
    progress: Progress = no_progress,
) -> Corpus:
    """Import files, folders and http(s) addresses. Memory grows with what is kept, not with what is read.

    Raises:
        InputError: A file is damaged or ambiguous, or nothing is left to keep.
        RunStoppedError: A download broke off.
    """
    filters = filters or Filters()
    columns = columns or Columns()
    tally = Tally()
    assembly = Assembly(recipe or Recipe(), filters, tally)
    unwanted = None if "subreddit" in columns.chosen else filters.line_test()
    reader = FileReader(columns, dates, tally, unwanted, progress, _OTHERS)
    with scratch_folder() as scratch:
        sources = find_sources(places, scratch, progress)
        batches = _filtered(reader, sources, filters)
        if filters.authors:
            scout = FileReader(columns, dates, Tally(quiet=True), unwanted, progress, _OTHERS)
            theirs = pl.col("post_id").is_in(_threads_of_authors(scout, sources, filters, tally)).fill_null(True)
            batches = (tally.keep(items, theirs, "other_author") for items in batches)
        for items in batches:
            assembly.add(items)
    _check_columns(reader)
    corpus = assembly.corpus(list(dict.fromkeys(reader.labels_read)) or [str(p) for p in places if isinstance(p, Path)])
    _doubt(corpus, tally)
    return corpus


def _doubt(corpus: Corpus, tally: Tally) -> None:
    """Point out a result that is what comments give when they are taken for posts."""
    mend = "If some of these rows are comments, add a column `type` that says `comment` or `post`."
    untitled = corpus.posts.filter(title="")
    if len(untitled) > _MOST_UNTITLED * len(corpus.posts):
        tally.warn(f"Posts without a title: {len(untitled):,} of {len(corpus.posts):,}. {mend}")
    elif corpus.comments.is_empty() and tally.left_out["no_post_id"]:
        tally.warn("No comment names its thread, so none is kept. If a column does, add `--columns post_id=COLUMN`.")
    elif corpus.comments.is_empty():
        tally.warn(f"Found posts but no comments, so there are no samples. Import the comments' file too. {mend}")


def _filtered(reader: FileReader, sources: list[SourceFile], filters: Filters) -> Iterator[pl.DataFrame]:
    return (filters.apply(items, reader.tally) for items in reader.read(sources))


def _threads_of_authors(scout: FileReader, sources: list[SourceFile], filters: Filters, tally: Tally) -> pl.Expr:
    """Read the files once just for this, since a dump gives a comment's ancestors before the comment."""
    threads, seen = set[str](), set[str]()
    for items in _filtered(scout, sources, filters):
        theirs = items.filter(filters.by_authors())
        threads.update(theirs["post_id"].drop_nulls())
        seen.update(theirs["author_id"].str.to_lowercase())
    if unseen := [name for name in filters.authors if name not in seen]:
        tally.warn(f"Found nothing by {', '.join(unseen):.200}.")
    return pl.lit(pl.Series(sorted(threads), dtype=pl.String).implode())


def _check_columns(reader: FileReader) -> None:
    for name in (name for names in reader.columns.chosen.values() for name in names):
        if name and reader.columns_seen and name not in reader.columns_seen:
            raise InputError(f"--columns names '{name}', which no file has. {suggest(name, reader.columns_seen)}")
