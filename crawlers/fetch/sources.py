"""Finds the files to read behind the paths and addresses that a user names."""

import re
import shutil
import zipfile
import zlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePath
from tempfile import mkdtemp

from crawlers.fetch.download import download, is_url, public_address
from crawlers.tally import Progress
from storage.corpus import MANIFEST, is_corpus
from storage.errors import InputError, suggest
from storage.files import files_under
from storage.inputs.sizes import check_expansion

_DATA = re.compile(
    r"(?i)(\.(ndjson|jsonl?|csv|tsv|xlsx?|ods|parquet|zst|gz|bz2|xz|zip)$)|^R[CS]_|_(comments|submissions)$"
)
_CONVOKIT = {"utterances.jsonl", "utterances.json"}
_EXPORT = {"posts.csv", "comments.csv"}
_EXPORT_MARKS = {"statistics.csv", "checkfile.csv", "ip_logs.csv", "comment_headers.csv", "post_headers.csv"}


@dataclass(frozen=True)
class SourceFile:
    """A file to read."""

    path: Path
    label: str
    """How the corpus names it. It holds no folder of the user's machine, and no secret of an address."""
    named: bool
    """The user named this very file, so it is an error if it holds something else."""


def find_sources(places: Collection[str | Path], scratch: Path, progress: Progress) -> list[SourceFile]:
    """Return the files behind paths and addresses. Zip archives are unpacked into `scratch`."""
    for place in places:
        if not is_url(place) and not Path(place).exists():
            siblings = [file.name for file in Path(place).parent.glob("[!.]*")]
            raise InputError(
                f"{place} does not exist. {suggest(Path(place).name, siblings) if siblings else ''}".strip()
            )
    found: dict[Path, SourceFile] = {}
    for place in places:
        path = download(str(place), progress) if is_url(place) else Path(place)
        label = public_address(str(place)) if is_url(place) else path.name
        for source in _in_folder(path, scratch) if path.is_dir() else _in_file(SourceFile(path, label, True), scratch):
            found.setdefault(source.path.resolve(), source)
    return list(found.values())


def _in_folder(folder: Path, scratch: Path, archive: str | None = None) -> Iterator[SourceFile]:
    if is_corpus(folder):
        yield from (SourceFile(folder / name, name, True) for name in ("posts.parquet", "comments.parquet"))
        return
    files = files_under(folder)
    corpora = {file.parent for file in files if file.name == MANIFEST and is_corpus(file.parent)}
    for file in _data_files([file for file in files if file.parent not in corpora]):
        source = SourceFile(Path(file), archive or file.name, named=False)
        yield from [source] if archive else _in_file(source, scratch)


def _data_files(files: Collection[PurePath]) -> Iterator[PurePath]:
    """Of a ConvoKit folder only the utterances are read; of Reddit's export, never the messages or the IP logs."""
    names: dict[PurePath, set[str]] = {}
    for file in files:
        names.setdefault(file.parent, set()).add(file.name)
    for file in files:
        beside = names[file.parent]
        only = beside & _CONVOKIT or (beside & _EXPORT if beside & _EXPORT_MARKS else None)
        if file.name in only if only else _DATA.search(file.name) and not file.name.startswith("~$"):
            yield file


def _in_file(source: SourceFile, scratch: Path) -> Iterator[SourceFile]:
    path = source.path
    if not (path.is_file() and _is_zip(path)):
        yield source
        return
    try:
        with zipfile.ZipFile(path) as archive:
            members = {PurePath(member.filename): member for member in archive.infolist()}
            check_expansion(path, path.stat().st_size, unpacked=sum(m.file_size for m in members.values()))
            if PurePath("[Content_Types].xml") in members or PurePath("content.xml") in members:
                yield source
                return
            folder = Path(mkdtemp(dir=scratch), path.name)
            wanted = {
                *_data_files(members),
                *(m for m in members if m.name in ("conversations.json", "statistics.csv")),
            }
            if (size := sum(members[member].file_size for member in wanted)) > shutil.disk_usage(scratch).free:
                raise InputError(f"{path} unpacks to {size / 1e9:,.1f} GB, for which {scratch.parent} has no room.")
            archive.extractall(folder, [members[member] for member in wanted])
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError) as error:
        raise InputError(
            f"Cannot unpack {path} ({error}). Is it damaged or cut short, at {path.stat().st_size:,} bytes?"
        ) from None
    if wanted:
        yield from _in_folder(folder, scratch, source.label)


def _is_zip(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"PK\x03\x04"
