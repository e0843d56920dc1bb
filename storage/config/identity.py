"""What of a scenario shapes its results."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from storage.config.base import Operational
from storage.files import content_hash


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
