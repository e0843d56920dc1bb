"""Removes users and items from a corpus, and lists the places outside it that still hold them."""

import json
import mmap
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from crawlers.assembly.privacy import MENTION, PSEUDONYM, Pseudonyms, with_mentions
from crawlers.sources import downloads_of, is_url
from storage.corpus import Corpus, changing, write_corpus
from storage.errors import InputError
from storage.files import cache_dir, crawls_dir, files_under, registered_runs
from storage.run_folder import JOURNAL, MANIFEST

_DELETED = "[deleted]"
_STRETCH = re.compile(r"[\w ,.?!-]{20,60}")
_ID_COLUMNS = {"comment_id", "sample_id"}
_WEIGHTS = {".safetensors", ".bin", ".pt", ".gguf"}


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

    `users` are account names or pseudonyms, in lower case. `items` are ids or addresses. If one of them is not in
    the corpus, nothing is changed.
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
        no_sample = Counter(corpus.manifest.get("no_sample")) + Counter(forgotten=len(corpus.samples) - len(samples))
        manifest = corpus.manifest | {"no_sample": no_sample}
        write_corpus(replace(corpus, posts=posts, comments=comments, samples=samples, manifest=manifest), folder)
    return gone


def traces(gone: Forgotten, corpus: Path) -> Iterator[str]:
    """Yield a line for each run, journal, cache and source that holds the text, or something made from it."""
    search = _Search(gone.posts, gone.comments, gone.authors)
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
    search = _Search(corpus.posts, corpus.comments)
    return [file for file in files if search.finds_in(file)]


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
    """Return an item's column and its id. That of a Lemmy or Bluesky item starts with the key in its link."""
    name, tables = given.strip(), {"t3_": corpus.posts["post_id"], "t1_": corpus.comments["comment_id"]}
    if address := re.search(r"/comments/(\w+)(?:/[^/]*/(\w+))?", name):
        name = f"t1_{address[2]}" if address[2] else f"t3_{address[1]}"
    elif address := re.search(r"/(post|comment)/([\w.~:-]+)/?(?:[?#].*)?$", name):
        key = f"c{address[2]}" if address[1] == "comment" else address[2]
        linked = [one for ids in tables.values() for one in ids.filter(ids.str.starts_with(f"{key}-"))]
        if len(linked) > 1:
            raise InputError(f"That address fits {' and '.join(linked)}, which come from different places. Give an id.")
        name = linked[0] if linked else key
    found = [(ids.name, bare) for prefix, ids in tables.items() if (bare := name.removeprefix(prefix)) in ids]
    if not found:
        raise InputError(f"The corpus has no post or comment '{given}', so nothing was changed.")
    if len(found) > 1:
        raise InputError(f"A post and a comment both have the id '{name}'. Write t3_{name} or t1_{name}.")
    return found[0]


def _blanked(table: pl.DataFrame, gone: pl.Expr) -> pl.DataFrame:
    blanks = {"author_id": None, "text": None, "score": None, **({"title": _DELETED} if "title" in table else {})}
    return table.with_columns(
        pl.when(gone).then(pl.lit(blank)).otherwise(name).alias(name) for name, blank in blanks.items()
    )


def _unmentioned(table: pl.DataFrame, authors: Collection[str]) -> tuple[pl.DataFrame, int]:
    texts = with_mentions(table, lambda name: _DELETED if name.lower() in authors else None)
    count = sum(int((text != table[text.name]).sum()) for text in texts)
    if "community" in table:
        theirs = pl.col("community").str.to_lowercase().is_in([f"u_{author}" for author in authors])
        table = table.with_columns(community=pl.when(theirs).then(pl.lit("u_someone")).otherwise("community"))
    return table.with_columns(texts), count


def _in_place(place: Path, search: "_Search", corpus: Path) -> Iterator[str]:
    files = files_under(place)
    holding = [file for file in files if search.finds_in(file)]
    description = ""
    with suppress(OSError, ValueError):
        description = json.dumps(json.loads((place / MANIFEST).read_bytes()))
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


class _Search:
    """Looks for ids, and for a stretch of each text that no format escapes and no run rewrites."""

    def __init__(self, posts: pl.DataFrame, comments: pl.DataFrame, authors: Iterable[str] = ()) -> None:
        texts = pl.concat([posts["title"], posts["text"], comments["text"]]).drop_nulls()
        stretches = (max(_STRETCH.findall(MENTION.sub("\n", text)), key=len, default="").strip() for text in texts)
        self._snippets = sorted({*filter(None, stretches)})
        self._comments = comments["comment_id"].to_list()
        self._posts = posts["post_id"].to_list()
        self._authors = sorted(authors)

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
