"""What the finding and the methods say of a forum. The tables say what happened, and the scenario only how."""

import re
from dataclasses import replace

import polars as pl

from sim.analysis.metric import OVER_LOTS, Metric
from sim.analysis.reader import RunReader
from sim.analysis.wording import (
    MOST_NAMED,
    Keys,
    Sentences,
    capital,
    counted,
    differences,
    doubt,
    estimate,
    has_interval,
    is_clear,
    listed,
    over_sweep,
    percent,
    quoted,
    within_sentence,
)
from sim.forum.assumptions import assumed_keys, parameters, range_of
from sim.forum.interventions import describe_step
from sim.forum.interventions.base import who
from sim.forum.interventions.moderation import ranking
from sim.forum.people.activity import ASSUMED_ACTIVITY
from sim.forum.people.habits import UPVOTE_SHARE, Habits
from storage.tables import Row

_AGREEMENT = "five steps from “strongly disagree” to “strongly agree”"
_OPENERS = {"corpus": "the corpus's real posts", "topic": "fixed topics", "agent": "the agents' own posts"}
_NETWORKS = {
    "small_world": "as a small world, with {rewire:.0%} of its ties rewired",
    "preferential": "by preferential attachment",
    "homophily": "with {strength:.0%} of its ties made within groups of “{by}” and the rest with anybody",
    "random": "at random",
}


def finding(reader: RunReader) -> str | None:
    """Tell a forum's first headline, if it is an effect or a distance from the real threads.

    A run with both lots and arms has two designs, so the first headline of each is told.
    """
    first, *others = map(reader.define, reader.headline)
    if first.name.startswith("ks_"):
        return _realism(reader)
    if not (reader.arms and first.signed):
        return None
    second = [other for other in others if (other.of if _is_by_lot(first) else _is_by_lot(other))]
    return " ".join(filter(None, (_effect(reader, definition) for definition in (first, *second[:1]))))


def _is_by_lot(definition: Metric) -> bool:
    return definition.interval == OVER_LOTS and not definition.of


def _effect(reader: RunReader, definition: Metric) -> str | None:
    rows = reader.values(definition.name)
    measure = within_sentence((definition.of or definition).title).removeprefix("change in ")
    if (coded := re.fullmatch(r"comments (.*), (\w*corrected)", measure)) is not None:
        measure = f"the {coded[2]} share of comments {coded[1]}"
    if measure.startswith(("share", "mean", "spread", "effect", "gap")):
        measure = f"the {measure}"
    control = "the control" + ("" if reader.arms[0] == "control" else f" ('{reader.arms[0]}')")
    if definition.chosen:
        return _chosen_contrast(reader, definition, rows)
    if len({row["variant"] for row in rows}) > 1:
        by_lot = f"{measure}, against the controls that the lots left untreated,"
        effect = by_lot if _is_by_lot(definition) else f"the difference from {control} in {measure}"
        return over_sweep(effect, rows, definition)
    if _is_by_lot(definition):
        steps = (step for arm in reader.scenario["arms"].values() for step in arm.get("interventions", ()))
        units = sorted({f"{step['lots']['by']}s" for step in steps if step.get("lots")})
        definition = replace(definition, counts=listed(units, "or") or definition.counts)
        told = listed(estimate(row, definition) + (f" in '{row['label']}'" if row["label"] else "") for row in rows)
        return f"{doubt(rows)}Against the controls that the lots left untreated, {measure} was {told}."
    if not all(row["arm"] for row in rows):
        return None
    verb = "were" if "comments" in measure.split()[:1] or definition.name.endswith("_lift") else "was"
    return differences(f"Against {control}, ", f"{measure} {verb}", rows, definition, "in")


def _chosen_contrast(reader: RunReader, definition: Metric, rows: list[Row]) -> str:
    def pair(row: Row) -> str:
        return ", ".join([row["variant"]] * reader.swept + [row["arm"]] * (len(reader.arms) > 1))

    title = (definition.of or definition).title
    rows = [row | {"label": pair(row)} for row in sorted(rows, key=lambda row: not is_clear(row))]
    if reader.swept and len(rows) > MOST_NAMED:
        return over_sweep(f"the contrast in {quoted(title)}", rows, definition)
    told = listed(f"{estimate(row, definition)} for '{row['label']}'" for row in rows)
    return f"{doubt(rows) if any(map(has_interval, rows)) else ''}{title}: {told}."


def _realism(reader: RunReader) -> str:
    """Tell where simulated threads are furthest from the real ones, beside what two real spans differ by."""
    metrics = [metric for metric in dict.fromkeys(reader.whole["metric"]) if metric.startswith("ks_")]
    rows = sorted((row for metric in metrics for row in reader.values(metric)), key=lambda row: row["value"])

    def told(row: Row) -> str:
        floors = [r["value"] for r in reader.values(f"floor_{row['metric']}") if r["variant"] == row["variant"]]
        floor = f", where two real spans differ by {floors[0]:.2f}" if floors else ""
        return f"{row['metric'].removeprefix('ks_').replace('_', ' ')} ({row['value']:.2f}{floor})"

    return (
        f"On a distance from 0 to 1, the simulated threads were closest to the real ones in {told(rows[0])}, "
        f"and furthest in {told(rows[-1])}."
    )


def subject(reader: RunReader) -> Sentences:
    """Give the words of the claim or the question that the first headline knows only by name."""
    scenario = reader.scenario
    words = {("claim", name): claim["statement"] for name, claim in scenario.get("claims", {}).items()}
    for survey in scenario["surveys"]:
        for name, keys in survey["questions"].items():
            words["question", name] = keys["likert"] or keys["choice"] or keys["open"]
    for (kind, name), wording in words.items():
        named = re.search(rf"_{re.escape(name)}(=|$)", reader.headline[0])
        if named and ("survey_" in reader.headline[0]) == (kind == "question"):
            yield f"The {kind} '{name}' is {quoted(wording)}."


def caveat(reader: RunReader) -> Sentences:
    """Say what the first headline's measure depends on."""
    definition = reader.define(reader.headline[0])
    if any(row["instrument"] == "fitted rule" for row in reader.estimates(definition.name)):
        yield "Beliefs follow a fitted rule, and not a model."
    if definition.coded and not definition.chosen:
        yield "The code is a machine's, and is uncorrected for its errors."
    if reader.has("stress"):
        return
    fixed = [one for one in assumed_keys(reader) if one.value and one.key not in reader.scenario["sweep"]]
    if named := listed(f"`{short_key(one.key)}` ({one.value:g})" for one in fixed):
        yield f"The size rests on what was assumed for {named}, which `threadsim stress` varies."


def short_key(key: str) -> str:
    """Name a key of the scenario without the sections that go without saying."""
    return re.sub(r"^(forum\.(persuasion\.)?|claims\.)", "", key)


def methods(reader: RunReader) -> dict[str, Sentences]:
    """Return the paragraphs that only a forum has, by name."""
    return {
        "design": _platform(reader),
        "conduct": _conduct(reader),
        "beliefs": _beliefs(reader),
        "stances": _stances(reader),
        "parameters": _parameters(reader),
        "arms": _arms(reader),
        "surveys": _surveys(reader),
    }


def _platform(reader: RunReader) -> Sentences:
    forum = reader.scenario["forum"]
    ticks = forum["ticks"]
    span = "up to the corpus's last post, in ticks" if ticks == "all" else f"for {counted(ticks, 'ticks')}"
    yield f"The agents met in a simulated forum, which ran {span} of {forum['tick_minutes']:g} minutes."
    if openers := [words for origin, words in _OPENERS.items() if reader.count("posts", origin=origin)]:
        yield f"Threads began with {listed(openers)}, and stayed open for {forum['live_hours']:g} hours."
    yield reader.count("comments", origin="corpus") and "Threads open at the start held their real comments too."
    replaced = [any(map(_replaces_feed, arm["interventions"])) for arm in reader.scenario["arms"].values()]
    ranked = "" if replaced and all(replaced) else f", ranked {ranking(forum['feed'])}"
    yield f"A feed showed up to {counted(forum['feed_size'], 'posts')}{ranked}."
    yield forum["communities"] and f"The communities were {listed(map(quoted, forum['communities']))}."
    if network := reader.scenario["population"].get("network"):
        drawn = _NETWORKS.get(network["kind"], "").format(**network)
        made = f"had about {network['ties']} ties for each agent, and was drawn for each seed {drawn}"
        yield f"The network in which agents followed each other at the start {made if drawn else 'came from a file'}."


def _replaces_feed(step: Keys) -> bool:
    return bool(step["feed"]) and not (step["at"] or step.get("lots")) and step["until"] is None


def _conduct(reader: RunReader) -> Sentences:
    scenario, forum = reader.scenario, reader.scenario["forum"]
    if forum["activity"] is None and reader.count("agents", source="corpus"):
        yield "How often each agent came was fitted to the corpus before the forum's start."
    else:
        share = ASSUMED_ACTIVITY if forum["activity"] is None else forum["activity"]
        yield f"We assumed that {percent(share)} of the agents come in a tick, on average."
    yield "The visitors of one tick could not see each other's actions, which took effect in a seeded order."
    habits = "fitted to the corpus" if scenario["corpus"] else "assumed"
    if scenario["mind"]["policy"] == "model":
        yield f"Rules with {habits.split()[0]} weights chose what an agent read, and the model chose what it then did."
    else:
        yield f"Statistical rules chose what an agent read, answered and voted on, with weights that were {habits}."
        yield f"Of votes on an item that took no side, we assumed {percent(UPVOTE_SHARE)} to be up, scores aside."
        if forum["comment_rate"] is None and scenario["corpus"]:
            yield "The share of visits in which an agent wrote was fitted to the corpus."
        else:
            share = Habits.comment_rate if forum["comment_rate"] is None else forum["comment_rate"]
            yield f"We assumed that an agent writes in {percent(share)} of its visits, on average."
        yield forum["post_rate"] and f"When it wrote, its chance to start a thread was {percent(forum['post_rate'])}."
    written = [counted(n, things) for things in ("posts", "comments") if (n := reader.count(things, origin="agent"))]
    votes = counted(reader.count("votes", pl.col("agent_id").str.starts_with("a")), "votes")
    yield f"Over all seeds and arms, the agents wrote {listed(written) or 'nothing'}, and cast {votes}."
    if written and not forum["text"]:
        yield "What they wrote had a place in its thread, but no words."
    elif written:
        yield forum.get("rules") and f"Writers were shown the rules {listed(map(quoted, forum['rules']))}."
        if (reading := scenario["mind"].get("reading")) and reading["visits"] and reading["recalled"]:
            yield (
                f"A writer could be reminded of up to {counted(reading['recalled'], 'texts')} from its last "
                f"{counted(reading['visits'], 'visits')}, within {reading['days']:g} days."
            )


def _beliefs(reader: RunReader) -> Sentences:
    if not (claims := reader.scenario.get("claims")):
        return
    yield "An agent's position on a claim lay between 0 (against) and 100 (for)."
    for name, claim in claims.items():
        yield f"The claim {quoted(name)} was {quoted(claim['statement'])}."
        yield _start(claim["start"], anybody=reader.count("beliefs", cause="start", claim=name) > 0)
    if not reader.count("beliefs", cause="read"):
        yield "Nothing that an agent read changed its position."
    elif reader.scenario["mind"]["beliefs"] == "model":
        yield "After each visit that touched a claim, the model was asked for the agent's position in private."
    else:
        yield (
            "Positions were moved by a rule, and not by a language model. Each item that an agent read could take it "
            "part of the way to a personal limit, toward the item's side, and the move faded with time. The rule is "
            "partly assumed, and partly fitted to experiments on people (Hackenburg et al. 2025, arXiv 2507.13919; "
            "Moore et al. 2026, arXiv 2606.05330)."
        )


def _start(start: Keys, *, anybody: bool) -> str:
    drawn = f"drawn in each seed, with a mean of {start['mean']:g} and a standard deviation of {start['sd']:g}"
    if start["column"]:
        ends = listed(f"{end:g}" for end in start["scale"])
        return f"Starting positions came from the column {quoted(start['column'])}, where {ends} stood for 0 and 100."
    if start["history"]:
        return "The model read each starting position from the author's own comments."
    if not start["aware"]:
        nobody = "Only agents whose cards gave a position" if anybody else "Nobody"
        return f"{nobody} had met it at the start. How plausible an agent would find it was {drawn}."
    lot = f" Each agent had a chance of {percent(start['aware'])} to have one." if start["aware"] < 1 else ""
    return f"Starting positions were {drawn}.{lot}"


def _stances(reader: RunReader) -> Sentences:
    if not reader.has("stances"):
        if reader.has("beliefs"):
            yield "No text was read for its stance. An item took the side that we declared, or its author's position."
        return
    readers = listed(re.sub("^question ", "model ", name) for name in reader.distinct("stances", "instrument"))
    sides = {"for": "for a claim", "against": "against one", "none": "as taking no side"}
    counts = listed(f"{reader.count('stances', side=side):,} {words}" for side, words in sides.items())
    yield f"The side that a text took was read from its words by the {readers}, which saw neither author nor arm."
    yield f"Over all seeds and arms, the readings were {counts}."
    if restated := reader.count("critiques", stage="restated"):
        yield f"The model was asked to restate {counted(restated, 'drafts')} that argued against the author's position."


def _parameters(reader: RunReader) -> Sentences:
    """Give each parameter its meaning and its source, which are the two sentences of its entry in the reference."""
    for key, value, field in parameters(reader):
        meaning, _, source = " ".join((field.description or "").split()).partition(". ")
        named = f"`{short_key(key)}` ({within_sentence(meaning).rstrip('.')})"
        source = f", {within_sentence(source).rstrip('.')}" if source and value == field.default else ""
        if range_of(field):
            yield f"We assumed {named} to be {value:g}{source}."
        elif key in reader.info["identity"]:
            yield f"We set {named} to {value:g}, in place of its fitted value."
        else:
            yield f"The value of {named} was {value:g}{source}."


def _arms(reader: RunReader) -> Sentences:
    if len(reader.arms) > 1:
        yield f"The arms were {listed(map(quoted, reader.arms))}, of which the first was the control."
        yield "The arms of a seed shared their agents and random draws, so only a treatment could part them."
    for origin, words in {"noise": "The attacker's comments", "placebo": "Placebos"}.items():
        if planted := reader.distinct("comments", "arm", origin=origin):
            yield f"{words} were planted in {listed(map(quoted, reader.in_order(planted)))}."
    steps = {name: arm["interventions"] for name, arm in reader.scenario["arms"].items()}
    for name, own in steps.items():
        for place, step in enumerate(own):
            alike = [arm for arm, theirs in steps.items() if theirs[place : place + 1] == [step]]
            if alike[0] == name:
                yield from _step(reader, step, place, alike)


def _step(reader: RunReader, step: Keys, place: int, arms: list[str]) -> Sentences:
    """Tell one step for all the arms that share it, with the ticks in which it acted and how much it touched."""
    if step["feed"] or step["hide_scores"] is not None:
        until = "" if step["until"] is None else f" to {step['until']}"
        when = f", from tick {step['at']}{until}" if step["at"] or until else ""
        yield f"In {listed(map(quoted, arms))}{when}, {describe_step(step)}."
        yield from _lots(step)
        return
    acted = reader.distinct("interventions", "arm", pl.col("arm").is_in(arms), intervention=place)
    if idle := [arm for arm in arms if arm not in acted]:
        yield f"Intervention {place + 1} of {listed(map(quoted, idle))} touched nothing."
    if not acted:
        return
    rows = reader.scan("interventions").filter(pl.col("arm").is_in(acted), intervention=place).collect()
    first, last = rows.select(first=pl.min("tick"), last=pl.max("tick")).row(0)
    when = f"at tick {first}" if first == last else f"from tick {first} to {last}"
    yield f"In {listed(map(quoted, reader.in_order(acted)))}, {when}, {describe_step(step)}."
    of_agents = step["ban"] or not rows["post_id"].count()
    touched = rows.n_unique(["variant", "seed", "arm", *(["agent_id"] if of_agents else ["post_id", "comment_id"])])
    cast = step["bots"] and reader.count(
        "votes", pl.col("arm").is_in(acted), pl.col("agent_id").is_in(set(rows["agent_id"]))
    )
    votes = f" and {counted(cast, 'votes')}" if cast else ""
    yield f"That came to {counted(touched, 'agents' if of_agents else 'items')}{votes} in all."
    yield from _lots(step)


def _lots(step: Keys) -> Sentences:
    if lots := step.get("lots"):
        yield (
            f"{capital(lots['by'])}s were treated by lot, with a chance of {percent(lots['share'])}, "
            "and the others were their controls."
        )


def _surveys(reader: RunReader) -> Sentences:
    if not reader.has("surveys"):
        return
    for survey in reader.scenario["surveys"]:
        when = listed(f"at the {at}" if isinstance(at, str) else f"after tick {at}" for at in survey["at"])
        for name, keys in survey["questions"].items():
            if reader.count("surveys", question=name):
                yield f"{capital(when)}, we asked {who(survey['group'])} {_question(keys)} (named {quoted(name)})."
    usable = reader.count("surveys", outcome="ok")
    yield f"Of {counted(reader.count('surveys'), 'answers')}, {usable:,} could be used."
    yield "Agents did not remember being asked."


def _question(keys: Keys) -> str:
    options = listed(map(quoted, keys["options"]), "or")
    if keys["likert"]:
        return f"to rate {quoted(keys['likert'])} " + (f"as {options}" if options else f"in {_AGREEMENT}")
    return quoted(keys["choice"] or keys["open"]) + (f", with the answers {options}" if options else "")


def choices(reader: RunReader) -> Sentences:
    """Say what a forum's section `analysis` chose, and which of that was planned."""
    if reader.study != "forum" or not (keys := reader.scenario.get("analysis")):
        return
    pairs = listed(f"{quoted(first)} with {quoted(second)}" for first, second in keys["contrasts"])
    yield keys["contrasts"] and f"We compared {pairs}, in the same seed."
    if by := [name for name in keys["by"] if reader.broken_down(name)]:
        yield f"Results were also broken down by {listed(map(quoted, by))}."
    plan = reader.info.get("plan")
    primary = (plan["analysis"] if plan else keys)["primary"]
    yield plan and f"The plan of analysis was recorded when the run first started, with the hash {plan['hash']}."
    yield f"The primary outcome was {quoted(primary)}." if primary else "No primary outcome was named beforehand."
    if later := listed(f"`analysis.{key}`" for key in reader.unplanned):
        yield f"We changed {later} afterwards, so what follows from that is exploratory."
    if plan and plan.get("amended"):
        yield "We added an intervention after the start, so the results are exploratory."
