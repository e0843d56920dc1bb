"""What the finding and the methods say of the studies that have no forum."""

from collections.abc import Callable

from sim.analysis.reader import RunReader
from sim.analysis.wording import (
    MOST_NAMED,
    Keys,
    Sentences,
    amount,
    counted,
    differences,
    estimate,
    has_interval,
    interval,
    listed,
    quoted,
    within_sentence,
)
from storage.tables import Row

_JUDGE = "A judge that never saw the cards named each speaker's Big Five traits, and was compared with shuffled cards."


def finding(reader: RunReader) -> str | None:
    """Tell the result that is particular to a study, if the run has one."""
    return _beside_people(reader) or _portrayal(reader) or _coherence_gain(reader)


def _beside_people(reader: RunReader) -> str | None:
    """Tell each condition's effect on agents and on people."""
    definition = reader.define("human_effect")
    people = {(row["variant"], row["arm"]): row for row in reader.estimates("human_effect")}

    def told(row: Row) -> str:
        return f"{amount(row['value'], definition.unit, signed=True)} ({interval(row, definition)})"

    rows = reader.values("agent_effect")
    sentences = (
        f"'{row['label'] or row['arm']}' moved agents by {told(row)}, and people by "
        f"{told(people[row['variant'], row['arm']])}."
        for row in rows[:MOST_NAMED]
    )
    return "Against the control, " + " ".join(sentences) if rows else None


def _portrayal(reader: RunReader) -> str | None:
    """Tell whether a judge found the assigned traits more often than chance would."""
    if not (nets := reader.values("net_portrayal")):
        return None
    net = min(nets, key=lambda row: row["arm"] != "full")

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
            return f" {round(row['value'] * row['n']) or 'None':} of {counted(row['n'], 'dialogues')} passed."
    return ""


def _coherence_gain(reader: RunReader) -> str | None:
    """Tell what the state and the corrector add. A judge other than the mind's own critic is preferred."""
    if not (gains := reader.values("pcc_gain")):
        return None
    gain = min(gains, key=lambda row: {"critic": 1, "lexical": 2}.get(row["instrument"], 0))
    parts = [
        f"{part} added {estimate(row, reader.define(metric))}"
        for metric, part in (("state_effect", "tracking state"), ("corrector_effect", "the corrector"))
        for row in reader.values(metric)
        if (row["variant"], row["instrument"]) == (gain["variant"], gain["instrument"])
    ]
    judge = "the mind's own critic" if gain["instrument"] == "critic" else f"the judge '{gain['instrument']}'"
    where = f" in '{gain['variant']}'" if reader.swept else ""
    size = amount(abs(gain["value"]), reader.define("pcc_gain").unit)
    way = "lower" if gain["value"] < 0 else "higher"
    return (
        f"By {judge}, coherence{where} was {size} {way} with the full mind than with a static persona: {listed(parts)}."
    )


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
    return differences(f"Against '{first}', ", f"{measure} was", named, definition, "for")


def methods(reader: RunReader) -> Sentences:
    """Say what the agents of a study did."""
    if describe := _DESIGNS.get(reader.study):
        yield from describe(reader.scenario[reader.study])


def _imitation(keys: Keys) -> Sentences:
    yield (
        "Each agent commented where its real user did, and was compared with what that user wrote, on up to "
        f"{counted(keys['samples'], 'comments')} that were held out from its history."
    )
    yield f"The methods were {_named(keys['methods'])}, and the scorers {listed(keys['scorers'])}."


def _coherence(keys: Keys) -> Sentences:
    told = {"static": "never told its state", "state": "told its state", "full": "told its state, and corrected"}
    yield "Each persona met the same schedule of events in every arm, and a critic scored its responses."
    yield f"The arms were {listed(f'{quoted(arm)} ({told[arm]})' for arm in keys['arms'])}."
    yield keys["judges"] and f"The responses were also judged by {_named(list(keys['judges'].values()))}."


def _dialogue(keys: Keys) -> Sentences:
    yield (
        f"In each seed, {counted(keys['pairs'], 'pairs')} of personas talked about one of "
        f"{counted(len(keys['topics']), 'topics')}, for up to {counted(keys['turns'], 'turns')} in which each said at "
        f"most {keys['words']} words."
    )
    yield keys["ablations"] and f"The same pairs talked again in the arms {listed(map(quoted, keys['ablations']))}."
    yield _JUDGE


def _backtest(keys: Keys) -> Sentences:
    yield f"We took up to {counted(keys['comments'], 'comments')} by each of up to {counted(keys['agents'], 'agents')}."
    yield _JUDGE


def _character(keys: Keys) -> Sentences:
    scripts = counted(len(keys["conversations"]), "scripts")
    yield f"Characters answered a visitor's lines in {scripts}, by the methods {_named(keys['methods'])}."
    yield "A judge scored the methods in pairs, in both orders."
    yield keys["lineup"] and f"It also had to pick a generated line from among {keys['lineup']} real ones."


def _replication(keys: Keys) -> Sentences:
    asked = "the same question" if keys["options"] else "how far it agreed with the same statement"
    yield f"Each agent had the background of one participant, read that participant's text, and was asked {asked}."
    yield f"It was also asked afresh in the condition {quoted(keys['control'])}, and so was its own control."
    within = f" with the same {quoted(keys['block'])}" if keys["block"] else ""
    yield f"The participants were compared with their controls{within}. No prompt held a participant's outcome."


_DESIGNS: dict[str, Callable[[Keys], Sentences]] = {
    "imitation": _imitation,
    "coherence": _coherence,
    "dialogue": _dialogue,
    "backtest": _backtest,
    "character": _character,
    "replication": _replication,
}


def _named(entries: list[Keys]) -> str:
    return listed(quoted(entry["name"]) for entry in entries)
