"""The methods text: how a run was made, in paragraphs that can go into a paper."""

from collections.abc import Iterator
from pathlib import PurePath

from sim.analysis.intervals import LEAST_CLUSTERS
from sim.analysis.wording import Keys, Sentences, counted, listed, percent, quoted, spelled, within_sentence
from sim.report.estimates import Estimates, has_interval
from sim.report.prose import analysis, designs, forum
from sim.report.prose.coding import coding
from sim.report.prose.facts import agent_count, models
from sim.report.reader import RunReader, grouped
from sim.scenario.metrics import DIFFERENCE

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


def methods(estimates: Estimates) -> list[str]:
    """Return the paragraphs. One that does not apply to the run is left out."""
    reader = estimates.reader
    paragraphs = (
        _overview(reader),
        *(forum.paragraphs(reader) if reader.study == "forum" else [designs.design(reader)]),
        designs.attack(reader),
        _models(reader),
        coding(reader),
        _analysis(estimates),
        analysis.choices(reader),
    )
    texts = (
        " ".join(sentence for sentence in sentences if isinstance(sentence, str) and sentence)
        for sentences in paragraphs
    )
    return [text if len(text) <= _MOST_CHARACTERS else text[:_MOST_CHARACTERS] + "…" for text in texts if text]


def _overview(reader: RunReader) -> Sentences:
    scenario = reader.scenario
    # A back-test's seeds and agents are those of the run that it judges.
    judged = reader.study == "backtest" and reader.has("portrayals")
    seeds = (
        reader.scan("portrayals").select("seed").unique().sort("seed").collect()["seed"]
        if judged
        else scenario["seeds"]
    )
    source = "in the run that was judged" if judged else _source(scenario["population"])
    yield (
        f"We used Threadsim {reader.info['versions']['threadsim']} to simulate "
        f"{counted(agent_count(reader), 'agents')}, cast {source}, "
        f"with the seed{'s' * (len(seeds) > 1)} {listed(seeds)}."
    )
    yield (
        scenario["population"].get("profiles") and "Each was also given a profile of its author's interests and views."
    )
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
    return source + (
        f" with at least {counted(keys['min_comments'], 'comments')}" if keys["source"] == "corpus" else ""
    )


def _models(reader: RunReader) -> Sentences:
    if not (called := models(reader)):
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


def _analysis(estimates: Estimates) -> Iterator[str]:
    reader, main = estimates.reader, estimates.headline[:_MOST_MEASURES]
    if len(instruments := estimates.pooled["instrument"].drop_nulls().unique().sort()):
        yield f"The instrument{'s were' if len(instruments) > 1 else ' was'} {listed(map(quoted, instruments))}."
    for definition in map(reader.define, [*dict.fromkeys(m.removeprefix(DIFFERENCE) for m in main)][:_MOST_DEFINED]):
        yield f"{definition.title}: {within_sentence(definition.meaning)}" if definition.meaning else ""
    if any(metric.startswith(DIFFERENCE) for metric in main):
        yield "Each arm was compared with the control in the same seed, and the differences were averaged over seeds."
    bounded = [metric for metric in main if any(map(has_interval, estimates.of(metric)))]
    kinds = grouped(({"how": reader.define(metric).interval, "metric": metric} for metric in bounded), "how")
    for how, rows in kinds.items():
        titles = listed(within_sentence(reader.define(row["metric"]).title.partition(":")[0]) for row in rows)
        which = "The 95% intervals" if len(kinds) == 1 else f"The 95% intervals of {titles}"
        yield f"{which} come from {how}." if how else ""
    if len(bounded) < len(main):
        yield f"No interval is given for a result with fewer than {LEAST_CLUSTERS} independent observations."
