"""Reads users' YAML files, and says what is wrong with one by file, key and nearest valid name."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar, get_args

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from storage.config.slips import quoting_slip, syntax_slip, value_slip
from storage.config.yaml_limits import BoundedLoader
from storage.errors import InputError, suggest
from storage.files import check_format
from storage.inputs.sizes import MOST_BYTES, read_bytes

Schema = TypeVar("Schema", bound=BaseModel)

_MOST_MISTAKES = 10
_MOST_PROBLEMS = 30
_SECRET = re.compile(r"(?i)(^|_)(key|token|secret|password)$")


class _Loader(BoundedLoader):
    """Refuses a key that stands twice, where YAML would let the later one win in silence."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"the key '{key.value}' stands twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def read_yaml(path: Path, most: int = MOST_BYTES) -> Any:
    """Read a YAML file in UTF-8 or UTF-16, of at most so many bytes."""
    try:
        return parse_yaml(read_bytes(path, most), str(path))
    except OSError as error:
        siblings = [file.name for file in path.parent.glob("*.y*ml")]
        raise InputError(
            f"{path}: {error.strerror}. {suggest(path.name, siblings) if siblings else ''}".strip()
        ) from None


def parse_yaml(source: str | bytes, name: str) -> Any:
    """Parse YAML. `name` stands at the start of an error's message."""
    try:
        return yaml.load(source, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{name}{line}: {error.problem}.{syntax_slip(error)}") from None
    except yaml.YAMLError:
        raise InputError(f"{name} is not text in UTF-8. Save it with that encoding.") from None
    except ValueError as error:
        raise InputError(f"{name} holds an impossible date or number: {error}.") from None


def validate(schema: type[Schema], data: Any, name: str, folder: Path) -> Schema:
    """Check data against a schema, with paths relative to `folder`.

    Raises:
        InputError: With one line for each mistake, which starts with `name`.
    """
    try:
        return schema.model_validate(data, context={"folder": folder})
    except ValidationError as error:
        problems = [e for e in error.errors() if e["type"] != "too_short" or error.error_count() == 1]
        lines = (f"{name}: {_explained(schema, e)}{quoting_slip(e)}" for e in problems[:_MOST_PROBLEMS])
        raise InputError("\n".join(lines)) from None


def read_list(path: Path, schema: type[BaseModel], key: str, *, newest: int, entry: str) -> list[Any]:
    """Return the unchecked entries of a YAML file that is a list, or has one under `key` beside a `format_version`.

    Args:
        path: The file.
        schema: The file's keys.
        key: The list's name, which also names its entries in messages.
        newest: The last version of the format that can be read.
        entry: How to write an entry, for the message about a file without any.
    """
    data = _read_json(path) if path.suffix.lower() == ".json" else read_yaml(path)
    data = {key: data} if isinstance(data, list) else data
    if isinstance(data, dict) and isinstance(data.get("format_version"), int):
        check_format(path, data["format_version"], newest=newest)
    if not (isinstance(data, dict) and data.get(key)):
        raise InputError(f"{path} holds no {key}. Write `{key}:`, and under it {entry}.")
    return list(getattr(validate(schema, data, str(path), path.parent), key))


def _read_json(path: Path) -> Any:
    """YAML reads most JSON, but no tab between its values, and it breaks up an escaped emoji."""
    try:
        return json.loads(read_bytes(path))
    except (OSError, ValueError, RecursionError):
        return read_yaml(path)


def refuse_mistakes(mistakes: Sequence[InputError], entries: str) -> None:
    """Raise the errors of a list's entries as one, if there are any. `entries` says what they are, such as `cards`."""
    if mistakes:
        more = len(mistakes) - _MOST_MISTAKES
        rest = [f"And {more:,} more {entries}."] if more > 0 else []
        raise InputError("\n".join([*map(str, mistakes[:_MOST_MISTAKES]), *rest]))


def _explained(schema: type[BaseModel], problem: ErrorDetails) -> str:
    place = [part for part in problem["loc"] if part != "[key]"]
    key, given = ".".join(map(str, place)), problem["input"]
    prefix = f"{key}: " if key else ""
    if slip := value_slip(problem):
        return prefix + slip
    if problem["type"] == "extra_forbidden":
        if _SECRET.search(str(place[-1])):
            return f"{prefix}keys do not go in files. Put it in the environment, and name the variable in api_key_env."
        return f"{prefix}there is no such key. {suggest(str(place[-1]), _keys_at(schema, place[:-1]))}"
    if problem["type"] == "literal_error":
        valid = re.findall(r"'([^']*)'", problem["ctx"]["expected"])
        return f"{prefix}{given!r} is not a choice. {suggest(str(given), valid)}"
    if problem["type"] == "value_error":
        return f"{prefix}{str(problem['ctx']['error']).removesuffix('.')}" + (
            "" if problem["msg"].endswith("?") else "."
        )
    if problem["type"] == "string_pattern_mismatch" and key.endswith("_env"):
        return f"{prefix}should be the name of an environment variable, such as OPENAI_API_KEY, and not the key itself."
    if problem["type"] == "missing":
        return f"{prefix}is missing."
    wanted = "should be a section of keys and values" if problem["type"] == "model_type" else problem["msg"]
    return f"{prefix}{wanted.removeprefix('Input ')}, not {given!r:.60}."


def _keys_at(schema: type[BaseModel], place: Sequence[str | int]) -> list[str]:
    for part in place:
        if field := schema.model_fields.get(str(part)):
            schema = next(_sections(field.annotation), schema)
    return [field.alias or name for name, field in schema.model_fields.items()]


def _sections(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _sections(argument)
