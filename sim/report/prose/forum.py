"""The methods of a forum: the platform, claims and surveys."""

from sim.analysis.wording import Keys, Sentences, counted, listed, percent, quoted, spelled
from sim.report.prose.treatments import arms, who
from sim.report.reader import RunReader

_AGREEMENT = "five steps from “strongly disagree” to “strongly agree”"


def paragraphs(reader: RunReader) -> list[Sentences]:
    """Return the paragraphs that only a forum has."""
    scenario = reader.scenario
    return [_platform(scenario), _beliefs(scenario), arms(scenario), _surveys(scenario)]


def _platform(scenario: Keys) -> Sentences:
    forum = scenario["forum"]
    span = (
        "to the corpus's last post, in ticks" if forum["ticks"] == "all" else f"for {counted(forum['ticks'], 'ticks')}"
    )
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
    yield (
        listed(f"{words} was {usual if forum[key] is None else percent(forum[key])}" for words, key in rates.items())
        + "."
    )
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
