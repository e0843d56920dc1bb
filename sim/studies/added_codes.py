"""Keeps what `threadsim code` has added to a run among that run's results."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from sim.studies.forum.metrics.codes import uncorrected_note
from storage.files import read_manifest
from storage.schemas.codes import ADDED_CODES, CODE_LABELS, CODE_METRICS, CODES

FORMAT_VERSION = 1
CODING = "coding.json"
HEADING = "\n# Added by threadsim code\n"
TABLES = (CODES, ADDED_CODES, CODE_LABELS, CODE_METRICS)


def read_coding(folder: Path) -> dict[str, Any]:
    """Return what a folder's `coding.json` holds, if it has one."""
    return read_manifest(folder / CODING, newest=FORMAT_VERSION) if (folder / CODING).is_file() else {}


def with_added_codes(folder: Path, own_codes: Iterable[str], **fields: list[str]) -> dict[str, list[str]]:
    """Return a run's `tables`, `headline` and `notes`, together with those of its coding."""
    if "notes" not in (coding := read_coding(folder)):
        return fields
    outdated = set(map(uncorrected_note, own_codes))
    joined = {
        "tables": [*fields["tables"], *(t.name for t in TABLES if (folder / f"{t.name}.parquet").is_file())],
        "headline": [*coding["headline"], *fields["headline"]],
        "notes": [*(note for note in fields["notes"] if note not in outdated), *coding["notes"]],
    }
    return {name: list(dict.fromkeys(values)) for name, values in joined.items()}


def added_codebook(folder: Path) -> str:
    """Return the part of a folder's codebook that explains the added tables."""
    page = folder / "codebook.md"
    return "".join(page.read_text("utf-8").partition(HEADING)[1:]) if page.is_file() else ""
