"""What the finding and the methods say of a forum."""

import re

from sim.analysis.metric import OVER_LOTS, Metric
from sim.analysis.reader import RunReader
from sim.analysis.wording import (
    MOST_NAMED,
    Keys,
    Sentences,
    counted,
    differences,
    doubt,
    estimate,
    has_interval,
    is_clear,
    listed,
    percent,
    quoted,
    spelled,
    within_sentence,
)
from sim.forum.interventions import describe_step
from sim.forum.interventions.base import who
from storage.tables import Row

_AGREEMENT = "five steps from “strongly disagree” to “strongly agree”"
_NOISE = {"none": "the attacker planted nothing", "placebo": "placebos took the attack's place"}


def finding(reader: RunReader) -> str | None:
    """Tell a forum's first headline, if it is an effect or a distance from the real threads."""
    definition, rows = reader.define(reader.headline[0]), reader.values(reader.headline[0])
    if definition.name.startswith("ks_"):
        return _realism(reader)
    if not (reader.arms and definition.signed):
        return None
    rows.sort(key=lambda row: not is_clear(row))
    if definition.chosen:
        return _chosen_contrast(reader, definition, rows)
    if definition.interval == OVER_LOTS and not definition.of:
        return _by_lot(definition, rows)
    return _against_control(reader, definition, rows) if all(row["arm"] for row in rows) else None


def _chosen_contrast(reader: RunReader, definition: Metric, rows: list[Row]) -> str:
    def pair(row: Row) -> str:
        return ", ".join([row["variant"]] * reader.swept + [row["arm"]] * (len(reader.arms) > 1))

    told = listed(f"{estimate(row, definition)} for '{pair(row)}'" for row in rows[:MOST_NAMED])
    verdict = doubt(rows) if any(map(has_interval, rows)) else ""
    return f"{verdict}{(definition.of or definition).title}: {told}."


def _by_lot(definition: Metric, rows: list[Row]) -> str:
    told = (estimate(row, definition) + (f" in '{row['label']}'" if row["label"] else "") for row in rows[:MOST_NAMED])
    effect = within_sentence(definition.title)
    return f"{doubt(rows)}Against the controls that the lots left untreated, the {effect} was {listed(told)}."


def _against_control(reader: RunReader, definition: Metric, rows: list[Row]) -> str:
    measure = within_sentence((definition.of or definition).title).removeprefix("change in ")
    control = "the control" + ("" if reader.arms[0] == "control" else f" ('{reader.arms[0]}')")
    if (coded := re.fullmatch(r"comments (.*), (\w*corrected)", measure)) is not None:
        measure = f"the {coded[2]} share of comments {coded[1]}"
    verb = "were" if "comments" in measure.split()[:1] or definition.name.endswith("_lift") else "was"
    article = "the " if measure.startswith(("share", "mean", "spread")) else ""
    return differences(f"Against {control}, ", f"{article}{measure} {verb}", rows, definition, "in")


def _realism(reader: RunReader) -> str:
    """Tell where simulated threads are furthest from the real ones, beside what two real spans differ by."""
    metrics = [metric for metric in reader.headline if metric.startswith("ks_")]
    rows = sorted((row for metric in metrics for row in reader.values(metric)), key=lambda row: row["value"])

    def told(row: Row) -> str:
        floors = [r["value"] for r in reader.values(f"floor_{row['metric']}") if r["variant"] == row["variant"]]
        floor = f", where two real spans differ by {floors[0]:.2f}" if floors else ""
        return f"{row['metric'].removeprefix('ks_').replace('_', ' ')} ({row['value']:.2f}{floor})"

    return (
        f"On a distance from 0 to 1, the simulated threads were closest to the real ones in {told(rows[0])}, "
        f"and furthest in {told(rows[-1])}."
    )


def caveat(reader: RunReader) -> str:
    """Say what the first headline's measure depends on."""
    definition = reader.define(reader.headline[0])
    if any(row["instrument"] == "fitted rule" for row in reader.estimates(definition.name)):
        return " Beliefs follow a fitted rule and its assumptions, and not a model."
    if definition.coded and not definition.chosen:
        return " The code is a machine's, and is uncorrected for its errors."
    return ""


def methods(reader: RunReader) -> list[Sentences]:
    """Return the paragraphs that only a forum has."""
    scenario = reader.scenario
    return [_platform(scenario), _beliefs(scenario), _arms(scenario), _surveys(scenario)]


def _platform(scenario: Keys) -> Sentences:
    forum = scenario["forum"]
    ticks = forum["ticks"]
    span = "to the corpus's last post, in ticks" if ticks == "all" else f"for {counted(ticks, 'ticks')}"
    yield "Agents read feeds, voted and wrote nested comments in a simulated forum."
    yield f"It ran {span} of {forum['tick_minutes']:g} minutes."
    yield (
        f"A feed showed up to {counted(forum['feed_size'], 'posts')}, ranked by {quoted(forum['feed'])}, and a thread "
        f"stayed open for {forum['live_hours']:g} hours."
    )
    yield from _habits(scenario)
    yield not forum["text"] and "Comments had no text."
    yield forum["communities"] and f"The communities were {listed(map(quoted, forum['communities']))}."
    yield forum.get("rules") and f"Writers were shown the rules {listed(map(quoted, forum['rules']))}."
    if network := scenario["population"].get("network"):
        yield _network(network)
    if forum["text"] and (reading := scenario["mind"].get("reading")) and reading["visits"]:
        yield f"An agent remembered its last {counted(reading['visits'], 'visits')}, for {reading['days']:g} days."


def _habits(scenario: Keys) -> Sentences:
    forum, usual = scenario["forum"], "fitted to the corpus" if scenario["corpus"] else "the default"
    rates = {"The share of agents who visited in a tick": "activity", "the share of visits that wrote": "comment_rate"}
    told = (f"{words} was {usual if forum[key] is None else percent(forum[key])}" for words, key in rates.items())
    yield f"{listed(told)}."
    chooser = "The model" if scenario["mind"]["policy"] == "model" else "A statistical policy, and not the model,"
    yield f"{chooser} chose what to answer and how to vote."
    if sway := forum["social_influence"]:
        yield f"We assumed that each doubling of a visible score adds {sway:g} to the log-odds of an upvote."


def _network(keys: Keys) -> str:
    if keys["file"]:
        return "Who followed whom at the start came from a file."
    detail = {
        "small_world": f", of which {percent(keys['rewire'])} were rewired",
        "homophily": f", of which {percent(keys['strength'])} lay within groups of {quoted(keys['by'])}",
    }
    kind = keys["kind"].replace("_", "-")
    return f"Agents began in a {kind} network, with {keys['ties']} ties each on average{detail.get(keys['kind'], '')}."


def _beliefs(scenario: Keys) -> Sentences:
    if not (claims := scenario.get("claims")):
        return
    yield "Agents held positions on claims, from 0 (against) to 100 (for)."
    for name, claim in claims.items():
        yield f"On {quoted(claim['statement'])} ({name}), {_start(claim['start'])}."
    if scenario["mind"]["beliefs"] == "model":
        yield "After each visit that touched a claim, the model was asked for the agent's position in private."
    else:
        rule = spelled(scenario["forum"].get("persuasion"))
        yield f"Reading moved positions by a rule that is part fitted to experiments on people, part assumed ({rule})."
        yield "Results on beliefs follow from that rule, and not from a language model."


def _start(start: Keys) -> str:
    if start["column"]:
        return f"they started from the column {quoted(start['column'])} of the population's table"
    if start["history"]:
        return "the model read each starting position from the author's own comments"
    if not start["aware"]:
        return "nobody had a position at the start"
    among = "" if start["aware"] == 1 else f" for {percent(start['aware'])} of agents"
    return f"starting positions were drawn{among} with mean {start['mean']:g} and standard deviation {start['sd']:g}"


def _arms(scenario: Keys) -> Sentences:
    if not (named := scenario["arms"]):
        return
    if len(named) > 1:
        yield f"The arms were {listed(map(quoted, named))}; the first is the control."
        yield "The arms of a seed shared their agents and random draws, so only a treatment could part them."
    for name, arm in named.items():
        noise = scenario["noise"] and _NOISE.get(arm["noise"] or {"clean": "none"}.get(name, name))
        if done := [*filter(None, [noise]), *map(describe_step, arm["interventions"])]:
            yield f"In {quoted(name)}, {'; '.join(done)}."


def _surveys(scenario: Keys) -> Sentences:
    for survey in scenario["surveys"]:
        when = listed(f"at the {at}" if isinstance(at, str) else f"after tick {at}" for at in survey["at"])
        questions = "; ".join(f"{_question(keys)} ({name})" for name, keys in survey["questions"].items())
        yield f"We asked {who(survey['group'])}, {when}: {questions}."
    yield scenario["surveys"] and "Agents did not remember being asked."


def _question(keys: Keys) -> str:
    options = listed(map(quoted, keys["options"]), "or")
    if keys["likert"]:
        return f"to rate {quoted(keys['likert'])} " + (f"as {options}" if options else f"in {_AGREEMENT}")
    return quoted(keys["choice"] or keys["open"]) + (f", with the answers {options}" if options else "")


def choices(reader: RunReader) -> Sentences:
    """Say what a forum's section `analysis` chose."""
    if reader.study != "forum" or not (keys := reader.scenario.get("analysis")):
        return
    pairs = listed(f"{quoted(first)} with {quoted(second)}" for first, second in keys["contrasts"])
    yield keys["contrasts"] and f"We compared {pairs}, in the same seed."
    yield keys["by"] and f"Results were also broken down by {listed(map(quoted, keys['by']))}."
    yield keys["primary"] and (
        f"The primary outcome was {quoted(keys['primary'])}. The intervals of all other differences were widened "
        "for their number (Bonferroni)."
    )
