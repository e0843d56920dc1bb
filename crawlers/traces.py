"""Finds the places outside a corpus that still hold what it has forgotten. It changes none of them."""

import json
import mmap
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import polars as pl

from crawlers.assembly.privacy import MENTION
from crawlers.fetch.download import downloads_of, is_url
from crawlers.forget import Forgotten
from storage.corpus import Corpus
from storage.files import cache_dir, crawls_dir, files_under, registered_runs
from storage.run_folder import JOURNAL, MANIFEST

_STRETCH = re.compile(r"[\w ,.?!-]{20,60}")
_ID_COLUMNS = {"comment_id", "sample_id"}
_WEIGHTS = {".safetensors", ".bin", ".pt", ".gguf"}


def traces(gone: Forgotten, corpus: Path) -> Iterator[str]:
    """Yield a line for each run, journal, cache and source that holds the text, or something made from it."""
    search = _Search(gone)
    for place in registered_runs():
        if place.exists():
            yield from _in_place(place, search, corpus.resolve())
    for record in sorted(crawls_dir().glob("*.sqlite")):
        if search.finds_in(record):
            yield f"{record}: the record of an unfinished crawl holds the text."
    for source in gone.sources:
        if is_url(source) and downloads_of(source).exists():
            yield f"{downloads_of(source)}: the downloaded copy of {source}."
    if files := [source for source in gone.sources if not is_url(source)]:
        yield f"The corpus's sources, which would bring the text back if read again: {', '.join(files):.300}."
    for cache in sorted(cache_dir().glob("embeddings*.sqlite")):
        yield f"{cache}: no text, but perhaps its embeddings. Deleting it costs only time."


def files_quoting(corpus: Corpus, files: Iterable[Path]) -> list[Path]:
    """Return the files that hold any text of a corpus."""
    search = _Search(Forgotten(corpus.posts, corpus.comments, frozenset(), 0, []))
    return [file for file in files if search.finds_in(file)]


def _in_place(place: Path, search: "_Search", corpus: Path) -> Iterator[str]:
    files = files_under(place)
    holding = [file for file in files if search.finds_in(file)]
    description = _description(place)
    used = json.dumps(str(corpus)) in description
    if holding:
        names = ", ".join(sorted({file.name for file in holding}))
        yield f"{place}: holds the text, or an agent cast from its author, in {names}."
    elif used:
        yield f"{place}: was made from this corpus. The text was not found in it."
    if holding or used:
        yield from (
            f"{file}: answers that a model wrote after reading the corpus." for file in files if file.name == JOURNAL
        )
        if server := re.search(r'"qdrant_url": "([^"]+)"', description):
            yield f"{server[1]}: the Qdrant server of that run may hold embeddings of the text."
    if place.suffix == ".zip":
        yield f"{place}: a package of a run, which cannot be searched. Make it again if the run is listed here."
    if any(file.suffix in _WEIGHTS for file in files):
        yield f"{place}: trained weights, which cannot be searched. Train again if they learned from this corpus."


def _description(place: Path) -> str:
    with suppress(OSError, ValueError):
        return json.dumps(json.loads((place / MANIFEST).read_bytes()))
    return ""


class _Search:
    """Looks for ids, and for a stretch of each text that no format escapes and no run rewrites."""

    def __init__(self, gone: Forgotten) -> None:
        texts = pl.concat([gone.posts["title"], gone.posts["text"], gone.comments["text"]]).drop_nulls()
        stretches = (max(_STRETCH.findall(MENTION.sub("\n", text)), key=len, default="").strip() for text in texts)
        self._snippets = sorted({*filter(None, stretches)})
        self._comments = gone.comments["comment_id"].to_list()
        self._posts = gone.posts["post_id"].to_list()
        self._authors = sorted(gone.authors)

    def finds_in(self, file: Path) -> bool:
        """A file that cannot be read is taken to hold the text."""
        try:
            if file.suffix in _WEIGHTS or not file.stat().st_size:
                return False
            return self._in_table(file) if file.suffix == ".parquet" else self._in_bytes(file)
        except (OSError, pl.exceptions.PolarsError):
            return True

    def _in_table(self, file: Path) -> bool:
        table = pl.scan_parquet(file, glob=False)
        schema = table.collect_schema()
        texts = [pl.col(name) for name, dtype in schema.items() if dtype == pl.String]
        texts += [pl.col(name).list.join("\n") for name, dtype in schema.items() if dtype == pl.List(pl.String)]
        tests = [text.str.contains_any(self._snippets) for text in texts if self._snippets]
        if "text" in schema:
            ids = dict.fromkeys(_ID_COLUMNS, self._comments) | ({"post_id": self._posts} if "title" in schema else {})
            tests += [
                pl.col(n).is_in(wanted) & pl.col("text").is_not_null() for n, wanted in ids.items() if n in schema
            ]
        if "source_author_id" in schema:
            tests.append(pl.col("source_author_id").str.to_lowercase().is_in(self._authors))
        return bool(tests) and not table.filter(pl.any_horizontal(tests)).head(1).collect().is_empty()

    def _in_bytes(self, file: Path) -> bool:
        with file.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content:
            for start in range(0, len(content), 2**24):
                block = pl.Series([content[start : start + 2**24 + 256].decode(errors="replace")])
                if self._snippets and block.str.contains_any(self._snippets).any():
                    return True
        return False
