"""What the methods say of a run's codes: the scenario's own, those added later, and their correction."""

import polars as pl

from sim.analysis.reader import RunReader
from sim.analysis.wording import Sentences, counted, listed, quoted

_LABELLERS = {"people": "people", "model": "another model"}
_CODES = {
    "words": "told whether a text held {}",
    "question": "was a model's answer to {}",
    "stance": "told which side a text took on {}",
}


def methods(reader: RunReader) -> Sentences:
    """Say what gave each code, and whether a labelled sample corrects it."""
    codes = reader.scenario.get("codes", {})
    for name, keys in codes.items():
        if coders := listed(map(quoted, reader.distinct("codes", "instrument", code=name))):
            yield f"Posts and comments were coded by machine for {quoted(name)}, with the instrument {coders}."
            for key in filter(keys.get, _CODES):
                given = keys[key] if key == "words" else [keys[key]]
                yield f"That code {_CODES[key].format(listed(map(quoted, given), 'or'))}."
    if reader.has("added_codes") or (not codes and reader.has("codes")):
        added = reader.scan("added_codes" if reader.has("added_codes") else "codes").select("code", "instrument")
        named = listed(
            f"{quoted(code)} with {quoted(coder)}" for code, coder in added.unique().sort(pl.all()).collect().rows()
        )
        yield f"After the run, texts were coded by machine for {named}. What rests on that is exploratory."
    sizes = reader.scan("code_labels").group_by("code", "labelled_by").len().sort(pl.all()).collect()
    for code, by, count in sizes.iter_rows():
        sample = f"{counted(count, 'texts')} labelled by {_LABELLERS.get(by, by)}"
        yield f"Shares of {quoted(code)} were corrected for the coder's errors with a sample of {sample}."
