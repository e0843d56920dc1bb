"""`threadsim schema` prints the JSON Schema of scenario files."""

from sim.scenario.schema import json_schema


def command() -> None:
    """Print the JSON Schema of scenario files, which gives editors completion.

    Name the file in a scenario's first line, as `threadsim init` does.

    Example: threadsim schema > scenario.schema.json
    """
    print(json_schema(), end="")
