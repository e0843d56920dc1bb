"""The scenario as a whole, joined from the concepts' sections, and its JSON Schema for editors."""

import json
from collections.abc import Callable
from functools import cache, partial
from typing import Annotated, Any, get_args

from pydantic import model_validator
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from agents.settings.model import inherit
from sim.audit.settings import AuditScenario
from sim.studies.character import CharacterScenario
from sim.studies.coherence import CoherenceScenario
from sim.studies.dialogue import DialogueScenario
from sim.studies.imitation import VOICE_NAMES
from sim.studies.replication import ReplicationScenario
from sim.training.settings import TrainingScenario
from storage.config.base import OneOrMore, Operational, Text
from storage.config.topics import Topics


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


_READ_BY = {
    **dict.fromkeys(("forum", "arms", "codes", "surveys", "analysis"), ("forum",)),
    **{study: (study,) for study in ("imitation", "coherence", "dialogue", "character", "replication")},
    "backtest": ("dialogue", "backtest"),
    "agent": ("audit",),
    "noise": ("forum", "imitation", "audit"),
    "claims": ("forum", "imitation", "audit"),
}


class Scenario(
    TrainingScenario, ReplicationScenario, CharacterScenario, DialogueScenario, CoherenceScenario, AuditScenario
):
    """One experiment."""

    sweep: Annotated[dict[str, list[Any]], Operational] = {}
    """Dotted keys with lists of values. Every combination runs as a `variant`, into one set of tables."""
    variants: Annotated[tuple[str, ...], Operational] = ()
    """Names for the sweep's combinations, in their order. Default: each is named by its values."""

    @model_validator(mode="before")
    @classmethod
    def _with_inherited(cls, scenario: Any) -> Any:
        """Return a scenario's keys with each further model and mind made whole. Mistakes are left for validation."""
        if not (isinstance(scenario, dict) and isinstance(main := scenario.get("model", {}), dict)):
            return scenario
        model, named = partial(_model, main), partial(_named_model, main)
        method = partial(_method, main, scenario.get("mind", {}))
        fills: dict[str, Callable[[Any], Any]] = {
            **dict.fromkeys(("roles.*", "coherence.judges.*", "backtest.second_judge"), model),
            **dict.fromkeys(("imitation.models", "imitation.judge", "agent.models"), named),
            **dict.fromkeys(("imitation.methods", "character.methods"), method),
        }
        for place, fill in fills.items():
            scenario = _filled(scenario, place.split("."), fill)
        return scenario

    @property
    def unread_sections(self) -> list[str]:
        """The sections that are filled in, but belong to other studies."""
        filled = [name for name in _READ_BY if getattr(self, name) != type(self).model_fields[name].default]
        return [name for name in filled if self.study not in _READ_BY[name]]

    @property
    def repeats(self) -> int:
        """How many times the study is gone through: once for each seed and each arm or method."""
        arms = {
            "forum": len(self.arms) or (3 if self.noise else 1),
            "imitation": len(self.imitation.methods) * max(1, len(self.imitation.models)),
            "coherence": len(self.coherence.arms),
            "character": len(self.character.methods),
        }
        return len(self.seeds) * arms.get(self.study, 1)


_TEXT = {"type": "string"}
_INTERVENTION = {"$ref": "#/$defs/Step"}
_SHORT_FORMS: dict[str, list[JsonSchemaValue]] = {
    "ArmSettings": [{"type": "array", "items": _INTERVENTION}, _INTERVENTION, {"type": "null"}],
    "Method": [_TEXT],
    "Claim": [_TEXT],
    "CodeSettings": [{"const": "toxicity"}],
    "Lots": [{"enum": ["thread", "item", "agent"]}],
    "Start": [{"enum": ["unaware", "history"]}, {"type": "number"}],
}
"""What may be written in place of a section."""


class _AsWritten(GenerateJsonSchema):
    """Describes what a user may write, where that is more than what the loaded scenario holds."""

    def function_before_schema(self, schema: Any) -> JsonSchemaValue:
        inner = super().function_before_schema(schema)
        if schema["function"]["function"] is OneOrMore.func and "items" in inner:
            return {"anyOf": [inner["items"], inner]}
        if schema["function"]["function"] is get_args(Topics)[1].func:
            return {"anyOf": [inner, {**_TEXT, "format": "path"}]}
        if schema["function"]["function"] is get_args(Text)[1].func:
            return {**inner, "type": ["string", "number"]}
        return inner

    def dict_schema(self, schema: Any) -> JsonSchemaValue:
        """Describe all named entries in one way, whether or not their names must fit a pattern."""
        found = super().dict_schema(schema)
        for pattern, entries in found.pop("patternProperties", {}).items():
            found |= {"propertyNames": {"pattern": pattern}, "additionalProperties": entries}
        return found

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


@cache
def json_schema() -> str:
    """Return the schema as JSON."""
    schema = _with_short_forms(Scenario.model_json_schema(schema_generator=_AsWritten), _SHORT_FORMS)
    for section in (schema["$defs"][name] for name in ("ImitationSettings", "AgentSettings")):
        section["properties"] = _with_short_forms(section["properties"], {"ModelSettings": [_TEXT]})
    return json.dumps(schema, indent=2, ensure_ascii=False) + "\n"


def _with_short_forms(node: Any, forms: dict[str, list[JsonSchemaValue]]) -> Any:
    def widened(part: dict[str, Any]) -> dict[str, Any]:
        short = forms.get(part.get("$ref", "").rpartition("/")[2])
        return {"anyOf": [part, *short]} if short else part

    return json.loads(json.dumps(node), object_hook=widened)
