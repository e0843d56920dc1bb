"""Turns raw files into a corpus. A file's form is told by its content."""

import io
import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl

from crawlers.assembly.assembly import Filters, Recipe, assemble
from crawlers.assembly.items import DateOrder, Writing, framed
from crawlers.platforms import bluesky, lemmy
from crawlers.platforms.reddit.columns import REDDITS_OWN, Columns
from crawlers.platforms.reddit.items import ItemReader, NotRedditDataError
from crawlers.platforms.reddit.json_records import Numbered, is_json, parse_document, read_records, read_values
from crawlers.sources import SourceFile, find_sources, unpacked
from crawlers.tally import Progress, Tally, no_progress
from storage.corpus import Corpus, is_corpus, read_corpus
from storage.errors import InputError, suggest
from storage.files import scratch_folder
from storage.inputs.encodings import HEAD_BYTES, as_text, open_text
from storage.inputs.sheets import Sheet, binary_kind, read_sheets
from storage.inputs.user_tables import read_table

_OTHERS = {lemmy.SIGN: lemmy.writings, bluesky.SIGN: bluesky.writings}
"""How to read the JSON of other platforms than Reddit, by what tells it."""
_MOST_UNTITLED = 0.1
_FORMS = "Expected JSON Lines, Reddit's thread JSON, a ConvoKit folder, or a CSV, TSV, xlsx or parquet table."
_AS_SENT = "Save the answers of Lemmy's or Bluesky's API as they were sent."

log = logging.getLogger("threadsim")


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
    """Import files, folders and http(s) addresses. Memory grows with what is kept, not with what is read."""
    filters = filters or Filters()
    columns = columns or Columns()
    tally = Tally()
    with scratch_folder() as scratch:
        sources = find_sources(places, scratch, progress)
        batches = _FileReader(columns, dates, filters, tally, progress).read(sources)
        if filters.authors:
            first_pass = _FileReader(columns, dates, filters, Tally(quiet=True), progress).read(sources)
            theirs = pl.col("post_id").is_in(_threads_of_authors(first_pass, filters, tally)).fill_null(True)
            batches = (tally.keep(items, theirs, "other_author") for items in batches)
        corpus = assemble(batches, recipe or Recipe(), filters, tally)
    _warn_of_missing_comments(corpus, tally)
    return corpus


@dataclass
class _FileReader:
    """One pass over the sources."""

    columns: Columns
    dates: DateOrder | None
    filters: Filters
    tally: Tally
    progress: Progress
    columns_seen: set[str] = field(default_factory=set)
    _logged: set[str] = field(default_factory=set)

    def read(self, sources: Iterable[SourceFile]) -> Iterator[pl.DataFrame]:
        """Yield batches of items. A file in a folder that holds something else is passed over, with a warning."""
        for source in sources:
            try:
                with unpacked(source.path, self.progress) as stream:
                    yield from (self.filters.apply(items, self.tally) for items in self._file(source.path, stream))
                self.tally.sources.append(source.label)
            except NotRedditDataError as error:
                if source.named:
                    raise
                self.tally.warn(f"Passed over: {error}")
        for name in chain(*self.columns.chosen.values()):
            if name and self.columns_seen and name not in self.columns_seen:
                raise InputError(f"--columns names '{name}', which no file has. {suggest(name, self.columns_seen)}")

    def _file(self, path: Path, stream: io.BufferedReader) -> Iterator[pl.DataFrame]:
        head = stream.peek(HEAD_BYTES)
        if not head.strip():
            raise NotRedditDataError(f"{path} is empty.")
        if head.lstrip()[:15].lower().startswith((b"<!doctype html", b"<html")):
            raise NotRedditDataError(f"{path} is a web page. {_FORMS}")
        if head[257:262] == b"ustar":
            raise NotRedditDataError(f"{path} is a tar archive. Unpack it, and import the folder.")
        if binary_kind(head) or not is_json(start := as_text(head), path.name):
            yield from self._sheets(path, stream)
        elif read := next((read for sign, read in _OTHERS.items() if sign.search(start.encode())), None):
            values = (value for _, value in read_values(stream, str(path), self.tally))
            yield self._of_another_platform(str(path), (one for value in values for one in read(value, self.tally)))
        else:
            unwanted = None if "subreddit" in self.columns.chosen else self.filters.line_test()
            records = read_records(stream, str(path), self.tally, unwanted)
            yield from self._items(str(path), _utterances(path, records) if _is_convokit(path, head) else records)

    def _of_another_platform(self, name: str, found: Iterable[Writing]) -> pl.DataFrame:
        try:
            items = framed(found, self.tally)
        except (KeyError, TypeError, ValueError, AttributeError, pl.exceptions.ComputeError) as error:
            raise InputError(
                f"{name} lacks a field, or has one of the wrong kind ({error!s:.80}). {_AS_SENT}"
            ) from None
        if items.is_empty():
            raise NotRedditDataError(f"{name} holds no posts or comments with their authors. {_AS_SENT}")
        return items

    def _sheets(self, path: Path, stream: io.BufferedReader) -> Iterator[pl.DataFrame]:
        others = {*bluesky.TABLE, *bluesky.EMBEDS}
        sheets = list(read_sheets(path, stream, self.columns.known, lambda n: n in others or self.columns.reads(n)))
        for sheet in sheets:
            try:
                if bluesky.TABLE.issubset(sheet.columns):
                    rows = (cells for _, cells in self._rows(sheet, {}))
                    yield self._of_another_platform(sheet.name, bluesky.of_table(rows))
                elif sheet.columns or len(sheets) == 1:
                    yield from self._items(sheet.name, self._rows(sheet, _owner(path, sheet)), sheet.columns)
            except NotRedditDataError as error:
                if len(sheets) == 1:
                    raise
                self.tally.warn(f"Passed over: {error}")

    def _rows(self, sheet: Sheet, constants: dict[str, str]) -> Iterator[Numbered]:
        width, short = sum(map(self.columns.reads, sheet.columns)), list[int]()
        for line, cells in sheet.rows:
            if cells is None:
                self.tally.fault("broken_line", sheet.name, line)
                continue
            if len(cells) < width:
                short.append(line)
            yield line, cells | constants
        if short:
            self.tally.warn(f"{sheet.name}: {len(short):,} rows end early, first at line {short[0]}. Is it cut short?")

    def _items(self, name: str, records: Iterable[Numbered], header: tuple[str, ...] = ()) -> Iterator[pl.DataFrame]:
        reader = ItemReader(name, self.columns, self.dates, self.tally)
        before = self.tally.left_out["other_subreddit"]
        yield from reader.read(records, header)
        self.columns_seen |= reader.columns_seen
        if not reader.columns_seen and self.tally.left_out["other_subreddit"] == before:
            self.tally.warn(f"{name} holds no posts or comments. {_FORMS}")
        # Say which column was taken for what, once for all files that are alike. A dump's names need no saying.
        for kind, taken in reader.columns_used.items():
            pairs = {key: column for key, column in taken.items() if key != "retrieved"}
            said = f"{kind} take {', '.join(f'{key}={column}' for key, column in pairs.items())}."
            if not (said in self._logged or self.tally.quiet or REDDITS_OWN.issuperset(pairs.values())):
                self._logged.add(said)
                log.info(f"{name}: {said}")


def _warn_of_missing_comments(corpus: Corpus, tally: Tally) -> None:
    """Point out a result that is what comments give when they are taken for posts."""
    mend = "If some of these rows are comments, add a column `type` that says `comment` or `post`."
    untitled = corpus.posts.filter(title="")
    if len(untitled) > _MOST_UNTITLED * len(corpus.posts):
        tally.warn(f"Posts without a title: {len(untitled):,} of {len(corpus.posts):,}. {mend}")
    elif corpus.comments.is_empty() and tally.left_out["no_post_id"]:
        tally.warn("No comment names its thread, so none is kept. If a column does, add `--columns post_id=COLUMN`.")
    elif corpus.comments.is_empty():
        tally.warn(f"Found posts but no comments, so there are no samples. Import the comments' file too. {mend}")


def _threads_of_authors(first_pass: Iterable[pl.DataFrame], filters: Filters, tally: Tally) -> pl.Expr:
    """Read the files once just for this, since a dump gives a comment's ancestors before the comment."""
    threads, seen = set[str](), set[str]()
    for items in first_pass:
        theirs = items.filter(filters.by_authors())
        threads.update(theirs["post_id"].drop_nulls())
        seen.update(theirs["author_id"].str.to_lowercase())
    if unseen := [name for name in filters.authors if name not in seen]:
        tally.warn(f"Found nothing by {', '.join(unseen):.200}.")
    return pl.lit(pl.Series(sorted(threads), dtype=pl.String).implode())


def _is_convokit(path: Path, head: bytes) -> bool:
    return path.name.startswith("utterances.") or (b'"reply-to"' in head[:50_000] and b'"meta"' in head[:50_000])


def _utterances(path: Path, records: Iterator[Numbered]) -> Iterator[Numbered]:
    """ConvoKit keeps a post as its conversation's first utterance, and the post's title in another file."""
    conversations: Any = {}
    if (beside := path.with_name("conversations.json")).exists():
        with unpacked(beside) as stream:
            conversations = parse_document(open_text(stream, str(beside))[1], str(beside))
    for line, utterance in records:
        meta = _meta(utterance)
        utterance |= {key: meta.get(key) for key in ("score", "subreddit", "retrieved_on")}
        if not (utterance.get("reply-to") or utterance.get("reply_to")):
            about = _meta(conversations.get(str(utterance.get("id"))) if isinstance(conversations, dict) else None)
            utterance |= {"title": about.get("title"), "domain": about.get("domain")}
        yield line, utterance


def _meta(described: Any) -> dict[str, Any]:
    meta = described.get("meta", described) if isinstance(described, dict) else None
    return meta if isinstance(meta, dict) else {}


def _owner(path: Path, sheet: Sheet) -> dict[str, str]:
    """Reddit's export of one account names the author in `statistics.csv` alone."""
    if "author" in sheet.columns or not {"permalink", "gildings", "date"} <= set(sheet.columns):
        return {}
    with suppress(InputError):
        for row in read_table(path.with_name("statistics.csv"), ["statistic", "value"]).rows:
            if row["statistic"].lower() == "account name":
                return {"author": row["value"]}
    return {"author": f"owner of {path.absolute().parent.name}"}
