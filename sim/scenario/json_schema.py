"""The scenario's JSON Schema, for editors."""

import json
from functools import cache
from typing import Any, get_args

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from sim.scenario.schema import Scenario
from sim.scenario.topics import Topics
from storage.config.base import OneOrMore, Text

_TEXT = {"type": "string"}
_INTERVENTION = {"$ref": "#/$defs/Intervention"}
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
    imitation = schema["$defs"]["ImitationSettings"]
    imitation["properties"] = _with_short_forms(imitation["properties"], {"ModelSettings": [_TEXT]})
    return json.dumps(schema, indent=2, ensure_ascii=False) + "\n"


def _with_short_forms(node: Any, forms: dict[str, list[JsonSchemaValue]]) -> Any:
    if isinstance(node, list):
        return [_with_short_forms(child, forms) for child in node]
    if not isinstance(node, dict):
        return node
    if short := forms.get(node.get("$ref", "").rpartition("/")[2]):
        return {"anyOf": [node, *short]}
    return {key: _with_short_forms(child, forms) for key, child in node.items()}
