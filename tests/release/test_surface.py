"""The names that the manual shows, and programs may rely on. A line of surface.txt is never removed."""

import inspect
import json
from pathlib import Path

import typer.main

import sim
from docs.reference.generate import tables
from sim.cli import application
from sim.scenario.schema import json_schema

LISTED = Path(__file__).with_name("surface.txt")


def surface():
    yield from (f"python {name}" for name in sim.__all__)
    for function in (sim.simulate, sim.load_run, sim.explain, sim.Simulation):
        yield from (f"python {function.__name__}({name})" for name in inspect.signature(function).parameters)
    for name, command in typer.main.get_command(application()).commands.items():
        yield f"command {name}"
        yield from (f"command {name} {flag}" for option in command.params for flag in option.opts if flag[0] == "-")
    schema = json.loads(json_schema())
    yield from keys(schema, "", schema["$defs"], set())
    for group in tables().values():
        yield from (f"column {table.name}.{column}" for table in group for column in table.columns)


def keys(node, path, definitions, seen):
    """Yield dotted keys and their choices. A section that stands in several places is listed in the first."""
    if (name := node.get("$ref")) and name not in seen:
        seen.add(name)
        yield from keys(definitions[name.rpartition("/")[2]], path, definitions, seen)
    yield from (f"key {path}={choice}" for choice in node.get("enum", [node["const"]] if "const" in node else []))
    for name, child in node.get("properties", {}).items():
        yield f"key {(inner := f'{path}.{name}'.lstrip('.'))}"
        yield from keys(child, inner, definitions, seen)
    for child in (*node.get("anyOf", ()), node.get("items"), node.get("additionalProperties")):
        if isinstance(child, dict):
            yield from keys(child, path, definitions, seen)


def test_nothing_public_is_lost_and_nothing_is_added_unawares():
    listed, present = set(LISTED.read_text().splitlines()), set(surface())
    assert sorted(listed - present) == [], "released names must keep working"
    assert sorted(present - listed) == [], "if these are meant to be public for good, add them to surface.txt"
