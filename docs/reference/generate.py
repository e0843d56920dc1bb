"""Writes the reference pages from the schemas, the templates and the commands' help. Run it with `make docs`."""

import json
import pkgutil
from collections.abc import Iterable, Iterator
from dataclasses import fields
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from jinja2 import Environment, meta
from typer.testing import CliRunner

from agents.casting.cards import Card
from agents.persona import Persona
from agents.prompts import Prompts
from agents.view import Line, View
from sim.analysis.metric import definitions_table
from sim.cli import application
from sim.scenario.metrics import subject_modules
from sim.scenario.schema import json_schema
from sim.studies.coherence.schedule import ScheduledEvent
from storage import schemas
from storage.tables import Table, codebook

FOLDER = Path(__file__).parent
_TYPES = {"integer": "whole number", "string": "text", "boolean": "true or false", "null": "null"}


def pages() -> dict[str, str]:
    """Return each page's text, by its file name."""
    scenario = [
        "# Scenario keys\n",
        "Paths are relative to the scenario's file. `--set key=value` changes a key by its dotted name.",
        *_keys("Top level", json.loads(json_schema())),
        *_keys("A persona card", Card.model_json_schema()),
        *_keys("An event of a schedule", ScheduledEvent.model_json_schema()),
    ]
    return {
        "scenario.md": "\n".join(scenario) + "\n",
        "tables.md": _tables(),
        "metrics.md": _metrics(),
        "commands.md": _commands(),
        "templates.md": _templates(),
    }


def _keys(title: str, schema: dict[str, Any]) -> Iterator[str]:
    sections, names = [(title, schema)], {}
    for name, section in sections:
        yield f"\n## {name}\n\n{_line(section.get('description', ''))}\n"
        yield "| Key | Values | Default | Meaning |\n|---|---|---|---|"
        for key, field in section["properties"].items():
            for reference in _references(field):
                if reference not in names and "properties" in schema["$defs"][reference]:
                    names[reference] = key if section is schema else f"{name}.{key}"
                    sections.append((names[reference], schema["$defs"][reference]))
            default = "required" if key in section.get("required", ()) else _default(field.get("default"))
            values = _values(field, names, schema.get("$defs", {}))
            assumed = " Assumed, within {:g} to {:g}.".format(*field["assumed"]) if "assumed" in field else ""
            yield f"| `{key}` | {values} | {default} | {_line(field.get('description', ''))}{assumed} |"


def _references(node: Any) -> Iterator[str]:
    if isinstance(node, dict) and "$ref" in node:
        yield node["$ref"].rsplit("/", 1)[-1]
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from _references(child)


def _values(field: dict[str, Any], names: dict[str, str], definitions: dict[str, Any]) -> str:
    if "$ref" in field:
        reference = next(_references(field))
        if reference not in names:
            return _values(definitions[reference], names, definitions)
        return f"[{names[reference]}](#{names[reference].replace('.', '')})"
    if options := field.get("anyOf") or field.get("oneOf"):
        if len(options) == 2 and options[1].get("items") == options[0]:
            return f"{_values(options[0], names, definitions)}, or a list"
        return " or ".join(dict.fromkeys(_values(option, names, definitions) for option in options))
    if choices := field.get("enum") or ("const" in field and [field["const"]]):
        return ", ".join(f"`{choice}`" for choice in choices)
    for key, form in (("items", "list of {}"), ("additionalProperties", "names, each with {}")):
        if isinstance(field.get(key), dict):
            return form.format(_values(field[key], names, definitions))
    kind = field.get("type", "anything")
    if isinstance(kind, list):  # A text may be written as a number.
        kind = kind[0]
    return {"path": "path", "date-time": "time"}.get(field.get("format", "")) or _TYPES.get(kind, kind)


def _default(value: Any) -> str:
    return "" if value in (None, []) or isinstance(value, dict) else f"`{json.dumps(value).replace(chr(34), '')}`"


def _line(text: str) -> str:
    return " ".join(text.split()).replace("|", "\\|")


def tables() -> dict[ModuleType, list[Table]]:
    """Return every table, by the module that declares it."""
    names = [module.name for module in pkgutil.iter_modules(schemas.__path__)]
    found: dict[ModuleType, list[Table]] = {}
    for name in sorted(names, key=lambda name: (name != "corpus", name != "run", name != "forum", name != "mind")):
        module = import_module(f"storage.schemas.{name}")
        declared = dict.fromkeys(table for table in vars(module).values() if isinstance(table, Table))
        found[module] = [table for table in declared if not any(table in group for group in found.values())]
    return found


def _tables() -> str:
    parts = ["# Tables\n\nA corpus folder has the first group, and a run folder those of its study, as parquet.\n"]
    for module, group in tables().items():
        body = codebook(group).removeprefix("# Codebook\n").replace("\n## ", "\n### ")
        parts.append(
            f"## {module.__name__.rpartition('.')[2].capitalize()}\n\n{module.__doc__.splitlines()[0]}\n{body}"
        )
    return "\n".join(parts)


def _metrics() -> str:
    parts = [
        "# Metrics\n\nThe rows of the table `metrics`. NAME and OPTION stand for your own words. A run's `codebook.md` "
        "lists those that it has.\n"
    ]
    for module in subject_modules():
        title = module.__name__.removesuffix(".metrics").rpartition(".")[2].replace("_", " ").capitalize()
        parts.append(f"## {title}\n\n{module.__doc__.splitlines()[0]}\n\n{definitions_table(module.DEFINITIONS)}")
    return "\n".join(parts)


def _templates() -> str:
    parts = [
        "# Prompt templates\n\nEach can be [replaced](../memory.md#replace-a-template) under its name. Its variables "
        "are those that the shipped text uses. `persona`, `view` and each of `view.lines` have these fields:\n\n"
        + "".join(
            f"- {kind.__name__}: {_code(field.name for field in fields(kind))}\n" for kind in (Persona, View, Line)
        )
    ]
    for name, source in sorted(Prompts.load({}).sources.items()):
        variables = _code(sorted(meta.find_undeclared_variables(Environment().parse(source)))) or "none"
        parts.append(f"## {name}\n\nVariables: {variables}.\n\n````jinja\n{source.rstrip()}\n````\n")
    return "\n".join(parts)


def _code(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _commands() -> str:
    app, runner = application(), CliRunner()
    parts = [
        "# Commands\n\n`threadsim` is the same as `python -m sim`, and `threadsim run` as `python -m sim.run`.\n\n"
        "| Exit status | Meaning |\n|---|---|\n| 0 | Done |\n| 2 | Bad input |\n"
        "| 3 | Stopped by an outage or a budget. The same command resumes |\n"
        "| 4 | An audit's limit was not met |\n| 130 | Interrupted. The same command resumes |\n"
    ]
    for command in app.registered_commands:
        shown = runner.invoke(app, [command.name, "--help"], prog_name="threadsim", terminal_width=110).output
        parts.append(f"## {command.name}\n\n```text\n{shown}```\n")
    return "\n".join(parts)


if __name__ == "__main__":
    for file, text in pages().items():
        (FOLDER / file).write_text(text, encoding="utf-8")
