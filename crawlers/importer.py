"""Turns raw files into a corpus."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from crawlers.privacy import Pseudonyms
from crawlers.pushshift import read_dump
from crawlers.samples import make_samples, with_history
from storage.corpus import Corpus, is_corpus, read_corpus
from storage.errors import InputError
from storage.files import files_under
from storage.schemas.corpus import COMMENTS, POSTS
from storage.tables import Row

_SUFFIXES = {".ndjson", ".jsonl", ".json", ".zst", ""}


def open_corpus(paths: Sequence[Path]) -> Corpus:
    """Read a corpus folder, or else import raw files into memory."""
    return read_corpus(paths[0]) if len(paths) == 1 and is_corpus(paths[0]) else import_files(paths)


def import_files(paths: Sequence[Path]) -> Corpus:
    """Import dumps, or folders of them."""
    files = [file for path in paths for file in files_under(path) if file == path or file.suffix in _SUFFIXES]
    left_out: Counter[str] = Counter()
    pseudonyms = Pseudonyms()
    rows = [_pseudonymised(row, pseudonyms) for file in files for row in read_dump(file, left_out)]
    if not rows:
        raise InputError(f"Found no posts or comments in {', '.join(map(str, paths))}. Expected a Pushshift dump.")
    posts = POSTS.frame([row for row in rows if "title" in row])
    comments = COMMENTS.frame([row for row in rows if "title" not in row])
    posts = posts.unique("post_id", keep="last").sort("created_at", "post_id")
    comments = with_history(comments.unique("comment_id", keep="last").sort("created_at", "comment_id"))
    left_out["duplicate"] = len(rows) - len(posts) - len(comments)
    manifest = {"sources": [file.name for file in files], "left_out": dict(+left_out)}
    return Corpus(posts, COMMENTS.conform(comments), make_samples(comments, posts), manifest)


def _pseudonymised(row: Row, pseudonyms: Pseudonyms) -> Row:
    texts = {name: pseudonyms.within(row[name]) for name in ("title", "text") if row.get(name)}
    return {**row, **texts, "author_id": row["author_id"] and pseudonyms.of(row["author_id"])}
