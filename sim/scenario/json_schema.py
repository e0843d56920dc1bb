"""The scenario's JSON Schema, for editors."""

import json
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from agents.settings.base import OneOrMore
from sim.scenario.schema import Scenario


class _AsWritten(GenerateJsonSchema):
    """Describes what a user may write, where that is more than what the loaded scenario holds."""

    def function_before_schema(self, schema: Any) -> JsonSchemaValue:
        inner = super().function_before_schema(schema)
        if schema["function"]["function"] is OneOrMore.func and "items" in inner:
            return {"anyOf": [inner["items"], inner]}
        return inner

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def json_schema() -> str:
    """Return the schema as JSON."""
    return json.dumps(Scenario.model_json_schema(schema_generator=_AsWritten), indent=2, ensure_ascii=False) + "\n"
