"""What the methods say of a run's codes: the scenario's own, those added later, and their correction."""

import polars as pl

from sim.analysis.reader import RunReader
from sim.analysis.wording import (
    Sentences,
    counted,
    listed,
    quoted,
    spelled,
)

_LABELLERS = {"people": "people", "model": "another model"}


def methods(reader: RunReader) -> Sentences:
    """Say what gave each code, and whether a labelled sample corrects it."""
    if codes := reader.scenario.get("codes"):
        named = listed(f"{quoted(name)} ({spelled(keys)})" for name, keys in codes.items())
        yield f"Posts and comments were coded by machine, for {named}."
    if reader.has("added_codes") or (not codes and reader.has("codes")):
        added = reader.scan("added_codes" if reader.has("added_codes") else "codes").select("code", "instrument")
        named = listed(f"{quoted(code)} (by {coder})" for code, coder in added.unique().sort(pl.all()).collect().rows())
        yield f"After the run, texts were coded by machine for {named}."
    if reader.has("code_labels"):
        sizes = reader.scan("code_labels").group_by("code", "labelled_by").len().sort(pl.all()).collect()
        for code, by, count in sizes.iter_rows():
            sample = f"{counted(count, 'texts')} labelled by {_LABELLERS.get(by, by)}"
            yield f"Shares of {quoted(code)} were corrected for the coder's errors with a sample of {sample}."
