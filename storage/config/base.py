"""What every section of a scenario is built from, and which of its values make a run's identity."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypeAlias, TypeVar
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetJsonSchemaHandler,
    ValidationInfo,
    field_validator,
)
from pydantic_core import to_jsonable_python

from storage.config.files import path_hint
from storage.errors import suggest_file
from storage.files import content_hash
from storage.inputs.encodings import within_limit

_MOST = {int: 10**6, float: 10**9}
_VAST = ("seed", "seeds", "size", "tokens")
"""The keys that may pass the limit: seeds, which count nothing, a population's size, and a budget."""


class Settings(BaseModel):
    """A section of a scenario. The docstring under each key is its entry in the reference."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, allow_inf_nan=False)

    @field_validator("*")
    @classmethod
    def _within_limit(cls, value: Any, info: ValidationInfo) -> Any:
        """Give every number a limit, so that a key states one only where its own is lower."""
        for number in value if isinstance(value, tuple) else (value,):
            most = _MOST.get(type(number))
            if most and abs(number) > (limit := 2**63 - 1 if info.field_name in _VAST else most):
                raise ValueError(f"is past the limit of {limit:,}")
        return value


class Operational:
    """Marks a key that shapes no result, and so may change when a run is resumed."""


@dataclass(frozen=True)
class Assumed:
    """Marks a key whose default no data settles, with the range that a finding should survive."""

    low: float
    high: float

    def __get_pydantic_json_schema__(self, schema: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        return handler(schema) | {"assumed": [self.low, self.high]}


def existing(path: Path, info: ValidationInfo) -> Path:
    """Return a path that is relative to the scenario file as a whole one, if it exists."""
    found = (Path((info.context or {}).get("folder", ".")) / path.expanduser()).resolve()
    if not found.exists():
        hint = suggest_file(found) or "Paths are relative to the scenario file."
        raise ValueError(f"{found} does not exist. {path_hint(path) or hint}")
    return found


def _web_address(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("should be an address such as http://127.0.0.1:8000/v1")
    if parts.username or parts.password or not re.fullmatch(r"(api-version=[\w.-]+)?", parts.query):
        raise ValueError(
            "should hold no password, and no query but `api-version`, since it is stored. Put keys in the environment"
        )
    return parts._replace(path=parts.path.rstrip("/")).geturl()


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _distinct(entries: tuple[Any, ...]) -> tuple[Any, ...]:
    for name, count in Counter(getattr(entry, "name", entry) for entry in entries).items():
        if count > 1:
            raise ValueError(f"names '{name}' twice")
    return entries


def _not_a_flag(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number, not true or false")
    return value


def _text(value: Any) -> Any:
    if isinstance(value, dict):
        raise ValueError("has a colon, which YAML reads as a key. Put the text in quotes")
    if isinstance(value, bool):
        raise ValueError("is a word that YAML reads as true or false. Put it in quotes")
    if isinstance(value, str) and not value.strip():
        raise ValueError("is empty. Write something, or leave it out")
    return str(value).strip() if isinstance(value, str | int | float) else value


OneOrMore = BeforeValidator(_listed)
"""Lets a key that takes a list take one value as well."""
Entry = TypeVar("Entry")
Distinct = Annotated[tuple[Entry, ...], OneOrMore, AfterValidator(_distinct)]
"""Things to compare, or one of them. No two have the same name."""
Conditions = Annotated[tuple[Entry, ...], OneOrMore, Field(min_length=1), AfterValidator(_distinct)]
"""The same, where there must be one at least."""

CorpusPath: TypeAlias = Annotated[Path, AfterValidator(existing)]
"""A file or folder that exists, relative to the scenario. Its content is part of the run's identity."""
InputPath: TypeAlias = Annotated[CorpusPath, AfterValidator(within_limit)]
"""The same, for what is read whole. A file that is too large is refused before it is hashed."""

Url: TypeAlias = Annotated[str, AfterValidator(_web_address)]
Count: TypeAlias = Annotated[int, Field(ge=1), BeforeValidator(_not_a_flag)]
Whole: TypeAlias = Annotated[int, Field(ge=0), BeforeValidator(_not_a_flag)]
Share: TypeAlias = Annotated[float, Field(ge=0, le=1), BeforeValidator(_not_a_flag)]
Positive: TypeAlias = Annotated[float, Field(gt=0), BeforeValidator(_not_a_flag)]
Text: TypeAlias = Annotated[str, BeforeValidator(_text)]
Texts: TypeAlias = Annotated[tuple[Text, ...], OneOrMore]
Label: TypeAlias = Text
"""A text that names something, such as an arm or an option."""


def identity(value: Any, key: str = "") -> dict[str, Any]:
    """Return the values that shape results, by dotted key.

    A file stands as a hash of its content. Keys at their default are left out, so that a release which
    adds a key keeps the identity of earlier runs.
    """
    if isinstance(value, BaseModel):
        shaping = {name: field for name, field in type(value).model_fields.items() if Operational not in field.metadata}
        found: dict[str, Any] = {}
        for name, field in shaping.items():
            inner, own = f"{key}.{name}".lstrip("."), getattr(value, name)
            if field.default is None and isinstance(own, BaseModel):
                found[inner] = "present"
            if own != field.default:
                found |= identity(own, inner)
        return found
    if isinstance(value, Mapping) and value:
        found = {key: [str(name) for name in value]}
        return found | {k: v for name, item in value.items() for k, v in identity(item, f"{key}.{name}").items()}
    if isinstance(value, tuple | list) and any(isinstance(item, BaseModel | Path) for item in value):
        found = {key: len(value)}
        return found | {k: v for place, item in enumerate(value) for k, v in identity(item, f"{key}.{place}").items()}
    return {key: f"content {content_hash(value)}" if isinstance(value, Path) else to_jsonable_python(value)}


def differences(before: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    """Describe each key whose value differs between two identities."""
    return [
        f"{key} was {before.get(key, 'the default')}, and is now {now.get(key, 'the default')}"
        for key in sorted(before.keys() | now.keys())
        if before.get(key, ...) != now.get(key, ...)
    ]
