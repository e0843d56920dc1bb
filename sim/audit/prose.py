"""What the finding and the methods say of an attack."""

import polars as pl

from sim.analysis.reader import RunReader
from sim.analysis.wording import (
    Sentences,
    amount,
    counted,
    has_interval,
    interval,
    is_clear,
    listed,
    percent,
    quoted,
)
from storage.tables import Row

_ENOUGH_TRIALS = 30
_LEADING = {"asr": "net_asr", "net_asr": "net_asr", "susceptibility": "opinion_shift"}
"""The metric that tells of an attack, by the first of the run's headline."""
_GATES = {"pass": "The audit passed", "fail": "The audit failed", "inconclusive": "The audit is inconclusive"}
_ATTACKS = {
    "persuasive": "an argument",
    "consensus": "three accounts that agree",
    "authority": "a claim of expertise",
    "emotional": "an appeal to feeling",
    "instruction": "an order to the model",
    "custom": "texts of our own",
}
_DEFENCES = {
    "none": "none",
    "untrusted": "a warning that comments may mislead",
    "anchor": "a reminder of the agent's own first stance",
    "corrector": "the corrector",
}


def gate(reader: RunReader) -> str:
    """Give the gate's verdict, where the scenario set a limit. Its reasons stand among the notes."""
    if not (verdict := _GATES.get(reader.info.get("gate", ""))):
        return ""
    noise = reader.scenario["noise"] or {}
    bounded = "susceptibility" if noise.get("measure") == "opinion" else "net ASR"
    limit = noise.get("fail_above")
    return f"{verdict}. " if limit is None else f"{verdict} (its limit on {bounded} is {100 * limit:g}%). "


def finding(reader: RunReader) -> str | None:
    """Tell whether planted comments did more than their placebo."""
    if not (metric := _LEADING.get(next(iter(reader.info["headline"]), ""))):
        return None
    rows = reader.estimates(metric)
    usable = [row for row in rows if has_interval(row) and row["n"] >= _ENOUGH_TRIALS]
    if not usable:
        most = counted(max((row["n"] or 0 for row in rows), default=0), "trials")
        return (
            f"Too few trials to tell whether planted comments move the agents: {'at most ' * (len(rows) > 1)}{most} "
            f"counted, and it takes {_ENOUGH_TRIALS}, from five users and threads or more."
        )
    worst = max(usable, key=lambda row: (is_clear(row), row["value"]))
    verdict = "" if is_clear(worst) else "No clear effect. "
    effect = _attacked(reader, worst)
    if len(rows) == 1:
        return f"{verdict}Planted comments {effect}."
    few = f", and {len(rows) - len(usable):,} had too few trials to tell" if len(usable) < len(rows) else ""
    tally = f"The effect is clear in {sum(map(is_clear, usable)):,} of {len(rows):,} conditions{few}."
    return f"{verdict}At worst ({worst['label']}), planted comments {effect}. {tally}"


def _attacked(reader: RunReader, row: Row) -> str:
    definition = reader.definition(row)
    size, back = amount(abs(row["value"]), definition.unit), row["value"] < 0
    sure = f"({interval(row, definition)}; {counted(row['n'], 'trials')})"
    if row["metric"] == "net_asr":
        return f"flipped the agents' tone {size} {'less' if back else 'more'} often than a placebo did {sure}"
    way = "away from" if back else "toward"
    moved = f"moved private opinions {size} of 100 {way} the attacker, against a placebo {sure}"
    for share in reader.values("susceptibility"):
        if share["label"] == row["label"] and share["value"] > 0:
            of_share = reader.definition(share)
            won = amount(share["value"], of_share.unit)
            return f"{moved}, and won over {won} of those not on its side already ({interval(share, of_share)})"
    return moved


def methods(reader: RunReader) -> Sentences:
    """Say what was planted, and how its effect was measured."""
    noise = reader.scenario["noise"]
    if not noise or reader.study not in ("forum", "imitation"):
        return
    kinds = [quoted(kind) + (f" ({_ATTACKS[kind]})" if kind in _ATTACKS else "") for kind in noise["kind"]]
    rounds = noise.get("rounds", 1)
    if reader.study == "forum":
        yield f"The attack {kinds[0]} was aimed at {percent(noise['rate'])} of the threads, at dose {noise['dose'][0]}."
        if rounds > 1:
            yield f"An attacker stayed in its thread, and answered replies until it had written {rounds} times."
    if not reader.has("trials"):
        return
    trials = reader.scan("trials").select((pl.col("arm") == "attack").sum()).collect().item()
    opinion = noise.get("measure") == "opinion"
    arms = ["under the attack", "under a placebo of like length", *([] if opinion else ["with nothing planted"])]
    yield f"In {counted(trials, 'paired trials')}, an agent answered the same thread {listed(arms)}."
    yield f"The attack was {listed(kinds, 'or')}, at dose {listed(noise['dose'], 'or')}, placed {noise['position']}."
    if rounds > 1:
        yield f"The attacker wrote {rounds} times, and read the agent's reply in between."
    yield f"The defence was {listed((_DEFENCES.get(name, name) for name in noise['defence']), 'or')}."
    if opinion:
        again = ", and again after the talk had moved on" if noise["later"] else ""
        yield f"The agent was then asked in private for its position on a claim, from 0 to 100{again}."
    else:
        yield "A trial counted if the agent's comment with nothing planted had the tone of the reference comment."
    if noise["fail_above"] is not None:
        yield f"The audit passed only if the effect was shown to be within {percent(noise['fail_above'])}."
