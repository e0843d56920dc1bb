"""Reads a scenario from a file or a mapping, turns its `sweep` into variants, and writes it down for another folder."""

import copy
import itertools
import json
import logging
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import yaml
from pydantic_core import to_jsonable_python

from agents.models.local.weights import folder_hash
from agents.settings.model import ModelSettings
from sim.engine.keys import AnyModel, check_keys, hosts_in, models_in, with_models_changed
from sim.forum.interventions import ArmSettings, arm_in_full
from sim.scenario.schema import Scenario
from storage.config.files import MOST_LEVELS, parse_yaml, read_yaml, validate
from storage.errors import InputError, suggest
from storage.run_folder import MANIFEST, SCENARIO

ScenarioSource: TypeAlias = str | PathLike[str] | Mapping[str, Any]

BASE_VARIANT = "base"
_FIXED = ("study", "budget", "engine", "sweep", "variants")
_MOST_BYTES = 2**20
_LONGEST_PATH = 1000
_MOST_VARIANTS = 1000
MOST_REPEATS = 20_000
_TOO_MANY = f"seeds times arms times variants are more than {MOST_REPEATS:,}. Split them over several runs."

log = logging.getLogger("threadsim")


def load_variants(source: ScenarioSource, overrides: Mapping[str, Any] | None = None) -> dict[str, Scenario]:
    """Return the checked scenario of each point of the sweep, by its name; without a sweep, of `base`.

    A mapping's paths are relative to the current folder. An override of a swept key ends its sweep.
    """
    return read_keys(source, overrides).variants(warn=True)


def read_keys(source: ScenarioSource, overrides: Mapping[str, Any] | None = None) -> "ScenarioKeys":
    """Return the unchecked keys of a scenario, which is given as to `load_variants` or as a run folder."""
    if isinstance(source, Mapping):
        data, name, folder = dict(source), "scenario", Path.cwd()
    else:
        file = Path(source, SCENARIO) if Path(source, MANIFEST).is_file() else Path(source)
        data, name, folder = read_yaml(file, _MOST_BYTES), str(file), file.parent
    if not isinstance(data, dict):
        raise InputError(f"{name}: expected keys and values, such as `corpus: my-data`.")
    overrides = overrides or {}
    data = overridden(data, overrides)
    swept = {key: values for key, values in _swept_keys(data.get("sweep") or {}, name).items() if key not in overrides}
    if "seeds" in swept:  # Results pool over seeds, so they make no variants.
        data["seeds"] = swept.pop("seeds")
    data.pop("sweep", None)
    return ScenarioKeys(
        {**data, "sweep": swept} if swept else data, name, folder.resolve(), frozenset(hosts_in(overrides))
    )


@dataclass(frozen=True)
class ScenarioKeys:
    """A scenario as its author wrote it. `name` starts an error's message, and paths are relative to `folder`."""

    data: dict[str, Any]
    name: str
    folder: Path
    typed_hosts: frozenset[str] = frozenset()
    """The hosts that the user has named herself, with `--set`."""

    def variants(self, *, warn: bool = False) -> dict[str, Scenario]:
        """Return the checked scenario of each point of the sweep.

        `warn` is for a scenario that is about to be used: it points out slips, and asks where a key would stray.
        """
        data, name = self.data, self.name
        variants, repeats = {}, 0
        for variant, point in _grid(data.get("sweep", {}), name).items():
            variants[variant] = validate(Scenario, overridden(data, point), name, self.folder)
            if (repeats := repeats + variants[variant].repeats) > MOST_REPEATS:
                raise InputError(f"{name}: {_TOO_MANY}")
        first = next(iter(variants.values()))
        if names := first.variants:
            if not len(set(names)) == len(names) == len(variants):
                raise InputError(f"{name}: variants: needs {len(variants)} different names, one for each combination.")
            variants = dict(zip(names, variants.values(), strict=True))
        if warn:
            if type(seed := data.get("seeds")) is int and seed > 1:
                log.warning(f"{name}: `seeds: {seed}` is the one seed {seed}. For several, list them: [1, 2, 3].")
            for section in first.unread_sections:
                log.warning(f"{name}: `{section}` has no effect in `study: {first.study}`. Is that the study you mean?")
            check_keys(variants.values(), self.typed_hosts)
        return _with_servers_apart(variants)


def load_scenario(source: ScenarioSource, overrides: Mapping[str, Any] | None = None) -> Scenario:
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
    """Return a copy of a scenario's keys with new values for some.

    An entry of a list, such as an arm's intervention, is named by its place from 0, or by a key that it alone has.
    """
    changed = copy.deepcopy(dict(data))
    for key, value in overrides.items():
        names = key.split(".")
        if len(names) > MOST_LEVELS:
            raise InputError(f"Cannot set {key:.40}...: it is nested more than {MOST_LEVELS} levels deep.")
        try:
            changed = _with_value(changed, "", names, copy.deepcopy(value))
        except LookupError as error:
            raise InputError(f"Cannot set {key}: {error}") from None
    return changed


def _with_value(section: Any, path: str, names: list[str], value: Any) -> Any:
    """Return a section with a new value in it. It is a copy, since a YAML anchor may stand in several arms."""
    if not names:
        return value
    name, *rest = names
    if path == "arms" and rest and isinstance(section, Mapping) and section and name not in section:
        raise LookupError(f"there is no arm '{name}'. {suggest(name, map(str, section))} To add one, set arms.{name}.")
    if path.split(".")[:-1] == ["arms"]:
        section, names = arm_in_full(section), names if name in ArmSettings.model_fields else ["interventions", *names]
        name, *rest = names
    if path.endswith(".interventions") and not section:
        section = [{}]
    if isinstance(section, list | tuple):
        place = _place_in(section, path.removesuffix(".interventions"), name)
        entry = _with_value(section[place], f"{path}.{place}", rest if name.isdecimal() else names, value)
        return [*section[:place], entry, *section[place + 1 :]]
    if not isinstance(section := {} if section is None else section, Mapping):
        raise LookupError(f"`{path}` is {section!r:.60}, which has no keys. Set {path} itself, or write it with keys.")
    return {**section, name: _with_value(section.get(name), f"{path}.{name}".removeprefix("."), rest, value)}


def _place_in(entries: Sequence[Any], path: str, name: str) -> int:
    keys = [[*map(str, entry)] if isinstance(entry, Mapping) else [] for entry in entries]
    places = [place for place, own in enumerate(keys) if name in (str(place), *own)]
    if len(places) == 1:
        return places[0]
    if len(entries) == 1 and not name.isdecimal():
        return 0
    ways = [f"{path}.{place}" + (f" ({', '.join(own)})" if own else "") for place, own in enumerate(keys)]
    cause = f"{len(places)} of its entries have" if places else "none of its entries is or has"
    raise LookupError(f"`{path}` is a list, and {cause} '{name}'. Begin with one of: {'; '.join(ways) or path:.400}.")


def _swept_keys(sweep: Any, name: str) -> dict[str, list[Any]]:
    """Return the values of each swept key, whether the keys are dotted or nested. `name` starts an error's message."""
    if not isinstance(sweep, Mapping):
        raise InputError(f"{name}: sweep: should be keys with lists of values, such as {{forum.feed: [hot, new]}}.")
    keys = dict(_flattened(sweep, ""))
    for key, values in keys.items():
        if key.split(".")[0] in _FIXED:
            raise InputError(f"{name}: sweep.{key}: cannot be swept. Make a run for each value.")
        if not (isinstance(values, list | tuple) and values):
            raise InputError(f"{name}: sweep.{key}: should be a list of values, not {values!r:.60}.")
        if len(values) > MOST_REPEATS:
            raise InputError(f"{name}: sweep.{key}: {_TOO_MANY}")
        if any(value in values[:place] for place, value in enumerate(values)):
            raise InputError(f"{name}: sweep.{key}: names a value twice.")
    return {key: list(values) for key, values in keys.items()}


def _grid(keys: Mapping[str, list[Any]], name: str) -> dict[str, dict[str, Any]]:
    """Return every combination of values, by the variant's name."""
    if math.prod(map(len, keys.values())) > _MOST_VARIANTS:
        raise InputError(f"{name}: sweep: has more than {_MOST_VARIANTS:,} combinations. Split it over several runs.")
    labels = [[f"{key}={label}" for label in _labels(values)] for key, values in keys.items()]
    points = zip(itertools.product(*labels), itertools.product(*keys.values()), strict=True)
    return {", ".join(names) or BASE_VARIANT: dict(zip(keys, values, strict=True)) for names, values in points}


def _flattened(section: Mapping[Any, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in section.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _labels(values: list[Any]) -> list[str]:
    """Name a whole section by its `name` or its place: its other keys, such as an address, may change on resume."""
    labels = [_label(value, place) for place, value in enumerate(values, 1)]
    return [f"{label} #{place}" if labels.count(label) > 1 else label for place, label in enumerate(labels, 1)]


def _label(value: Any, place: int) -> str:
    if isinstance(value, Mapping):
        return str(value.get("name", f"#{place}"))
    return value if isinstance(value, str) else json.dumps(value, default=str, ensure_ascii=False)


def _with_servers_apart(variants: Mapping[str, Scenario]) -> dict[str, Scenario]:
    """Give a `label` to each model that is in a folder, or differs only in its address from another under its key.

    An address is no part of a model's identity, since it may change between starts. Nor does a folder's name say
    which weights it holds.
    """
    addresses: defaultdict[tuple[object, ...], list[object]] = defaultdict(list)
    for key, model in (found for scenario in variants.values() for found in models_in(scenario)):
        if model.base_url not in (known := addresses[key, model.name, model.label]):
            known.append(model.base_url)

    content_of = cache(folder_hash)

    def labelled(key: str, model: AnyModel) -> AnyModel:
        if len(known := addresses[key, model.name, model.label]) > 1:
            mark = f"server {known.index(model.base_url) + 1}"
        elif model.provider == "local" and isinstance(model, ModelSettings) and (content := content_of(model.name)):
            mark = f"weights {content}"
        else:
            return model
        return model.model_copy(update={"label": f"{model.label or ''} {mark}".strip()})

    return {name: with_models_changed(scenario, "", labelled) for name, scenario in variants.items()}


def with_paths(keys: ScenarioKeys, rewrite: Callable[[str, Path], str]) -> dict[str, Any]:
    """Return a scenario's keys as plain values, with `rewrite(dotted key, file)` in place of each file's path.

    Many keys take a text or a path. A value is a path if the scenario stays the same when it is made absolute.
    """
    plain = replace(keys, data=to_jsonable_python(keys.data, fallback=_from_a_notebook))
    meant = [scenario.model_dump(exclude={"sweep"}) for scenario in plain.variants().values()]
    files: list[tuple[Any, Any, str, Path]] = []
    for section, slot, key in texts_in(plain.data):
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


def _from_a_notebook(value: Any) -> Any:
    """Convert what a notebook may put into a scenario, such as NumPy's numbers."""
    if hasattr(value, "tolist"):
        return value.tolist()
    return dict(value) if isinstance(value, Mapping) else list(value) if isinstance(value, Iterable) else str(value)


def as_yaml(data: Mapping[str, Any]) -> str:
    """Return plain keys as the text of a scenario file."""
    return yaml.safe_dump(data, sort_keys=False, allow_unicode=True, width=120)


def texts_in(section: Any, key: str = "") -> Iterator[tuple[Any, Any, str]]:
    """Yield the section, the slot and the dotted key of each text among plain values that is as short as a path."""
    for slot, value in section.items() if isinstance(section, dict) else enumerate(section):
        if isinstance(value, dict | list):
            yield from texts_in(value, f"{key}{slot}.")
        elif isinstance(value, str) and 0 < len(value) < _LONGEST_PATH:
            yield section, slot, f"{key}{slot}"
