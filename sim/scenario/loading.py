"""Reads a scenario from a file or a mapping."""

import copy
import logging
from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from agents.settings.files import parse_yaml, read_yaml, validate
from sim.scenario.schema import Scenario
from sim.scenario.sweep import grid, swept_keys
from storage.errors import InputError

log = logging.getLogger("threadsim")


def load_variants(
    source: str | PathLike[str] | Mapping[str, Any], overrides: Mapping[str, Any] | None = None
) -> dict[str, Scenario]:
    """Return the checked scenario of each point of the sweep, by its name; without a sweep, of `base`.

    Args:
        source: A YAML file, or its keys as a mapping, whose paths are relative to the current folder.
        overrides: New values by dotted key, such as `{"forum.ticks": 12}`. One for a swept key ends its sweep.
    """
    if isinstance(source, Mapping):
        data, name, folder = dict(source), "scenario", Path.cwd()
    else:
        data, name, folder = read_yaml(Path(source)), str(source), Path(source).parent
    if not isinstance(data, dict):
        raise InputError(f"{name}: expected keys and values, such as `corpus: my-data`.")
    overrides = overrides or {}
    data = overridden(data, overrides)
    keys = {key: values for key, values in swept_keys(data.get("sweep") or {}, name).items() if key not in overrides}
    if "seeds" in keys:  # Results pool over seeds, so they make no variants.
        data["seeds"] = keys.pop("seeds")
    if type(seed := data.get("seeds")) is int and seed > 1:
        log.warning("%s: `seeds: %d` is the one seed %d. For several repeats, list them: [1, 2, 3].", name, seed, seed)
    variants = {
        variant: validate(Scenario, overridden({**data, "sweep": keys}, point), name, folder)
        for variant, point in grid(keys, name).items()
    }
    first = next(iter(variants.values()))
    for section in first.unread_sections:
        log.warning("%s: `%s` has no effect in `study: %s`. Is that the study you mean?", name, section, first.study)
    return variants


def load_scenario(
    source: str | PathLike[str] | Mapping[str, Any], overrides: Mapping[str, Any] | None = None
) -> Scenario:
    """Return a checked scenario; of a sweep, its first point."""
    return next(iter(load_variants(source, overrides).values()))


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """Read the `key=value` pairs of `--set`. Values are YAML."""
    overrides = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not (key and equals):
            raise InputError(f"--set {assignment}: expected key=value, such as --set forum.ticks=12.")
        overrides[key.strip()] = parse_yaml(value, f"--set {key}")
    return overrides


def overridden(data: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Return a copy of a scenario's keys with new values for some."""
    changed = copy.deepcopy(dict(data))
    for key, value in overrides.items():
        *sections, last = key.split(".")
        section = changed
        for name in sections:
            if section.get(name) is None:
                section[name] = {}
            section = section[name]
            if not isinstance(section, dict):
                raise InputError(f"Cannot set {key}: `{name}` is not a section with keys of its own.")
        section[last] = copy.deepcopy(value)
    return changed
