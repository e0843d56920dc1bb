"""What is told of a replication, of chosen contrasts, and of a primary outcome."""

from sim.analysis import wording
from sim.analysis.metric import CONTRAST
from sim.analysis.wording import Keys, Sentences, quoted
from sim.report.estimates import Estimates, has_interval, is_clear
from sim.report.prose.comparisons import MOST_NAMED, defined, estimate, interval
from sim.report.reader import RunReader
from storage.tables import Row


def beside_people(estimates: Estimates) -> str | None:
    """Tell each condition's effect on agents and on people."""
    definition = estimates.reader.define("human_effect")
    people = {(row["variant"], row["arm"]): row for row in estimates.of("human_effect")}

    def told(row: Row) -> str:
        return f"{wording.amount(row['value'], definition.unit, signed=True)} ({interval(row, definition)})"

    rows = defined(estimates.of("agent_effect"))
    sentences = (
        f"'{row['label'] or row['arm']}' moved agents by {told(row)}, and people by "
        f"{told(people[row['variant'], row['arm']])}."
        for row in rows[:MOST_NAMED]
    )
    return "Against the control, " + " ".join(sentences) if rows else None


def chosen_contrast(estimates: Estimates) -> str | None:
    """Tell the chosen contrasts, if the first headline is one."""
    if not (estimates.headline and (metric := estimates.headline[0]).startswith(CONTRAST)):
        return None
    reader = estimates.reader
    rows = sorted(defined(estimates.of(metric)), key=lambda row: not is_clear(row))
    told = (f"{estimate(row, reader.define(metric))} for '{_pair(row, reader)}'" for row in rows[:MOST_NAMED])
    doubt = "No clear difference. " if any(map(has_interval, rows)) and not any(map(is_clear, rows)) else ""
    return f"{doubt}{reader.define(metric.removeprefix(CONTRAST)).title}: {wording.listed(told)}."


def _pair(row: Row, reader: RunReader) -> str:
    apart = {"variant": reader.info["variants"], "arm": reader.arms}
    return ", ".join(row[name] for name, known in apart.items() if len(known) > 1)


def replication(keys: Keys) -> Sentences:
    """Say how agents took an experiment."""
    asked = "the same question" if keys["options"] else "how far it agreed with the same statement"
    yield f"Each agent had the background of one participant, read that participant's text, and was asked {asked}."
    yield f"It was also asked afresh in the condition {quoted(keys['control'])}, and so was its own control."
    within = f" with the same {quoted(keys['block'])}" if keys["block"] else ""
    yield f"The participants were compared with their controls{within}. No prompt held a participant's outcome."


def choices(reader: RunReader) -> Sentences:
    """Say what a forum's section `analysis` chose."""
    if reader.study != "forum" or not (keys := reader.scenario.get("analysis")):
        return
    pairs = wording.listed(f"{quoted(first)} with {quoted(second)}" for first, second in keys["contrasts"])
    yield keys["contrasts"] and f"We compared {pairs}, in the same seed."
    yield keys["by"] and f"Results were also broken down by {wording.listed(map(quoted, keys['by']))}."
    yield keys["primary"] and (
        f"The primary outcome was {quoted(keys['primary'])}. The intervals of all other differences were widened "
        "for their number (Bonferroni)."
    )
