"""Reads users' YAML files, and says what is wrong with one: the file, the key, and what to write in its place."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NoReturn, TypeVar, get_args

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from storage.errors import InputError, suggest, suggest_file
from storage.files import check_format
from storage.inputs.encodings import MOST_BYTES, read_bytes

_ODD_SPACE = "[\xa0\u2007\u202f\u3000]"
_ODD_LAYOUT = re.compile(rf"^[ -]*(?:[\w.]+: *)?{_ODD_SPACE}", re.MULTILINE)
_RETYPE = "a no-break space, as text pasted from a web page or Word has. Type a plain space in its place."
_DATE = "should be a date as year-month-day, such as 2024-03-14 or 2024-03-14 18:00"
_WANTED = {
    "model_type": "should be a section of keys and values",
    "int_parsing": "should be a whole number, written like 1000",
    "float_parsing": "should be a number, written like 0.25 or 1000",
}
MOST_LEVELS = 50
_LONGEST_LIST = 20_000
_FREE_VALUES, _MOST_TIMES = 20_000, 100
_CHARACTERS_PER_VALUE = 100
Schema = TypeVar("Schema", bound=BaseModel)
_MOST_MISTAKES = 10
_MOST_PROBLEMS = 30
_SECRET = re.compile(r"(?i)(^|_)(key|token|secret|password)$")


def read_yaml(path: Path, most: int = MOST_BYTES) -> Any:
    """Read a YAML file in UTF-8 or UTF-16, of at most so many bytes."""
    try:
        return parse_yaml(read_bytes(path, most), str(path))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. {suggest_file(path, '*.y*ml')}".strip()) from None


def parse_yaml(source: str | bytes, name: str) -> Any:
    """Parse YAML. `name` stands at the start of an error's message."""
    try:
        return yaml.load(source, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{name}{line}: {error.problem}.{_syntax_hint(error)}") from None
    except yaml.YAMLError:
        raise InputError(f"{name} is not text in UTF-8. Save it with that encoding.") from None
    except ValueError as error:
        raise InputError(f"{name} holds an impossible date or number: {error}.") from None


def validate(schema: type[Schema], data: Any, name: str, folder: Path) -> Schema:
    """Check data against a schema, with paths relative to `folder`. Each line of an error starts with `name`."""
    try:
        return schema.model_validate(data, context={"folder": folder})
    except ValidationError as error:
        problems = [e for e in error.errors() if e["type"] != "too_short" or error.error_count() == 1]
        lines = (f"{name}: {_explained(schema, e)}{_quoting_hint(e)}" for e in problems[:_MOST_PROBLEMS])
        raise InputError("\n".join(lines)) from None


def read_list(path: Path, schema: type[BaseModel], key: str, *, newest: int, entry: str) -> list[Any]:
    """Return the unchecked entries of a YAML file that is a list, or has one under `key` beside a `format_version`.

    `newest` is the last version that can be read. `entry` says how to write an entry, for a file without any.
    """
    data = _read_json(path) if path.suffix.lower() == ".json" else read_yaml(path)
    data = {key: data} if isinstance(data, list) else data
    if isinstance(data, dict) and isinstance(data.get("format_version"), int):
        check_format(path, data["format_version"], newest=newest)
    if not (isinstance(data, dict) and data.get(key)):
        raise InputError(f"{path} holds no {key}. Write `{key}:`, and under it {entry}.")
    return list(getattr(validate(schema, data, str(path), path.parent), key))


def refuse_mistakes(mistakes: Sequence[InputError], entries: str) -> None:
    """Raise the errors of a list's entries as one, if there are any. `entries` says what they are, such as `cards`."""
    if mistakes:
        more = len(mistakes) - _MOST_MISTAKES
        rest = [f"And {more:,} more {entries}."] if more > 0 else []
        raise InputError("\n".join([*map(str, mistakes[:_MOST_MISTAKES]), *rest]))


def _read_json(path: Path) -> Any:
    """YAML reads most JSON, but no tab between its values, and it breaks up an escaped emoji."""
    try:
        return json.loads(read_bytes(path))
    except (OSError, ValueError, RecursionError):
        return read_yaml(path)


def _explained(schema: type[BaseModel], problem: ErrorDetails) -> str:
    """Return the key, and what is wrong with it."""
    place = [part for part in problem["loc"] if part != "[key]"]
    mistake = _wrong_key(schema, place) if problem["type"] == "extra_forbidden" else _wrong_value(problem)
    return f"{'.'.join(map(str, place))}: {mistake}" if place else mistake


def _wrong_key(schema: type[BaseModel], place: Sequence[str | int]) -> str:
    if re.search(_ODD_SPACE, key := str(place[-1])):
        return f"has {_RETYPE}"
    if _SECRET.search(key):
        return "keys do not go in files. Put it in the environment, and name the variable in api_key_env."
    for part in place[:-1]:
        if field := schema.model_fields.get(str(part)):
            schema = next(_sections(field.annotation), schema)
    known = [field.alias or name for name, field in schema.model_fields.items()]
    return f"there is no such key. {suggest(key, known)}"


def _wrong_value(problem: ErrorDetails) -> str:
    kind, given = problem["type"], problem["input"]
    typed = given if isinstance(given, str) else ""
    if re.match(rf"(-|[\w.]+:|[\d.]*){_ODD_SPACE}", typed) and not kind.startswith("date"):
        return f"has {_RETYPE}"
    if kind == "literal_error":
        valid = re.findall(r"'([^']*)'", problem["ctx"]["expected"])
        return f"{given!r} is not a choice. {suggest(str(given), valid)}"
    if kind == "value_error":
        end = "" if problem["msg"].endswith("?") else "."
        return f"{str(problem['ctx']['error']).removesuffix('.')}{end}"
    if kind == "string_pattern_mismatch" and str(problem["loc"][-1]).endswith("_env"):
        return "should be the name of an environment variable, such as OPENAI_API_KEY, and not the key itself."
    if kind == "missing":
        return "is missing."
    wanted = _DATE if kind.startswith("date") else problem["msg"].removeprefix("Input ")
    return f"{_WANTED.get(kind, wanted)}, not {given!r:.60}."


def _sections(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _sections(argument)


def _syntax_hint(error: yaml.MarkedYAMLError) -> str:
    """Return the mend for text that is not YAML, after a space; or nothing."""
    text = getattr(error.problem_mark, "buffer", None) or ""
    if "'\\t'" in str(error.problem):
        return " Indent with spaces, not tabs."
    if "```" in text and "'`'" in str(error.problem):
        return " Delete the lines of ``` that were pasted with it."
    if "escape" in str(error.problem):
        return " Within \"double quotes\" a backslash is special. Write a path with /, and other text in 'single' ones."
    if odd := _ODD_LAYOUT.search(text):
        return f" Line {len(text[: odd.end()].splitlines())} has {_RETYPE}"
    return ""


def _quoting_hint(problem: ErrorDetails) -> str:
    """Return a sentence to add, after a space, where quotation marks may be why a value was refused; or nothing."""
    given = problem["input"]
    if not isinstance(given, str) or problem["type"].startswith(("extra", "less_than", "greater_than")):
        return ""
    if re.fullmatch(r"-?\d+(\.\d+)?", given):
        return f" In quotes, a number is text: write {given} without them."
    return ' Its quotation marks are curly: type " in their place.' if re.fullmatch("[“‘„].*[”’“]", given) else ""


def path_hint(path: Path) -> str | None:
    """Return the mend for a path that does not exist, if it is written as Windows writes one."""
    written = str(path)
    if re.search(r"[\x00-\x1f]", written):
        return 'Within "double quotes" a backslash is special. Write / between folders, as in data/posts.csv.'
    if re.match(r"[A-Za-z]:[\\/]", written) and not path.drive:
        return "It is a Windows path. Write where the file is on this machine, with / between folders."
    return f"Write / between folders: {written.replace(chr(92), '/')}." if "\\" in path.as_posix() else None


class _Loader(yaml.SafeLoader):
    """Refuses, before it builds anything, a file whose nesting or aliases would take no end of time or memory."""

    def __init__(self, stream: Any) -> None:
        super().__init__(stream)
        self._level = 0
        self._written = 0
        self._measures: dict[yaml.Node, tuple[int, int]] = {}
        """The size and the height of each node that is complete, with its aliases written out."""

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        event = self.peek_event()  # type: ignore[no-untyped-call]
        if isinstance(event, yaml.ScalarEvent) and index == _LONGEST_LIST:
            _refuse(f"a list has more than {_LONGEST_LIST:,} numbers or texts, which is the limit", event)
        self._level += 1
        _check_levels(self._level, event)
        node = super().compose_node(parent, index)
        self._level -= 1
        own = 1 + len(getattr(event, "value", "")) // _CHARACTERS_PER_VALUE
        self._written += own
        if not isinstance(event, yaml.AliasEvent):
            inner = [self._measures[child] for child in _children(node)]
            self._measures[node] = own + sum(size for size, _ in inner), 1 + max((h for _, h in inner), default=0)
        elif node not in self._measures:
            _refuse(f"the anchor '{event.anchor}' holds itself", event)
        size, height = self._measures[node]
        _check_levels(self._level + height, event)
        if size > _FREE_VALUES + _MOST_TIMES * self._written:
            _refuse(f"its aliases make it more than {_MOST_TIMES} times as long. Use fewer of them", event)
        return node

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """Refuse a key that stands twice, where YAML would let the later one win in silence."""
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                _refuse(f"the key '{key.value}' stands twice", key)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)

    def fetch_flow_collection_start(self, token: Any) -> None:
        """The scanner reads far ahead through opening brackets, in time that grows with their square."""
        super().fetch_flow_collection_start(token)
        _check_levels(self.flow_level, self.tokens[-1])


def _check_levels(levels: int, event: Any) -> None:
    if levels > MOST_LEVELS:
        _refuse(f"it is nested more than {MOST_LEVELS} levels deep", event)


def _children(node: yaml.Node) -> list[yaml.Node]:
    if isinstance(node, yaml.MappingNode):
        return [child for pair in node.value for child in pair]
    return node.value if isinstance(node, yaml.SequenceNode) else []


def _refuse(problem: str, event: Any) -> NoReturn:
    raise yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)
