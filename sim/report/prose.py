"""Assembles the finding and the methods from each concept's sentences, and adds those that every study shares."""

from collections.abc import Iterator
from pathlib import PurePath
from typing import NamedTuple

import polars as pl

from sim.analysis.intervals import LEAST_CLUSTERS
from sim.analysis.reader import RunReader, grouped
from sim.analysis.wording import (
    Keys,
    Sentences,
    amount,
    counted,
    estimate,
    has_interval,
    listed,
    percent,
    quoted,
    spelled,
    within_sentence,
)
from sim.audit import prose as audit
from sim.codes import prose as codes
from sim.forum import prose as forum
from sim.studies import prose as studies

NO_RESULT = "This run has too little data for a result."
_MOST_CHARACTERS, _MOST_MEASURES, _MOST_DEFINED = 6000, 8, 4
_SOURCES = {
    "corpus": "from the comment histories of a corpus's authors",
    "big_five": "from Big Five scores",
    "cards": "from persona cards",
    "table": "from the rows of a table",
}
_VOICES = {
    "persona": "from a description of the persona",
    "few_shot": "with examples of the author's own comments",
    "rag": "with those of the author's own comments that were most like the thread",
    "ttm": "in stages that match personality, memory and style (Test-Time Matching)",
}


class Finding(NamedTuple):
    """What the page opens with, and the terminal ends with."""

    sentence: str
    basis: str


def finding(reader: RunReader) -> Finding:
    """Tell the first headline result. Others are not searched for an effect, since some would show one by chance."""
    sentence, caveat = audit.finding(reader) or studies.finding(reader), ""
    if reader.headline:
        sentence = sentence or forum.finding(reader) or studies.between_methods(reader) or _levels(reader)
        caveat = forum.caveat(reader)
    return Finding(audit.gate(reader) + (sentence or NO_RESULT), _basis(reader) + caveat)


def _levels(reader: RunReader) -> str:
    """Tell the first headline metric's value, or its range over conditions."""
    definition = reader.define(reader.headline[0])
    rows = sorted(reader.values(definition.name), key=lambda row: row["value"])
    lowest, highest = rows[0], rows[-1]
    if len(rows) == 1:
        return f"{definition.title}: {estimate(lowest, definition)}."
    if (value := amount(lowest["value"], definition.unit)) == amount(highest["value"], definition.unit):
        return f"{definition.title}: {value} in each of {len(rows):,} conditions."
    ends = [f"{estimate(row, definition)} for '{row['label']}'" for row in (lowest, highest)]
    return f"{definition.title} ran from {ends[0]} to {ends[1]}."


def _basis(reader: RunReader) -> str:
    measured = _agent_count(reader, "portrayals") or _agent_count(reader)  # A judge sees only a sample of the agents.
    size = f"This rests on {counted(measured, 'agents')}"
    seeds = "" if reader.study == "backtest" else f" in {counted(len(reader.scenario['seeds']), 'seeds')}"
    names = _called_models(reader)
    called = f", and on the model{'s' * (len(names) > 1)} {listed(names)}." if names else ", with no model."
    return size + seeds + called


def _agent_count(reader: RunReader, table: str = "agents") -> int:
    """Return the number of agents in a table; in a sweep, that of the variant with the most."""
    if not reader.has(table):
        return 0
    counts = reader.scan(table).group_by("variant").agg(pl.n_unique("agent_id"))
    return int(max(counts.collect()["agent_id"]))


def _called_models(reader: RunReader) -> list[str]:
    if not reader.has("calls"):
        return []
    return reader.scan("calls").select(pl.col("model").unique().sort().str.head(120)).collect()["model"].to_list()


def methods(reader: RunReader) -> list[str]:
    """Return the paragraphs of the methods. One that does not apply to the run is left out."""
    paragraphs = (
        _overview(reader),
        *(forum.methods(reader) if reader.study == "forum" else [studies.methods(reader)]),
        audit.methods(reader),
        _models(reader),
        codes.methods(reader),
        _analysis(reader),
        forum.choices(reader),
    )
    texts = (" ".join(one for one in sentences if one and isinstance(one, str)) for sentences in paragraphs)
    return [text if len(text) <= _MOST_CHARACTERS else text[:_MOST_CHARACTERS] + "…" for text in texts if text]


def _overview(reader: RunReader) -> Sentences:
    scenario = reader.scenario
    seeds, source = scenario["seeds"], _source(scenario["population"])
    if reader.study == "backtest" and reader.has("portrayals"):
        seeds = reader.scan("portrayals").select("seed").unique().sort("seed").collect()["seed"]
        source = "in the run that was judged"
    yield (
        f"We used Threadsim {reader.info['versions']['threadsim']} to simulate "
        f"{counted(_agent_count(reader), 'agents')}, cast {source}, "
        f"with the seed{'s' * (len(seeds) > 1)} {listed(seeds)}."
    )
    if scenario["population"].get("profiles"):
        yield "Each was also given a profile of its author's interests and views."
    if scenario["sweep"]:
        varied = listed(f"{key} ({listed(map(spelled, values))})" for key, values in scenario["sweep"].items())
        yield f"We ran every combination of {varied}. The settings below are those of the first."


def _source(keys: Keys) -> str:
    if parts := keys.get("mix"):
        return listed(
            _source(part) + (f" ({percent(part['share'])} of them)" if part["share"] else "") for part in parts
        )
    source = _SOURCES.get(keys["source"], f"from the source {quoted(keys['source'])}")
    if keys.get("table"):
        weighted = f", in proportion to the weight {quoted(keys['weight'])}" if keys["weight"] else ""
        kept = f", keeping those with {spelled(keys['where'])}" if keys["where"] else ""
        return f"{source} ({PurePath(keys['table']).name}{kept}){weighted}, each told {quoted(keys['persona'])}"
    if keys["source"] == "corpus":
        return f"{source} with at least {counted(keys['min_comments'], 'comments')}"
    return source


def _models(reader: RunReader) -> Sentences:
    if not (called := _called_models(reader)):
        yield "No language model was called."
        return
    scenario, mind = reader.scenario, reader.scenario["mind"]
    yield len(called) > 1 and f"The models were {listed(called)}."
    for role, model in {"main": scenario["model"], **scenario["roles"]}.items():
        if model:
            how = "was a function of our own" if model["provider"] == "plugin" else f"ran with {_sampling(model)}"
            yield f"The {role} model, {model['name']}, {how}."
    if reader.study in ("backtest", "replication"):
        return
    if reader.study not in ("imitation", "character"):
        yield f"Agents wrote {_VOICES.get(mind['voice'], 'in the voice ' + quoted(mind['voice']))}."
    yield mind["appraiser"] != "none" and f"Their mood moved with what they met, by the {mind['appraiser']} appraiser."
    yield mind["critic"] != "none" and f"The {mind['critic']} critic scored each text for its fit to the persona."
    yield mind["corrector"] and f"A text that scored below {mind['correct_below']:g} was rewritten."
    yield scenario["prompts"] and f"We replaced the prompt templates {listed(map(quoted, scenario['prompts']))}."


def _sampling(model: Keys) -> str:
    names = {"temperature": "temperature", "top_p": "top-p", "max_tokens": "a token limit of"}
    given = [f"{words} {model[key]:g}" for key, words in names.items() if model.get(key) is not None]
    return listed([*given, *filter(None, [spelled(model["extra_body"])])]) or "its default settings"


def _analysis(reader: RunReader) -> Iterator[str]:
    main = reader.headline[:_MOST_MEASURES]
    if len(instruments := reader.pooled["instrument"].drop_nulls().unique().sort()):
        yield f"The instrument{'s were' if len(instruments) > 1 else ' was'} {listed(map(quoted, instruments))}."
    for definition in map(reader.define, [*dict.fromkeys(map(reader.measure_of, main))][:_MOST_DEFINED]):
        yield f"{definition.title}: {within_sentence(definition.meaning)}" if definition.meaning else ""
    if any(reader.measure_of(metric) != metric for metric in main):
        yield "Each arm was compared with the control in the same seed, and the differences were averaged over seeds."
    bounded = [metric for metric in main if any(map(has_interval, reader.estimates(metric)))]
    kinds = grouped(({"how": reader.define(metric).interval, "metric": metric} for metric in bounded), "how")
    for how, rows in kinds.items():
        titles = listed(within_sentence(reader.define(row["metric"]).title.partition(":")[0]) for row in rows)
        which = "The 95% intervals" if len(kinds) == 1 else f"The 95% intervals of {titles}"
        yield f"{which} come from {how}." if how else ""
    if len(bounded) < len(main):
        yield f"No interval is given for a result with fewer than {LEAST_CLUSTERS} independent observations."
