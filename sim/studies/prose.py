"""What the finding and the methods say of the studies that have no forum."""

from collections.abc import Callable

import polars as pl

from sim.analysis.reader import RunReader
from sim.analysis.wording import (
    Keys,
    Sentences,
    amount,
    counted,
    differences,
    doubt,
    estimate,
    has_interval,
    listed,
    over_sweep,
    quoted,
    within_sentence,
)
from storage.tables import Row

VOICES = {
    "zero_shot": "from the thread alone",
    "persona": "from a description of the persona",
    "few_shot": "with examples of the author's own comments",
    "rag": "with those of the author's own comments that were most like the thread",
    "ttm": "in stages that match personality, memory and style, after the Test-Time Matching of Zhan et al.",
}
_METHODS = VOICES | {
    "same_user": "another real comment of the same user, as a baseline",
    "random_user": "a real comment of another user, as a baseline",
}
_JUDGE = (
    "A judge that never saw the cards named each speaker's Big Five traits, as in the paper PsyPlay. "
    "Its verdicts were also scored against shuffled cards, which gives the rate by chance."
)


def finding(reader: RunReader) -> str | None:
    """Tell the result that is particular to a study, if the run has one."""
    return _beside_people(reader) or _portrayal(reader) or _coherence_gain(reader)


def _beside_people(reader: RunReader) -> str | None:
    """Tell every condition's effect on agents and on people."""
    if not reader.values("agent_effect"):
        return None
    agents = {(row["variant"], row["arm"]): row for row in reader.estimates("agent_effect")}

    def told(row: Row | None) -> str:
        if not row or row["value"] is None:
            return "an amount that could not be measured"
        return estimate(row, reader.definition(row))

    return "Against the control, " + " ".join(
        f"'{row['label'] or row['arm']}' moved agents by {told(agents.get((row['variant'], row['arm'])))}, "
        f"and people by {told(row)}."
        for row in reader.estimates("human_effect")
    )


def _portrayal(reader: RunReader) -> str | None:
    """Tell whether a judge found the assigned traits more often than chance would."""
    if not (nets := reader.values("net_portrayal")):
        return None
    net = min(nets, key=lambda row: row["arm"] != "full")
    if len(swept := [row for row in nets if row["arm"] == net["arm"]]) > 1 and reader.swept:
        return over_sweep("the share of traits that a judge found beyond chance", swept, reader.definition(net))

    def beside(metric: str) -> str:
        same = (row for row in reader.estimates(metric) if row["label"] == net["label"] or len(nets) == 1)
        return amount(next(same, reader.estimates(metric)[0])["value"], reader.define(metric).unit)

    verdict = "too little data to tell whether that beats chance"
    if has_interval(net):
        verdict = "better than chance" if net["low"] > 0 else "no better than chance"
    lead = estimate(net, reader.define("net_portrayal"))
    where = f"In '{net['label']}', a" if len(nets) > 1 else "A"
    return (
        f"{where} judge found {beside('portrayal_rate')} of the assigned traits, and would find "
        f"{beside('shuffled_rate')} with shuffled labels: {verdict}, at {lead}.{_passed(reader, net)}"
    )


def _passed(reader: RunReader, net: Row) -> str:
    for row in reader.values("pass_rate"):
        if (row["variant"], row["arm"]) == (net["variant"], net["arm"]):
            passed = f"{round(row['value'] * row['n']) or 'None':} of {counted(row['n'], 'dialogues')} passed"
            return f" {passed}: that takes no failed call, no named trait, and every assigned trait found."
    return ""


def _coherence_gain(reader: RunReader) -> str | None:
    """Tell what the state and the corrector change. A judge other than the mind's own critic is preferred."""
    if not (gains := reader.values("pcc_gain")):
        return None
    gain = min(gains, key=lambda row: {"critic": 1, "lexical": 2}.get(row["instrument"], 0))
    definition = reader.definition(gain)
    judge = "the mind's own critic" if gain["instrument"] == "critic" else f"the judge '{gain['instrument']}'"
    change = "the change in coherence from a static persona to the full mind"
    if len(swept := [row for row in gains if row["instrument"] == gain["instrument"]]) > 1:
        return over_sweep(f"{change}, by {judge},", swept, definition)
    parts = [
        f" {part} changed the score by {estimate(row, reader.define(metric))}."
        for metric, part in (("state_effect", "Tracking state"), ("corrector_effect", "The corrector"))
        for row in reader.values(metric)
        if (row["variant"], row["instrument"]) == (gain["variant"], gain["instrument"])
    ]
    return f"{doubt([gain])}By {judge}, {change} was {estimate(gain, definition)}.{''.join(parts)}"


def between_methods(reader: RunReader) -> str | None:
    """Tell how methods differ from the first on the same samples, where a study pairs them."""
    metric = reader.headline[0]
    if rows := reader.values(metric, "difference"):
        first = rows[0]["group"].removeprefix("minus ")
    elif rows := reader.values(f"{metric}_lead", "against"):
        first = rows[0]["method"]
    else:
        return None
    definition = reader.definition(rows[0])
    named = [
        row | {"label": row["label"].removesuffix(row["group"]).rstrip(", ") or row["method"]}
        for row in rows
        if row["group_by"] == "difference" or row["group"] == first
    ]
    measure = within_sentence(reader.define(metric).title)
    if len({row["variant"] for row in named}) > 1:
        return over_sweep(f"the difference from '{first}' in {measure}", named, definition)
    return differences(f"Against '{first}', ", f"{measure} was", named, definition, "for")


def methods(reader: RunReader) -> Sentences:
    """Say what the agents of a study did."""
    if describe := _DESIGNS.get(reader.study):
        yield from describe(reader, reader.scenario[reader.study])


def _imitation(reader: RunReader, keys: Keys) -> Sentences:
    samples = counted(len(reader.distinct("imitations", "sample_id")), "real comments")
    yield f"We held {samples} out from the users' histories, as in the paper Imitation Game."
    yield "Each agent commented where its user had, and its text was compared with what the user wrote."
    yield _methods(keys["methods"])


def _coherence(reader: RunReader, keys: Keys) -> Sentences:
    told = {"static": "never told its state", "state": "told its state", "full": "told its state and corrected"}
    events = counted(len(reader.distinct("responses", "tick")), "events")
    yield f"Each persona answered up to {events}, the same in every arm, as in Qi et al.'s Dynamic Persona Coherence."
    yield from (f"In the arm {quoted(arm)}, it was {told[arm]}." for arm in keys["arms"])
    judges = listed(quoted(judge["name"]) for judge in keys["judges"].values())
    yield judges and f"The responses were also judged by {judges}."


def _dialogue(reader: RunReader, keys: Keys) -> Sentences:
    topics = counted(len(reader.distinct("dialogues", "topic")), "topics")
    yield f"Pairs of personas held {counted(reader.count('dialogues'), 'dialogues')} in all, on {topics}."
    yield f"A dialogue had up to {counted(keys['turns'], 'turns')} for each speaker, of at most {keys['words']} words."
    yield keys["ablations"] and f"The same pairs talked again in the arms {listed(map(quoted, keys['ablations']))}."
    yield reader.has("portrayals") and _JUDGE


def _backtest(_: RunReader, keys: Keys) -> Sentences:
    yield f"We took the first comments of each agent in each seed and arm, up to {keys['comments']:,}."
    yield _JUDGE


def _character(reader: RunReader, keys: Keys) -> Sentences:
    scripts = counted(len(reader.distinct("replies", "conversation")), "scripts")
    yield f"The characters answered a visitor's lines in {scripts}."
    yield _methods(keys["methods"])
    yield reader.has("comparisons") and "A judge scored the methods in pairs, in both orders."
    yield reader.has("lineups") and f"A judge had to find a generated line hidden among {keys['lineup']} real ones."


def _replication(reader: RunReader, keys: Keys) -> Sentences:
    sizes = (f"{reader.count('answers', arm=arm):,} in {quoted(arm)}" for arm in reader.distinct("answers", "arm"))
    words = keys["question"] or keys["statement"]
    asked = quoted(words) if words else f"the {'question' if keys['options'] else 'statement'} put to that participant"
    yield "Each agent had the background and the condition of one participant, and read the same text, if any."
    yield f"It was then asked {'' if keys['options'] else 'how far it agreed with '}{asked}."
    yield f"Over all seeds, the agents that were asked numbered {listed(sizes)}."
    if reader.count("answers", pl.col("control_value").is_not_null()):
        yield f"A treated agent was also asked afresh in the condition {quoted(keys['control'])}, as its own control."
    within = f" who had the same {quoted(keys['block'])}" if keys["block"] else ""
    yield f"Treated participants were compared with the controls{within}. No prompt held a participant's outcome."


_DESIGNS: dict[str, Callable[[RunReader, Keys], Sentences]] = {
    "imitation": _imitation,
    "coherence": _coherence,
    "dialogue": _dialogue,
    "backtest": _backtest,
    "character": _character,
    "replication": _replication,
}


def _methods(entries: list[Keys]) -> str:
    named = [
        quoted(entry["name"])
        + (f" ({_METHODS[entry['name']]})" if entry["name"] in _METHODS and not entry["mind"] else "")
        for entry in entries
    ]
    return f"The method{'s of writing were' if len(named) > 1 else ' of writing was'} {listed(named)}."
