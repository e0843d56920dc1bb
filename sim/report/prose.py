"""Assembles the finding, the methods and their appendix from each concept's sentences and those that all share."""

import re
from collections.abc import Iterator
from pathlib import PurePath
from typing import NamedTuple

import polars as pl

from agents.models.asking import ATTEMPTS
from sim.analysis.intervals import LEAST_CLUSTERS
from sim.analysis.metric import OVER_LOTS, WITHIN_LOTS, Metric
from sim.analysis.reader import RunReader, grouped
from sim.analysis.wording import (
    MOST_NAMED,
    Keys,
    Sentences,
    amount,
    counted,
    estimate,
    has_interval,
    is_clear,
    listed,
    quoted,
    spelled,
    within_sentence,
)
from sim.audit import prose as audit
from sim.codes import prose as codes
from sim.forum import prose as forum
from sim.report.reader import FAILED
from sim.studies import prose as studies
from storage.tables import Row

NO_RESULT = "This run has too little data for a result."

_MOST_CHARACTERS, _MOST_DEFINED = 6000, 4
_TAKING_PART = {
    "forum": "exposures",
    "imitation": "imitations",
    "coherence": "responses",
    "character": "replies",
    "replication": "answers",
}
"""The table in which a study's agents take part. In the others, that is where a judge reads them."""
_SOURCES = {
    "corpus": "from the histories of a corpus's authors who had at least {comments}",
    "big_five": "from Big Five scores",
    "cards": "from persona cards",
    "table": "from the rows of a table",
    "newcomer": "as newcomers, each with the history of one of those authors",
}
_NORMS = ", which were drawn from published norms (Gosling, Rentfrow and Swann 2003; van der Linden et al. 2010)"
_JUDGES = {"lexical": "by rules over words", "model": "by a model"}
_ACCESS = {
    "openai": "through an OpenAI-compatible API",
    "local": "on our own machine",
    "plugin": "as a Python function of our own",
}
OWN = "run"
"""The `check` of the rows that repeat the run's own result."""


class Finding(NamedTuple):
    """What the page opens with, and the terminal ends with."""

    sentence: str
    basis: str


def finding(reader: RunReader) -> Finding:
    """Tell the first headline result. Others are not searched for an effect, since some would show one by chance."""
    attack = audit.finding(reader)
    sentence = attack or studies.finding(reader)
    basis = [_basis(reader, "trials" if attack else None)]
    if reader.headline and not sentence:
        sentence = forum.finding(reader) or studies.between_methods(reader) or _levels(reader)
        basis = [_paragraph(forum.subject(reader)), *basis, _paragraph(forum.caveat(reader))]
    opening = "Exploratory. " * reader.exploratory + audit.gate(reader)
    return Finding(opening + (sentence or NO_RESULT), " ".join(filter(None, [*basis, stress_verdict(reader)])))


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


def _basis(reader: RunReader, table: str | None) -> str:
    """Count the agents that a result rests on. A replication's effect rests on those outside its control."""
    treated = [pl.col("control_value").is_not_null()] if reader.study == "replication" else []
    cast = _agent_count(reader, "agents")
    took_part = _agent_count(reader, table or _TAKING_PART.get(reader.study, "portrayals"), *treated)
    size = counted(took_part, "treated agents" if treated else "agents")
    size += f" (of {cast:,} that were cast)" if took_part < cast else ""
    seeds = "" if reader.study == "backtest" else f" in {counted(len(reader.scenario['seeds']), 'seeds')}"
    names = _called_models(reader)
    called = f", and on the model{'s' * (len(names) > 1)} {listed(names)}." if names else ", with no model."
    return f"This rests on {size}{seeds}{called}"


def _agent_count(reader: RunReader, table: str, *conditions: pl.Expr) -> int:
    """Return the number of agents in a table; in a sweep, that of the variant with the most."""
    counts = reader.scan(table).filter(*conditions or [True]).group_by("variant").agg(pl.n_unique("agent_id"))
    return int(max(counts.collect()["agent_id"], default=0))


def _called_models(reader: RunReader) -> list[str]:
    return [name[:120] for name in reader.distinct("calls", "model")]


def methods(reader: RunReader) -> list[str]:
    """Return the paragraphs of the methods. One that does not apply to the run is left out."""
    return [text for text in _paragraphs(reader).values() if text]


def _paragraphs(reader: RunReader) -> dict[str, str]:
    named = {
        "overview": _overview(reader),
        **(forum.methods(reader) if reader.study == "forum" else {"design": studies.methods(reader)}),
        "attack": audit.methods(reader),
        "models": _models(reader),
        "mind": _mind(reader),
        "codes": codes.methods(reader),
        "analysis": _analysis(reader),
        "choices": forum.choices(reader),
    }
    return {name: _paragraph(sentences) for name, sentences in named.items()}


def _paragraph(sentences: Sentences) -> str:
    text = " ".join(one for one in sentences if one and isinstance(one, str))
    text = re.sub(r"([.?!]”)\.", r"\1", text)  # A quotation's own stop ends the sentence.
    return text if len(text) <= _MOST_CHARACTERS else text[:_MOST_CHARACTERS] + "…"


def _overview(reader: RunReader) -> Sentences:
    judged = reader.study == "backtest"
    seeds = reader.distinct("portrayals", "seed") if judged else reader.scenario["seeds"]
    cast = _agent_count(reader, "agents")
    did = f"judge agents of an earlier run, which had {cast:,}" if judged else f"simulate {counted(cast, 'agents')}"
    version = reader.info["versions"]["threadsim"]
    yield f"We used Threadsim {version} to {did}, with the seed{'s' * (len(seeds) > 1)} {listed(seeds)}."
    if reader.swept:
        yield f"We ran the variants {listed(map(quoted, reader.info['variants']))}."
        yield "The settings below are those of the first, and the totals are over all."
    if reader.study == "audit":
        yield f"The agent was a bare chat{' under a system prompt' * bool(reader.scenario['agent']['system_prompt'])}."
    elif not judged and reader.has("agents"):
        yield from _population(reader)


def _population(reader: RunReader) -> Sentences:
    population = reader.scenario["population"]
    weighted = "weight" in reader.scan("agents").collect_schema() and bool(reader.distinct("agents", "weight"))
    first = {"variant": reader.info["variants"][0]}
    for source in reader.distinct("agents", "source", **first):
        parts = [part for part in population.get("mix") or [population] if part["source"] == source]
        origins = dict.fromkeys(_source(part, weighted=weighted, prompted=reader.has("calls")) for part in parts)
        origin = listed(origins) or _SOURCES.get(source, f"from {quoted(source)}")
        yield f"We cast {counted(reader.count('agents', source=source, **first), 'agents')} {origin}."
    if reused := reader.count("agents", pl.col("reuses").is_not_null(), pl.col("source") != "newcomer", **first):
        yield f"In all, {counted(reused, 'agents')} repeated the persona of another."
    yield weighted and f"Results are weighted by the column {quoted(population['weight'])}."
    yield population.get("profiles") and "Authors were also given profiles of their interests and views."
    if reader.study == "forum" and (visitors := _agent_count(reader, "exposures")) < _agent_count(reader, "agents"):
        yield f"Of the agents, {visitors:,} read something in at least one seed and arm."


def _source(keys: Keys, *, weighted: bool, prompted: bool) -> str:
    if keys.get("table"):
        drawn = f", in proportion to the column {quoted(keys['weight'])}" if keys["weight"] and not weighted else ""
        where = (f"{quoted(name)} was {listed(map(quoted, values), 'or')}" for name, values in keys["where"].items())
        kept = f" in which {listed(where)}" if keys["where"] else ""
        described = f", and described each by the template {quoted(keys['persona'])}" if prompted else ""
        return f"from the rows of the table {PurePath(keys['table']).name}{kept}{drawn}{described}"
    sampled = keys["source"] == "big_five" and not keys["scores"]
    origin = _SOURCES.get(keys["source"], "").format(comments=counted(keys["min_comments"], "comments"))
    return origin + _NORMS * sampled


def _models(reader: RunReader) -> Sentences:
    if not reader.has("calls"):
        yield "No language model was called."
        return
    calls = reader.scan("calls").unique("call_id").group_by("model").agg(pl.len(), (~FAILED).sum())
    for name, count, usable in calls.sort("model").collect().rows():
        yield f"The model {name[:120]} was called {counted(count, 'times')}, and {usable:,} of its answers were usable."
    for role, model in _roles(reader).items():
        if model["provider"] != "plugin":
            yield f"The {role} model, {model['name']}, was set to {_sampling(model)}."
    replaced = [quoted(name) for name in reader.scenario["prompts"] if name in _templates(reader)]
    yield replaced and f"We replaced the prompt templates {listed(replaced)}."


def _roles(reader: RunReader) -> dict[str, Keys]:
    """Return the settings of the models that were called, by role."""
    called = reader.distinct("calls", "model")
    named = {"main": reader.scenario["model"], **reader.scenario["roles"]}
    return {role: model for role, model in named.items() if model and any(model["name"] in name for name in called)}


def _templates(reader: RunReader) -> list[str]:
    return sorted({key.partition(" in [")[0] for key in reader.info["templates"]})


def _sampling(model: Keys) -> str:
    names = {"temperature": "a temperature of", "top_p": "a top-p of", "max_tokens": "a token limit of"}
    given = [f"{words} {model[key]:g}" for key, words in names.items() if model.get(key) is not None]
    further = [f"the further options ({spelled(model['extra_body'])})"] if model["extra_body"] else []
    return listed([*given, *further]) or "its default sampling"


def _mind(reader: RunReader) -> Sentences:
    mind, voice = reader.scenario["mind"], reader.scenario["mind"]["voice"]
    if reader.study not in ("audit", "imitation", "character") and reader.count("calls", purpose="draft"):
        without = reader.count("agents", history_size=0) if voice in ("rag", "few_shot") else 0
        if without < reader.count("agents"):
            yield f"Agents {'that had a history ' * bool(without)}wrote {studies.VOICES[voice].rstrip('.')}."
        yield without and f"Having no real comments to draw on, {without:,} wrote {studies.VOICES['persona']}."
    if mind["appraiser"] != "none" and reader.count("states", appraisal="ok"):
        yield f"What an agent met was appraised {_JUDGES[mind['appraiser']]}, and moved its mood, after Qi et al."
    if mind["critic"] != "none" and (scored := reader.count("critiques", stage="draft", outcome="ok")):
        yield f"The fit of {counted(scored, 'drafts')} to the persona was scored {_JUDGES[mind['critic']]}."
    if rewritten := reader.count("critiques", stage="rewrite"):
        yield f"With the corrector on, {rewritten:,} scored below {mind['correct_below']:g} and went to be rewritten."


def _analysis(reader: RunReader) -> Sentences:
    measures = list(dict.fromkeys(map(reader.measure_of, reader.headline)))[:_MOST_DEFINED]
    for definition in filter(lambda one: one.meaning, map(reader.define, measures)):
        instruments = {row["instrument"] for row in reader.values(definition.name)} - {None, "fitted rule"}
        by = f", with the instrument {listed(map(quoted, sorted(instruments)))}" if instruments else ""
        yield f"We measured {quoted(definition.title)}{by}: {within_sentence(definition.meaning)}"
        own = (note for note in reader.info["notes"] if note.startswith(f"{definition.name} is "))
        yield from (note.replace(definition.name, "Here it", 1) for note in own)
    main = [metric for metric in reader.headline if reader.measure_of(metric) in measures]
    if any(reader.measure_of(metric) != metric for metric in main):
        averaged = ", and the differences were averaged over seeds" if len(reader.scenario["seeds"]) > 1 else ""
        yield f"Each arm was compared with the control in the same seed{averaged}."
    bounded = [metric for metric in main if any(map(has_interval, reader.estimates(metric)))]
    kinds = grouped(({"how": reader.define(metric).interval, "metric": metric} for metric in bounded), "how")
    for how, rows in kinds.items():
        titles = dict.fromkeys(quoted(reader.define(reader.measure_of(row["metric"])).title) for row in rows)
        whole = len(kinds) == 1 and len(bounded) == len(main)
        used = WITHIN_LOTS if how == OVER_LOTS and len(reader.scenario["seeds"]) < LEAST_CLUSTERS else how
        yield used and f"The intervals{'' if whole else f' of {listed(titles)}'} come from {used}."
    yield reader.pooled["level"].count() and "Intervals of a level above 95% are widened for their number (Bonferroni)."
    yield main and not bounded and "None of these results has an interval."


def appendix(reader: RunReader) -> dict[str, dict[str, str]]:
    """Return the texts under the headings of the ODD protocol, and under the items of the GUIDE-LLM checklist."""
    told = _paragraphs(reader)

    def of(*names: str) -> str:
        return " ".join(told[name] for name in names if told.get(name))

    hashes = [(key, value) for key, value in reader.info["identity"].items() if str(value).startswith("content ")]
    files = listed(f"`{key}` ({value.removeprefix('content ')})" for key, value in hashes)
    odd = {
        "Purpose and patterns": "To fill in: the question, and the real patterns by which the model is to be judged.",
        "Entities, state variables and scales": f"{of('design')} codebook.md defines every variable that was stored.",
        "Process overview and scheduling": of("conduct", "arms", "surveys", "attack") or of("design"),
        "Design concepts": f"Every draw of the simulation follows from the seed. {of('codes', 'analysis', 'choices')}",
        "Initialisation": of("overview"),
        "Input data": f"The inputs, each with a hash of its content, were {files}." if files else "No file was read.",
        "Submodels": of("beliefs", "stances", "parameters", "mind") or "There were none beyond those described above.",
    }
    checklist = _checklist(reader, of("models")) if reader.has("calls") else {"A to G": of("models")}
    return {"The model, by the ODD protocol": odd, "Language models, by the GUIDE-LLM checklist": checklist}


def _checklist(reader: RunReader, models: str) -> dict[str, str]:
    calls = reader.scan("calls").unique("call_id")

    def tally(what: pl.Expr) -> str:
        counts = calls.group_by(what.alias("what")).len().sort("what").collect()
        return listed(f"{quoted(name)} ({count:,})" for name, count in counts.rows())

    access = listed(dict.fromkeys(f"{m['name']} {_ACCESS[m['provider']]}" for m in _roles(reader).values()))
    adapted = any(key.endswith("adapters") or ".adapters in [" in key for key in reader.info["identity"])
    labelled = reader.count("code_labels", labelled_by="people")
    corpus = "Prompts could hold texts of the corpus, whose authors had pseudonyms. " * bool(reader.scenario["corpus"])
    purposes = tally(pl.col("purpose").str.extract(r"([^/:]*)[^/]*$"))
    return {
        "A.1 What the models did": f"By purpose, the calls were {purposes}.",
        "A.2 How much was automatic": "Threadsim made every call. To fill in: whether a person steered the run.",
        "B.1 Which models": f"We used {listed(_called_models(reader))}. To fill in: maker, size, version and dates.",
        "B.2 How they were reached": f"We ran {access}." if access else "To fill in: how each model was reached.",
        "B.3 Their settings": f"{models} Threadsim lowers the temperature of some calls that judge or rewrite.",
        "B.4 Training": f"The run used {'adapters from `threadsim train`' if adapted else 'no adapter'}. "
        "To fill in: how a model was tuned, if at all.",
        "B.5 Memory between calls": "No call kept a session. A model knew of the run only what its prompt held.",
        "C.1 The prompts": f"They were built from the templates {listed(map(quoted, _templates(reader)))}, "
        "which a package holds in templates/.",
        "C.2 Standing instructions": "Threadsim's are in those templates. To fill in: any that a server adds.",
        "D.1 Personal data": f"{corpus}To fill in: whose data the inputs hold, and on what basis they were used.",
        "E.1 Checks by people": f"People labelled {counted(labelled, 'texts')} for the codes. " * bool(labelled)
        + "To fill in: how people checked the models' answers, if they did.",
        "E.2 Failures and cleaning": f"The calls ended as {tally(pl.col('outcome'))}. Threadsim asks up to {ATTEMPTS} "
        "times for a usable answer, strips speakers' names from a text, and ends one that was cut off at a full stop.",
        "F.1 Code and record": "`threadsim package` holds the scenario and every answer. To fill in: where it is kept.",
        "G.1 Funding and interests": "To fill in: funding, and any ties to the models' makers.",
    }


def holds(check: str, found: Row, own: Row) -> bool | None:
    """Say whether an estimate is what the finding leads one to expect: of its sign, or under `nonsense` gone."""
    if found["value"] is None or not own["value"]:
        return None
    if check == "nonsense":
        if has_interval(own) and not is_clear(own):  # There is no effect that could vanish.
            return None
        return bool(abs(found["value"]) < abs(own["value"]) / 2 and not is_clear(found))
    return bool(found["value"] * own["value"] > 0)


def comparisons(reader: RunReader) -> dict[str, list[Row]]:
    """Return the estimates of each comparison, by its name. The run's own is the first."""
    rows = reader.scan("stress").drop_nulls("metric").collect().to_dicts()
    return {
        ", ".join([variant] * reader.swept + [arm]): own
        for (variant, arm), own in grouped(rows, "variant", "arm").items()
    }


def left_out(reader: RunReader) -> list[str]:
    """Say which checks did not apply, and why."""
    rows = reader.scan("stress").collect().to_dicts()
    return [f"The check `{row['check']}` does not apply: {row['setting']}." for row in rows if not row["metric"]]


def stress_verdict(reader: RunReader) -> str:
    """Tell how the first few comparisons stood the checks; nothing if the run was not stressed."""
    found = {name: rows for name, rows in comparisons(reader).items() if len(rows) > 1}
    told = [
        sentence
        for name, (own, *checks) in list(found.items())[:MOST_NAMED]
        for sentence in _stood(f" of '{name}'" if len(found) > 1 else "", own, checks, reader.define(own["metric"]))
    ]
    more = [f"The table `stress` has {len(found) - MOST_NAMED:,} more."] if len(found) > MOST_NAMED else []
    return " ".join(told + more)


def _stood(whose: str, own: Row, checks: list[Row], definition: Metric) -> Iterator[str]:
    def size(row: Row) -> str:
        return amount(row["value"], definition.unit, signed=True)

    if not own["value"]:
        yield f"The run shows no effect{whose}, and {sum(map(is_clear, checks))} of its checks show a clear one."
        return
    judged = [row for row in checks if row["holds"] is not None]
    signs = [row for row in judged if row["check"] != "nonsense"]
    parts = [f"kept its sign in {sum(row['holds'] for row in signs)} of {counted(len(signs), 'checks')}"] * bool(signs)
    if any(map(has_interval, signs)):
        parts[0] += f" (clearly in {sum(row['holds'] and is_clear(row) for row in signs)})"
    for row in (row for row in judged if row["check"] == "nonsense"):
        parts.append("vanished with nonsense" if row["holds"] else f"did not vanish with nonsense ({size(row)})")
    if parts:
        yield f"The effect{whose} {', and '.join(parts)}."
    if lost := [row for row in signs if not row["holds"]]:
        yield f"It turns or goes with {listed(row['setting'] for row in lost)}."
    assumed = (row | {"key": row["setting"].partition("=")[0]} for row in signs if row["check"] == "assumed")
    ranges = {
        key: sorted([*rows, *[own] * (len(rows) == 1)], key=lambda row: row["value"])
        for key, rows in grouped(assumed, "key").items()
    }
    widths = {key: high["value"] - low["value"] for key, (low, high) in ranges.items()}
    if any(widths.values()):
        key = max(widths, key=lambda key: widths[key])
        ends = (
            f"{size(row)} {'as run' if row is own else 'at ' + row['setting'].partition('=')[2]}" for row in ranges[key]
        )
        yield f"Of the assumed keys, `{key}` moves it most: {listed(ends)}."
