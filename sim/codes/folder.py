"""The texts of a run or a corpus in one form, and the folder in which `threadsim code` keeps what it adds to them."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from hashlib import blake2b
from pathlib import Path
from typing import Any

import orjson
import polars as pl

from agents.instruments.codes import thread_of
from crawlers.importer import open_corpus
from sim.analysis.metric import Metric, codebook_section
from sim.analysis.reader import finished_run
from sim.codes.codebook import RECORDS, CodeRecord
from sim.codes.metrics import ITEM, uncorrected_note
from storage.corpus import Corpus
from storage.errors import InputError
from storage.files import read_manifest, replacing, write_manifest
from storage.run import Run
from storage.run_folder import MANIFEST, RunFolder, held
from storage.schemas.codes import ADDED_CODES, CODE_LABELS, CODE_METRICS, CODES
from storage.tables import Table, codebook

FORMAT_VERSION = 1
CODING = "coding.json"
HEADING = "\n# Added by threadsim code\n"
TABLES = (CODES, ADDED_CODES, CODE_LABELS, CODE_METRICS)

_THREAD = ("variant", "seed", "arm", "post_id")
_PLACE = ("variant", "seed", "arm", "tick")
_REAL = "real"
_CLUSTERS = {
    "utterances": pl.format("{} in seed {}", "dialogue_id", "seed"),
    **dict.fromkeys(("imitations", "responses"), pl.col("agent_id")),
    "replies": pl.format("{} in conversation {}", "agent_id", "conversation"),
}


class CodingFolder:
    """The texts of a run or a corpus, and the codes that they have so far.

    A corpus's own folder is left alone, since its content is part of the identity of every run made from it.
    """

    def __init__(self, source: Path, out: Path | None = None) -> None:
        if not source.exists():
            raise InputError(f"{source} does not exist. Name a run's folder or a corpus.")
        self.run = finished_run(source) if (source / MANIFEST).is_file() else None
        self.forum = self.run if self.run and "comments" in self.run.tables else None
        """The run, if its independent observations are its seeds. Other texts come in clusters."""
        if self.run and out:
            raise InputError("--out is for a corpus. A run's codes go into its own folder.")
        coded_before = self.run or (source / CODING).is_file()
        self.path = source if coded_before else out or source.resolve().with_name(f"{source.resolve().stem}-codes")
        self._manifest = _read_coding(self.path)
        self._corpus = None if self.run else Path(self._manifest["corpus"]) if coded_before else source.resolve()
        if self._corpus and self._manifest.get("corpus", str(self._corpus)) != str(self._corpus):
            raise InputError(f"{self.path} holds the codes of {self._manifest['corpus']}. Name another with --out.")
        self.texts = _texts_of_run(self.run) if self.run else _texts_of_corpus(open_corpus([self._corpus or source]))
        lines = (self.path / RECORDS).read_bytes().splitlines() if (self.path / RECORDS).is_file() else []
        self.own = {record["name"]: CodeRecord(**record) for record in map(orjson.loads, lines)}
        """The codes that the run's scenario gave."""
        self.added = {record["name"]: CodeRecord(**record) for record in self._manifest.get("codes", ())}
        self.table = ADDED_CODES if self.own else CODES

    @property
    def records(self) -> dict[str, CodeRecord]:
        return self.own | self.added

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keep other processes out of the folder."""
        with held(self.path, MANIFEST if self.run else CODING, "coding"):
            if not self.run:
                self._write_manifest()
            yield

    def read(self, table: Table) -> pl.DataFrame:
        """Return a table, which is empty until it has been written."""
        file = self.path / f"{table.name}.parquet"
        return pl.read_parquet(file, glob=False) if file.is_file() else table.frame()

    def codes(self) -> pl.DataFrame:
        """Return the rows of every code."""
        return pl.concat([self.read(CODES), self.read(ADDED_CODES)])

    def write(self, tables: Mapping[Table, pl.DataFrame], records: Iterable[Metric], **results: list[str]) -> None:
        """Write the added tables and their part of the codebook, and add the `headline` and `notes` to `run.json`."""
        for table, frame in tables.items():
            with replacing(self.path / f"{table.name}.parquet") as scratch:
                table.conform(frame).write_parquet(scratch)
        write_codebook(self.path, added=HEADING + codebook(tables).partition("\n")[2] + codebook_section(records))
        earlier = dict(self._manifest)
        self._write_manifest(**results)
        if self.run:
            folder = RunFolder(self.path)
            kept = {
                field: [value for value in folder.manifest[field] if value not in earlier.get(field, ())]
                for field in ("tables", "headline", "notes")
            }
            folder.describe(**with_added_codes(self.path, self.own, **kept))

    def _write_manifest(self, **fields: object) -> None:
        source = {"corpus": str(self._corpus)} if self._corpus else {}
        codes = [asdict(record) for record in self.added.values()]
        self._manifest |= {"format_version": FORMAT_VERSION, **source, "codes": codes, **fields}
        write_manifest(self.path / CODING, self._manifest)


def _read_coding(folder: Path) -> dict[str, Any]:
    """Return what a folder's `coding.json` holds, if it has one."""
    return read_manifest(folder / CODING, newest=FORMAT_VERSION) if (folder / CODING).is_file() else {}


def with_added_codes(folder: Path, own_codes: Iterable[str], **fields: list[str]) -> dict[str, list[str]]:
    """Return a run's `tables`, `headline` and `notes`, together with those of its coding."""
    if "notes" not in (coding := _read_coding(folder)):
        return fields
    outdated = set(map(uncorrected_note, own_codes))
    joined = {
        "tables": [*fields["tables"], *(t.name for t in TABLES if (folder / f"{t.name}.parquet").is_file())],
        "headline": [*coding["headline"], *fields["headline"]],
        "notes": [*(note for note in fields["notes"] if note not in outdated), *coding["notes"]],
    }
    return {name: list(dict.fromkeys(values)) for name, values in joined.items()}


def codebook_parts(folder: Path) -> tuple[str, str]:
    """Return the part of a folder's codebook that explains its own tables, and that on those of its coding."""
    page = folder / "codebook.md"
    own, heading, added = (page.read_text("utf-8") if page.is_file() else "").partition(HEADING)
    return own, heading + added


def write_codebook(folder: Path, own: str = "", added: str = "") -> None:
    """Append to the first of those parts, or replace the second."""
    before, coding = codebook_parts(folder)
    with replacing(folder / "codebook.md") as scratch:
        scratch.write_text(before + own + (added or coding), encoding="utf-8")


def _texts_of_run(run: Run) -> pl.DataFrame:
    """Return a finished run's texts. A forum's shares are of its agents' comments."""
    if "comments" in run.tables:
        texts = _texts(run["posts"], run["comments"].with_columns(counted=pl.col("origin") == "agent"))
    elif table := next((name for name in _CLUSTERS if name in run.tables), None):
        texts = _texts_of_study(run[table], _CLUSTERS[table])
    else:
        raise InputError(f"{run.path} is a {run.info['scenario']['study']} study, which has no table of texts to code.")
    if not texts["counted"].any():
        raise InputError(f"{run.path} has no text by an agent to code. Was forum.text false?")
    return texts


def _texts_of_study(rows: pl.DataFrame, cluster: pl.Expr) -> pl.DataFrame:
    """Return another study's texts. Their cluster stands as `post_id`, and their row's number as `comment_id`."""
    rows = rows.with_columns(post_id=cluster, comment_id=pl.int_range(pl.len()).cast(pl.String), counted=True)
    if "true_text" in rows.columns:  # The users' own comments are the control of their imitations.
        real = rows.unique(["variant", "seed", "sample_id"], keep="first", maintain_order=True)
        varying = [name for name in ("model", "defence") if rows[name].drop_nulls().n_unique() > 1]
        method = pl.concat_str("method", *varying, separator=" / ", ignore_nulls=True)
        rows = pl.concat([real.with_columns(text="true_text", arm=pl.lit(_REAL)), rows.with_columns(arm=method)])
    answered = next((name for name in ("line", "event") if name in rows.columns), None)
    return _named(rows.select(*ITEM, "tick", "text", "counted", thread=answered or pl.lit(None, pl.String)))


def _texts_of_corpus(corpus: Corpus) -> pl.DataFrame:
    """Return a corpus's texts, with mentions masked as agents see them. Its shares are of all its comments."""
    corpus, nowhere = corpus.without_mentions(), [pl.lit(None, CODES.schema[name]).alias(name) for name in _PLACE]
    texts = _texts(corpus.posts.with_columns(nowhere), corpus.comments.with_columns(nowhere, counted=True))
    if not texts["counted"].any():
        raise InputError("The corpus has no comment with a text.")
    return texts


def _texts(posts: pl.DataFrame, comments: pl.DataFrame) -> pl.DataFrame:
    """Return each item that has a text: its keys, `tick`, `text`, `thread`, `id`, and whether it is `counted`."""
    posts = posts.with_columns(text=pl.concat_str("title", "text", separator="\n", ignore_nulls=True))
    parents = comments.select(*_THREAD, parent_id="comment_id", parent="text")
    placed = comments.join(
        posts.select(*_THREAD, "title", post="text"), on=_THREAD, how="left", nulls_equal=True, maintain_order="left"
    ).join(parents, on=[*_THREAD, "parent_id"], how="left", nulls_equal=True, maintain_order="left")
    answered = pl.when(pl.col("parent_id").is_null()).then("post").otherwise("parent")
    seen = placed.select(pl.col("title").fill_null(""), answered.fill_null(""))
    threads = pl.Series("thread", [thread_of(*row) for row in seen.iter_rows()], pl.String)
    posts = posts.select(*_THREAD, "tick", "text", counted=False)
    return _named(pl.concat([posts, placed.select(*ITEM, "tick", "text", "counted", threads)], how="diagonal"))


def _named(items: pl.DataFrame) -> pl.DataFrame:
    items = items.filter(pl.col("text").str.strip_chars() != "")
    return items.with_columns(id=_random_names(items.select(*ITEM, "text").iter_rows(), "id"))


def _random_names(keys: Iterable[object], purpose: str) -> pl.Series:
    """Return a name for each key that tells nothing of it, and sorts as if by lot. It never looks like a number."""
    hashes = (blake2b(repr((key, purpose)).encode(), digest_size=7).hexdigest() for key in keys)
    return pl.Series([f"t{hashed}" for hashed in hashes], dtype=pl.String)


def drawn(texts: pl.DataFrame, purpose: str = "sample") -> pl.DataFrame:
    """Return the counted texts, each with its `place` from 0 in a random order of its arm's.

    The order is always the same for a purpose, so that a larger sample holds a smaller one.
    """
    counted = texts.filter("counted")
    lot = pl.lit(_random_names(counted["id"], purpose))
    return counted.with_columns(lot=lot).with_columns(place=pl.col("lot").rank("ordinal").over("variant", "arm") - 1)


def sample_of(texts: pl.DataFrame, size: int, purpose: str = "sample") -> pl.DataFrame:
    """Return so many of the counted texts, as evenly from the arms as their sizes allow, in a random order."""
    chosen = drawn(texts, purpose).sort("place", "lot").head(size)
    return chosen.sort(pl.lit(_random_names(chosen["id"], "order")))
