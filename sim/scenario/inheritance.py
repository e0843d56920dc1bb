"""Fills in a raw scenario's further models and minds from its main ones."""

from collections.abc import Callable
from functools import partial
from typing import Any

from agents.settings.model import inherit
from sim.scenario.imitation import VOICE_NAMES


def with_inherited(scenario: Any) -> Any:
    """Return a scenario's keys with each further model and mind made whole. Mistakes are left for validation."""
    if not (isinstance(scenario, dict) and isinstance(main := scenario.get("model", {}), dict)):
        return scenario
    model, named = partial(_model, main), partial(_named_model, main)
    method = partial(_method, main, scenario.get("mind", {}))
    fills: dict[str, Callable[[Any], Any]] = {
        **dict.fromkeys(("roles.*", "coherence.judges.*", "backtest.second_judge"), model),
        **dict.fromkeys(("imitation.models", "imitation.judge"), named),
        **dict.fromkeys(("imitation.methods", "character.methods"), method),
    }
    for place, fill in fills.items():
        scenario = _filled(scenario, place.split("."), fill)
    return scenario


def _filled(section: Any, place: list[str], fill: Callable[[Any], Any]) -> Any:
    """Fill in the value at a place, where `*` is any key; of a list, each entry."""
    if not place:
        return [*map(fill, section)] if isinstance(section, list | tuple) else fill(section)
    if not isinstance(section, dict):
        return section
    return {key: _filled(own, place[1:], fill) if place[0] in (key, "*") else own for key, own in section.items()}


def _model(main: dict[str, Any], own: Any) -> Any:
    return inherit(main, own) if isinstance(own, dict) else own


def _named_model(main: dict[str, Any], own: Any) -> Any:
    return _model(main, {"name": own} if isinstance(own, str) else own)


def _method(model: dict[str, Any], mind: Any, own: Any) -> Any:
    if not isinstance(own, dict):
        return own
    if isinstance(mind, dict) and isinstance(own.get("mind"), dict):
        voice = own["name"] if own.get("name") in VOICE_NAMES else "persona" if own["mind"].get("adapters") else None
        own = {**own, "mind": {**mind, **({"voice": voice} if voice else {}), **own["mind"]}}
    return {**own, "model": _named_model(model, own["model"])} if "model" in own else own
