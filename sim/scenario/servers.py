"""Keeps apart the models that their names do not.

An address is no part of a model's identity, since it may change between the starts of a run. And a folder's name says
nothing of the weights in it.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, TypeAlias

from pydantic import BaseModel

from agents.models.local.weights import folder_hash
from agents.settings.instruments import EmbeddingSettings
from agents.settings.model import ModelSettings
from sim.scenario.schema import Scenario

AnyModel: TypeAlias = ModelSettings | EmbeddingSettings


def with_servers_apart(variants: Mapping[str, Scenario]) -> dict[str, Scenario]:
    """Give a `label` to each model that is in a folder, or differs only in its address from another under its key."""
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

    return {name: _mapped(scenario, "", labelled) for name, scenario in variants.items()}


def models_in(scenario: Scenario) -> list[tuple[str, AnyModel]]:
    """Return every model that a scenario names, with its dotted key. The entries of a list have the same key."""
    found: list[tuple[str, AnyModel]] = []

    def note(key: str, model: AnyModel) -> AnyModel:
        found.append((key, model))
        return model

    _mapped(scenario, "", note)
    return found


def _mapped(value: Any, key: str, change: Callable[[str, AnyModel], AnyModel]) -> Any:
    """Return a part of a scenario with each model changed; the very same object, if none is."""
    if isinstance(value, ModelSettings | EmbeddingSettings):
        return change(key.lstrip("."), value)
    if isinstance(value, tuple):
        items = tuple(_mapped(item, key, change) for item in value)
        return value if all(new is old for new, old in zip(items, value, strict=True)) else items
    if not isinstance(value, BaseModel | dict):
        return value
    parts = dict(value)
    changed = {n: new for n, old in parts.items() if (new := _mapped(old, f"{key}.{n}", change)) is not old}
    if not changed:
        return value
    return value.model_copy(update=changed) if isinstance(value, BaseModel) else parts | changed
