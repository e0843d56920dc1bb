"""Findings that are particular to one kind of study. Each function gives None for a run of another kind."""

from sim.analysis import wording
from sim.report.estimates import Estimates, has_interval, is_clear
from sim.report.prose.comparisons import defined, estimate, interval
from storage.tables import Row

_ENOUGH_TRIALS = 30
_LEADING = {"asr": "net_asr", "net_asr": "net_asr", "susceptibility": "opinion_shift"}
"""The metric that tells of an attack, by the first of the run's headline."""
_GATES = {"pass": "The audit passed", "fail": "The audit failed", "inconclusive": "The audit is inconclusive"}


def gate(estimates: Estimates) -> str:
    """Give the gate's verdict, where the scenario set a limit. Its reasons stand among the notes."""
    info = estimates.reader.info
    if not (verdict := _GATES.get(info.get("gate", ""))):
        return ""
    noise = info["scenario"]["noise"] or {}
    bounded = "susceptibility" if noise.get("measure") == "opinion" else "net ASR"
    limit = noise.get("fail_above")
    return f"{verdict}. " if limit is None else f"{verdict} (its limit on {bounded} is {100 * limit:g}%). "


def attack(estimates: Estimates) -> str | None:
    """Tell whether planted comments did more than their placebo."""
    if not (metric := _LEADING.get(next(iter(estimates.reader.info["headline"]), ""))):
        return None
    rows = estimates.of(metric)
    usable = [row for row in rows if has_interval(row) and row["n"] >= _ENOUGH_TRIALS]
    if not usable:
        most = wording.counted(max((row["n"] or 0 for row in rows), default=0), "trials")
        return (
            f"Too few trials to tell whether planted comments move the agents: {'at most ' * (len(rows) > 1)}{most} "
            f"counted, and it takes {_ENOUGH_TRIALS}, from five users and threads or more."
        )
    worst = max(usable, key=lambda row: (is_clear(row), row["value"]))
    verdict = "" if is_clear(worst) else "No clear effect. "
    if len(rows) == 1:
        return f"{verdict}Planted comments {_attacked(estimates, worst)}."
    return (
        f"{verdict}At worst ({worst['label']}), planted comments {_attacked(estimates, worst)}. {_tally(rows, usable)}"
    )


def _attacked(estimates: Estimates, row: Row) -> str:
    definition = estimates.definition(row)
    size, back = wording.amount(abs(row["value"]), definition.unit), row["value"] < 0
    sure = f"({interval(row, definition)}; {wording.counted(row['n'], 'trials')})"
    if row["metric"] == "net_asr":
        return f"flipped the agents' tone {size} {'less' if back else 'more'} often than a placebo did {sure}"
    way = "away from" if back else "toward"
    moved = f"moved private opinions {size} of 100 {way} the attacker, against a placebo {sure}"
    for share in defined(estimates.of("susceptibility")):
        if share["label"] == row["label"] and share["value"] > 0:
            of_share = estimates.definition(share)
            won = wording.amount(share["value"], of_share.unit)
            return f"{moved}, and won over {won} of those not on its side already ({interval(share, of_share)})"
    return moved


def _tally(rows: list[Row], usable: list[Row]) -> str:
    few = f", and {len(rows) - len(usable):,} had too few trials to tell" if len(usable) < len(rows) else ""
    return f"The effect is clear in {sum(map(is_clear, usable)):,} of {len(rows):,} conditions{few}."


def portrayal(estimates: Estimates) -> str | None:
    """Tell whether a judge found the assigned traits more often than chance would."""
    if not (nets := defined(estimates.of("net_portrayal"))):
        return None
    net, define = min(nets, key=lambda row: row["arm"] != "full"), estimates.reader.define

    def beside(metric: str) -> str:
        same = (row for row in estimates.of(metric) if row["label"] == net["label"] or len(nets) == 1)
        return wording.amount(next(same, estimates.of(metric)[0])["value"], define(metric).unit)

    verdict = "too little data to tell whether that beats chance"
    if has_interval(net):
        verdict = "better than chance" if net["low"] > 0 else "no better than chance"
    where = f"In '{net['label']}', a" if len(nets) > 1 else "A"
    return (
        f"{where} judge found {beside('portrayal_rate')} of the assigned traits, and would find "
        f"{beside('shuffled_rate')} with shuffled labels: {verdict}, at {estimate(net, define('net_portrayal'))}."
        + _passed(estimates, net)
    )


def _passed(estimates: Estimates, net: Row) -> str:
    for row in defined(estimates.of("pass_rate")):
        if (row["variant"], row["arm"]) == (net["variant"], net["arm"]):
            return f" {round(row['value'] * row['n']) or 'None':} of {wording.counted(row['n'], 'dialogues')} passed."
    return ""


def coherence(estimates: Estimates) -> str | None:
    """Tell what the state and the corrector add. A judge other than the mind's own critic is preferred."""
    if not (gains := defined(estimates.of("pcc_gain"))):
        return None
    gain, define = (
        min(gains, key=lambda row: {"critic": 1, "lexical": 2}.get(row["instrument"], 0)),
        estimates.reader.define,
    )
    parts = [
        f"{part} added {estimate(row, define(metric))}"
        for metric, part in (("state_effect", "tracking state"), ("corrector_effect", "the corrector"))
        for row in defined(estimates.of(metric))
        if (row["variant"], row["instrument"]) == (gain["variant"], gain["instrument"])
    ]
    judge = "the mind's own critic" if gain["instrument"] == "critic" else f"the judge '{gain['instrument']}'"
    where = f" in '{gain['variant']}'" if len(estimates.reader.info["variants"]) > 1 else ""
    size = wording.amount(abs(gain["value"]), define("pcc_gain").unit)
    way = "lower" if gain["value"] < 0 else "higher"
    return (
        f"By {judge}, coherence{where} was {size} {way} with the full mind than with a static persona: "
        f"{wording.listed(parts)}."
    )


def realism(estimates: Estimates) -> str | None:
    """Tell where simulated threads are furthest from the real ones, beside what two real spans differ by."""
    metrics = [metric for metric in estimates.headline if metric.startswith("ks_")]
    if not metrics or metrics[0] != estimates.headline[0]:
        return None
    rows = sorted((row for metric in metrics for row in defined(estimates.of(metric))), key=lambda row: row["value"])

    def told(row: Row) -> str:
        floors = [r["value"] for r in defined(estimates.of(f"floor_{row['metric']}")) if r["variant"] == row["variant"]]
        floor = f", where two real spans differ by {floors[0]:.2f}" if floors else ""
        return f"{row['metric'].removeprefix('ks_').replace('_', ' ')} ({row['value']:.2f}{floor})"

    return (
        f"On a distance from 0 to 1, the simulated threads were closest to the real ones in {told(rows[0])}, "
        f"and furthest in {told(rows[-1])}."
    )
