"""Topics in a scenario: a list of sentences, or a text file with one on each line."""

from pathlib import Path
from typing import Annotated, Any, TypeAlias

from pydantic import BeforeValidator, ValidationInfo

from storage.config.base import existing
from storage.inputs.encodings import read_text

_NOT_LINES = (".csv", ".tsv", ".xlsx", ".parquet", ".json", ".jsonl", ".ndjson", ".yaml", ".yml")


def _lines(path: Path) -> list[str]:
    if path.is_dir() or path.suffix.lower() in _NOT_LINES:
        raise ValueError(f"should be a text file with one topic a line. `threadsim topics {path.name}` writes one")
    lines = [line for line in read_text(path).splitlines() if line.split()[:1] not in ([], ["#"])]
    if not lines:
        raise ValueError(f"{path} holds no topic. Write one on each line")
    return lines


def read_topics(given: Any, info: ValidationInfo) -> Any:
    """Return the topics of a list or of a file, once each."""
    if isinstance(given, str | Path):
        given = _lines(existing(Path(given), info))
    if not (isinstance(given, list | tuple) and all(isinstance(topic, str) and topic.strip() for topic in given)):
        raise ValueError("should be a text file, or a list of sentences. Put one that has a colon in quotes")
    return list(dict.fromkeys(" ".join(topic.split()) for topic in given))


Topics: TypeAlias = Annotated[tuple[str, ...], BeforeValidator(read_topics)]
"""A file is read at once, so that the run keeps the topics themselves."""
