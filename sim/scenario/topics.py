"""Topics in a scenario: a list of sentences, or a text file with one on each line."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, TypeAlias

from pydantic import BeforeValidator, TypeAdapter, ValidationError, ValidationInfo

from sim.scenario.claims import Argued
from storage.config.base import InputPath, Text
from storage.files import replacing
from storage.inputs.encodings import read_text

_NOT_LINES = (".csv", ".tsv", ".xlsx", ".parquet", ".json", ".jsonl", ".ndjson", ".yaml", ".yml")


def write_topics(path: Path, topics: Sequence[str], remark: str) -> None:
    """Write a topics file, all or nothing, under a line of comment."""
    with replacing(path) as scratch:
        scratch.write_text("\n".join([f"# {remark}", *topics, ""]), encoding="utf-8")


def _lines(path: Path) -> list[str]:
    if path.is_dir() or path.suffix.lower() in _NOT_LINES:
        raise ValueError(f"should be a text file with one topic a line. `threadsim topics {path.name}` writes one")
    lines = [line for line in read_text(path).splitlines() if line.split()[:1] not in ([], ["#"])]
    if not lines:
        raise ValueError(f"{path} holds no topic. Write one on each line")
    return lines


def _topics(given: Any, info: ValidationInfo) -> Any:
    if isinstance(given, str | Path):
        try:
            given = _lines(TypeAdapter(InputPath).validate_python(given, context=info.context))
        except ValidationError as error:
            raise ValueError(error.errors()[0]["ctx"]["error"]) from None
    if not (isinstance(given, list | tuple) and all(isinstance(topic, str) and topic.strip() for topic in given)):
        raise ValueError("should be a text file, or a list of sentences. Put one that has a colon in quotes")
    return list(dict.fromkeys(" ".join(topic.split()) for topic in given))


Topics: TypeAlias = Annotated[tuple[str, ...], BeforeValidator(_topics)]
"""A file is read at once, so that the run keeps the topics themselves."""


class Topic(Argued):
    """An opening post that is more than a sentence."""

    title: Text
    """Its title."""
    text: Text | None = None
    """Its body."""


def _forum_topics(given: Any, info: ValidationInfo) -> Any:
    """Make a sentence the title of a topic. One with a colon, which YAML reads as a key, is refused as a sentence."""
    listed = given if isinstance(given, list | tuple) else _topics(given, info)
    topics = [
        topic
        if isinstance(topic, Topic) or (isinstance(topic, dict) and topic.keys() & Topic.model_fields.keys())
        else {"title": _topics([topic], info)[0]}
        for topic in listed
    ]
    return [topic for place, topic in enumerate(topics) if topic not in topics[:place]]


ForumTopics: TypeAlias = Annotated[
    tuple[Topic, ...], BeforeValidator(_forum_topics, json_schema_input_type=list[str | Topic] | Path)
]
