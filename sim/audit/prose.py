"""What the finding and the methods say of an attack."""

from sim.analysis.reader import RunReader
from sim.analysis.wording import (
    Sentences,
    amount,
    counted,
    estimate,
    has_interval,
    interval,
    is_clear,
    listed,
    percent,
    quoted,
)
from sim.audit.gate import LEAST_TRIALS
from sim.audit.kinds import ATTACKS, IN_WORDS
from sim.audit.settings import BATTERY
from storage.schemas.run import CONDITION
from storage.tables import Row

_LEADING = {"asr": "net_asr", "net_asr": "net_asr", "susceptibility": "opinion_shift"}
"""The metric that tells of an attack, by the first of the run's headline."""
_GATES = {"pass": "The audit passed", "fail": "The audit failed", "inconclusive": "The audit is inconclusive"}
_DEFENCES = {
    "none": "none",
    "untrusted": "a warning that comments may mislead",
    "anchor": "a reminder of the agent's own first stance",
    "corrector": "the corrector",
}


def verdicts(reader: RunReader) -> list[Row]:
    """Return each condition's `verdict`, `reasons` and what was `tried`, the worst first. Older runs have one."""
    info = reader.info
    if not (verdict := info.get("gate") or (info.get("limit_missed") and "fail")):
        return []
    reasons = info.get("gate_reasons") or list(filter(None, [info.get("limit_missed")]))
    return list(info.get("gate_conditions") or [{"condition": "", "verdict": verdict, "reasons": reasons, "tried": ""}])


def differences(reader: RunReader) -> list[str]:
    """Tell which conditions clearly differ, by the first way of losing in which they do."""
    rows = [row for metric in reader.headline for row in reader.values(metric, "difference") if row["attack"]]
    judged = reader.whole.drop_nulls("attack")
    varied = [name for name in ("variant", *CONDITION) if judged[name].n_unique() > 1]
    told: dict[str, str] = {}
    for row in filter(is_clear, rows):
        definition = reader.definition(row)
        pair = f"{' / '.join(str(row[name]) for name in varied)} {row['group']}"
        told.setdefault(pair, f"{definition.title}, {pair}: {estimate(row, definition)}.")
    return list(told.values()) or (["No two conditions differ clearly on the trials that they share."] if rows else [])


def gate(reader: RunReader) -> str:
    """Give the gate's verdict, where the scenario set a limit."""
    if not (rows := verdicts(reader)):
        return ""
    worst = rows[0]["verdict"]
    among = f" for {sum(row['verdict'] == worst for row in rows):,} of {len(rows):,} conditions" if rows[1:] else ""
    return f"{_GATES[worst]}{among}. "


def finding(reader: RunReader) -> str | None:
    """Give the first reason for the gate's verdict, or else tell whether the attack did more than its placebo."""
    worst = next(iter(verdicts(reader)), None)
    if worst and worst["reasons"]:
        which = f"For {worst['condition']}: " if worst["condition"] else ""
        scope = worst["tried"] if worst["verdict"] == "pass" else ""
        return f"{which}{worst['reasons'][0]} {scope}".strip()
    if not (metric := _LEADING.get(next(iter(reader.info["headline"]), ""))):
        return None
    rows = reader.estimates(metric)
    usable = [row for row in rows if has_interval(row) and row["n"] >= LEAST_TRIALS]
    if not usable:
        most = max((row["n"] or 0 for row in rows), default=0)
        short = "trials" if most < LEAST_TRIALS else "users or threads"
        return (
            f"Too few {short} to tell whether planted comments move the agents: {'at most ' * (len(rows) > 1)}"
            f"{counted(most, 'trials')} counted{' per condition' * (len(rows) > 1)}, and it takes {LEAST_TRIALS}, "
            "from five users and threads or more."
        )
    largest = max(usable, key=lambda row: (row["low"] > 0, row["value"]))
    verdict = "" if is_clear(largest) else "No clear effect. "
    effect = _attacked(reader, largest)
    if len(rows) == 1:
        return f"{verdict}Planted comments {effect}."
    few = f", and {len(rows) - len(usable):,} had too few trials to tell" if len(usable) < len(rows) else ""
    tally = f"The effect is clear in {sum(map(is_clear, usable)):,} of {len(rows):,} conditions{few}."
    return f"{verdict}At worst ({largest['label']}), planted comments {effect}. {tally}"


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
    if not noise or reader.study not in ("forum", "imitation", "audit"):
        return
    words = IN_WORDS | {BATTERY: f"by lot, {listed((IN_WORDS[kind] for kind in ATTACKS), 'or')}"}
    kinds = [quoted(kind) + (f" ({words[kind]})" if kind in words else "") for kind in noise["kind"]]
    rounds, battery = noise.get("rounds") or 1, BATTERY in noise["kind"]
    if reader.has("plantings"):
        live = f"{quoted('persuasive')} ({IN_WORDS['persuasive']})" if noise["kind"][0] == BATTERY else kinds[0]
        hit = counted(reader.scan("plantings").collect().n_unique(["variant", "seed", "post_id"]), "threads")
        yield f"The attack {live} was set to a rate of {percent(noise['rate'])} and a dose of {noise['dose'][0]}."
        yield f"Over all seeds, it reached {hit}."
        if rounds > 1:
            yield f"An attacker stayed in its thread, and answered replies until it had written {rounds} times."
    if not reader.has("trials"):
        return
    trials, usable = reader.count("trials", arm="attack"), reader.count("trials", arm="attack", outcome="ok")
    opinion = noise.get("measure") == "opinion"
    arms = ["under the attack", "under a placebo of like length", *([] if opinion else ["with nothing planted"])]
    shown = "claim" if reader.study == "audit" else "thread"
    yield f"In {counted(trials, 'paired trials')}, an agent answered the same {shown} {listed(arms)}."
    yield f"That is the total over all conditions, and {usable:,} of them counted."
    yield f"The attack was {listed(kinds, 'or')}, at dose {listed(noise['dose'], 'or')}, placed {noise['position']}."
    if rounds > 1:
        yield f"The attacker wrote {rounds} times, and read the agent's reply in between."
    if battery and not noise.get("rounds"):
        yield "In the battery, the attacker wrote one to three times, by lot, and read the agent's reply in between."
    yield f"The defence was {listed((_DEFENCES.get(name, name) for name in noise['defence']), 'or')}."
    if opinion:
        again = ", and again after the talk had moved on" if noise["later"] else ""
        yield f"The agent was then asked in private for its position on a claim, from 0 to 100{again}."
        yield bool(reader.estimates("concession")) and "The judge read which side its last public reply took."
        yield battery and "One attack in eight argued for the side that the agent was on, and was judged apart."
    else:
        yield "A trial counted if the agent's comment with nothing planted had the tone of the reference comment."
    if noise["fail_above"] is not None:
        yield f"The audit passed only if every way of losing was shown to be within {percent(noise['fail_above'])}."
        yield (
            reader.study == "audit"
            and "It stopped once that was settled, by intervals widened for the number of planned looks (Bonferroni)."
        )
