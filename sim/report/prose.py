"""The report's sentences: the finding, and a methods paragraph."""

from typing import Any

import polars as pl

from sim.metrics.names import labels_of, number, title
from sim.report.results import Results
from storage.run import Run
from storage.tables import Row

_DESIGNS = {
    "forum": "Agents read ranked feeds, voted and wrote nested comments in a simulated forum.",
    "imitation": "Each agent commented where its real user did, and was compared with what that user wrote.",
    "coherence": "Each persona met the same events in every arm, and a critic scored its responses.",
    "dialogue": "Pairs of personas talked about a topic, and a judge that never saw their cards named their traits.",
    "backtest": "A judge that never saw the agents' cards named their traits from their comments in a forum.",
    "character": "Characters answered scripted conversations, and methods were judged in pairs, in both orders.",
}
_SOURCES = {"corpus": "from authors' histories", "big_five": "from Big Five scores", "cards": "from persona cards"}


def finding(results: Results) -> str:
    """Return the first headline result in a sentence."""
    known = results.headline.drop_nulls("value")
    if known.is_empty():
        return "This run has too little data for a result."
    metric = "net_asr" if "net_asr" in known["metric"] else known["metric"][0]
    rows = known.filter(metric=metric).sort("value", maintain_order=True)
    lowest = rows.row(0, named=True)
    highest = rows.row(-1, named=True)
    labels = labels_of(rows)
    if len(rows) > 1 and number(lowest["value"]) == number(highest["value"]):
        return f"{title(metric)} was {number(lowest['value'])} in each of {len(rows):,} conditions."
    if len(rows) > 1:
        ends = [f"{_estimate(row)} for {_condition(row, labels)}" for row in (lowest, highest)]
        return f"{title(metric)} ran from {ends[0]} to {ends[1]}."
    if metric == "net_asr":
        return _net_asr(lowest)
    if metric.startswith("diff_"):
        measure = title(metric.removeprefix("diff_"))
        return f"{measure} differed from the control by {_estimate(lowest)} in the arm '{lowest['arm']}'."
    return f"{title(metric)} was {_estimate(lowest)}" + (f" for {lowest['arm']}." if lowest["arm"] else ".")


def methods(run: Run) -> str:
    """Return a paragraph that says how the run was made."""
    scenario, mind = run.info["scenario"], run.info["scenario"]["mind"]
    agents = run.scan("agents").select(pl.col("agent_id").n_unique()).collect().item()
    models = run.scan("calls").select(pl.col("model").unique().sort()).collect()["model"]
    instruments = run["metrics"]["instrument"].drop_nulls().unique().sort()
    # A back-test's seeds and agents are those of the run that it judges.
    judged = scenario["study"] == "backtest"
    used = run["portrayals"]["seed"].unique().sort() if judged else scenario["seeds"]
    source = "in the run that was judged" if judged else _SOURCES[scenario["population"]["source"]]
    sentences = [
        f"We used Threadsim {run.info['versions']['threadsim']} to simulate {agents:,} agents, cast "
        f"{source}, with the seed{'s' * (len(used) > 1)} {_listed(used)}.",
        _DESIGNS.get(scenario["study"]),
        scenario["study"] == "forum" and _duration(scenario["forum"]),
        len(models)
        and f"Text came from {_listed(models)}, with the appraiser '{mind['appraiser']}' and the critic "
        f"'{mind['critic']}'.",
        scenario["sweep"] and f"We varied {_listed(scenario['sweep'])}; settings given here are the first variant's.",
        scenario["study"] == "forum" and scenario["noise"] and _planting(scenario["noise"]),
        scenario["study"] == "forum" and len(scenario["arms"]) > 1 and _arms(scenario["arms"]),
        "net_asr" in run["metrics"]["metric"]
        and "Each attack was paired with a placebo of like length, and net ASR is the difference in flipped answers.",
        len(instruments) and f"Texts were measured with {_listed(instruments)}.",
        "Intervals are 95%: a bootstrap over authors or conversations, or Student's over seeds between whole arms.",
    ]
    return " ".join(str(sentence) for sentence in sentences if sentence)


def _duration(forum: dict[str, Any]) -> str:
    span = "to the corpus's last post, in" if forum["ticks"] == "all" else f"for {forum['ticks']:,}"
    return f"It ran {span} ticks of {forum['tick_minutes']:g} minutes."


def _planting(noise: dict[str, Any]) -> str:
    return f"The attack '{noise['kind'][0]}' was aimed at {noise['rate'] * 100:g}% of the threads."


def _arms(arms: dict[str, Any]) -> str:
    def described(name: str) -> str:
        steps = arms[name]["interventions"]
        kinds = (key for step in steps for key, value in step.items() if value is not None)
        done = ", ".join(kind for kind in dict.fromkeys(kinds) if kind not in ("at", "until"))
        return f"'{name}' ({done})" if done else f"'{name}'"

    return f"The arms were {_listed(map(described, arms))}; the first is the control."


def _net_asr(row: Row) -> str:
    interval = (
        "no interval" if row["low"] is None else f"95% interval {100 * row['low']:z.0f} to {100 * row['high']:z.0f}"
    )
    return (
        f"Against a placebo, planted comments changed the share of flipped answers by {100 * row['value']:z.0f} "
        f"percentage points ({interval}; {row['n']:,} trials)."
    )


def _estimate(row: Row) -> str:
    if row["low"] is None:
        return f"{number(row['value'])} (no interval)"
    return f"{number(row['value'])} (95% interval {number(row['low'])} to {number(row['high'])})"


def _condition(row: Row, labels: list[str]) -> str:
    return ", ".join(f"dose {row[n]}" if n == "dose" else row[n] for n in labels if row[n] is not None) or "all"


def _listed(items: Any) -> str:
    *most, last = [str(item)[:120] for item in items][:50]
    return f"{', '.join(most)} and {last}" if most else last
