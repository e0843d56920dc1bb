"""Turns a scenario's `sweep` into its variants."""

import itertools
import json
from collections.abc import Iterator, Mapping
from typing import Any

from storage.errors import InputError

BASE_VARIANT = "base"
_FIXED = ("study", "budget", "engine", "sweep")
_MOST_VARIANTS = 1000


def swept_keys(sweep: Any, name: str) -> dict[str, list[Any]]:
    """Return the values of each swept key, whether the keys are dotted or nested. `name` starts an error's message."""
    if not isinstance(sweep, Mapping):
        raise InputError(f"{name}: sweep: should be keys with lists of values, such as {{forum.feed: [hot, new]}}.")
    keys = dict(_flattened(sweep, ""))
    for key, values in keys.items():
        if key.split(".")[0] in _FIXED:
            raise InputError(f"{name}: sweep.{key}: cannot be swept. Make a run for each value.")
        if not (isinstance(values, list | tuple) and values):
            raise InputError(f"{name}: sweep.{key}: should be a list of values, not {values!r:.60}.")
        if any(value in values[:place] for place, value in enumerate(values)):
            raise InputError(f"{name}: sweep.{key}: names a value twice.")
    return {key: list(values) for key, values in keys.items()}


def grid(keys: Mapping[str, list[Any]], name: str) -> dict[str, dict[str, Any]]:
    """Return every combination of values, by the variant's name."""
    axes = [
        [(f"{key}={label}", value) for label, value in zip(_labels(values), values, strict=True)]
        for key, values in keys.items()
    ]
    points = list(itertools.islice(itertools.product(*axes), _MOST_VARIANTS + 1))
    if len(points) > _MOST_VARIANTS:
        raise InputError(f"{name}: sweep: has more than {_MOST_VARIANTS:,} combinations. Split it over several runs.")
    return {
        ", ".join(label for label, _ in point) or BASE_VARIANT: dict(zip(keys, (v for _, v in point), strict=True))
        for point in points
    }


def _flattened(section: Mapping[Any, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in section.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _labels(values: list[Any]) -> list[str]:
    """Name a whole section by its `name` or its place: its other keys, such as an address, may change on resume."""
    labels = [
        str(value.get("name", f"#{place}")) if isinstance(value, Mapping) else _plain(value)
        for place, value in enumerate(values, 1)
    ]
    return [f"{label} #{place}" if labels.count(label) > 1 else label for place, label in enumerate(labels, 1)]


def _plain(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=str, ensure_ascii=False)
