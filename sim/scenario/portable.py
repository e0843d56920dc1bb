"""Writes a scenario down so that it means the same in another folder."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml
from pydantic_core import to_jsonable_python

from sim.scenario.loading import ScenarioKeys
from storage.errors import InputError

_LONGEST_PATH = 1000


def with_paths(keys: ScenarioKeys, rewrite: Callable[[str, Path], str]) -> dict[str, Any]:
    """Return a scenario's keys as plain values, with `rewrite(dotted key, file)` in place of each file's path.

    Many keys take a text or a path. A value is a path if the scenario stays the same when it is made absolute.
    """
    plain = replace(keys, data=to_jsonable_python(keys.data, fallback=_plain))
    meant = [scenario.model_dump(exclude={"sweep"}) for scenario in plain.variants().values()]
    files: list[tuple[Any, Any, str, Path]] = []
    for section, slot, key in _texts(plain.data, ""):
        given = section[slot]
        with suppress(InputError, OSError, ValueError, RuntimeError):
            section[slot] = str(file := (keys.folder / Path(given).expanduser()).resolve())
            if file.exists() and [s.model_dump(exclude={"sweep"}) for s in plain.variants().values()] == meant:
                files.append((section, slot, key, file))
        section[slot] = given
    for section, slot, key, file in files:
        section[slot] = rewrite(key, file)
    if any(key.startswith("sweep.") for _, _, key, _ in files):  # A variant is named by its values.
        plain.data["variants"] = list(keys.variants())
    return plain.data


def _plain(value: Any) -> Any:
    """Convert what a notebook may put into a scenario, such as NumPy's numbers."""
    if hasattr(value, "tolist"):
        return value.tolist()
    return dict(value) if isinstance(value, Mapping) else list(value) if isinstance(value, Iterable) else str(value)


def as_yaml(data: Mapping[str, Any]) -> str:
    """Return plain keys as the text of a scenario file."""
    return yaml.safe_dump(data, sort_keys=False, allow_unicode=True, width=120)


def _texts(section: Any, key: str) -> Iterator[tuple[Any, Any, str]]:
    """Yield the place of each text that is short enough for a path, with its dotted key."""
    for slot, value in section.items() if isinstance(section, dict) else enumerate(section):
        if isinstance(value, dict | list):
            yield from _texts(value, f"{key}{slot}.")
        elif isinstance(value, str) and 0 < len(value) < _LONGEST_PATH:
            yield section, slot, f"{key}{slot}"
