"""The finding: what was compared, how large the difference is, how sure, and what it rests on."""

from collections.abc import Callable
from dataclasses import dataclass

from sim.analysis import wording
from sim.report.estimates import Estimates
from sim.report.prose import analysis, comparisons, studies
from sim.report.prose.facts import agent_count, models

NO_RESULT = "This run has too little data for a result."

_TELLERS: tuple[Callable[[Estimates], str | None], ...] = (
    analysis.beside_people,
    analysis.chosen_contrast,
    studies.attack,
    studies.portrayal,
    studies.coherence,
    studies.realism,
    comparisons.by_lot,
    comparisons.against_control,
    comparisons.between_methods,
    comparisons.levels,
)
"""The first of these that has something to say gives the sentence."""


@dataclass(frozen=True)
class Finding:
    """What the page opens with, and the terminal ends with."""

    sentence: str
    basis: str


def finding(estimates: Estimates) -> Finding:
    """Tell the first headline result. Others are not searched for an effect, since some would show one by chance."""
    sentence = next(filter(None, (teller(estimates) for teller in _TELLERS)), NO_RESULT)
    return Finding(studies.gate(estimates) + sentence, _basis(estimates))


def _basis(estimates: Estimates) -> str:
    reader = estimates.reader
    measured = agent_count(reader, "portrayals") or agent_count(reader)  # A judge sees only a sample of the agents.
    size = f"This rests on {wording.counted(measured, 'agents')}"
    seeds = "" if reader.study == "backtest" else f" in {wording.counted(len(reader.scenario['seeds']), 'seeds')}"
    names = models(reader)
    called = f", and on the model{'s' * (len(names) > 1)} {wording.listed(names)}." if names else ", with no model."
    return size + seeds + called + _caveat(estimates)


def _caveat(estimates: Estimates) -> str:
    """Say what the finding's own measure depends on."""
    for metric in estimates.headline[:1]:
        if any(row["instrument"] == "fitted rule" for row in estimates.of(metric)):
            return " Beliefs follow a fitted rule and its assumptions, and not a model."
        if metric.removeprefix("diff_").removeprefix("effect_").removeprefix("newcomer_").startswith("code_"):
            return " The code is a machine's, and is uncorrected for its errors."
    return ""
