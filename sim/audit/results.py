"""What an audit of some size can show, which is a forecast from assumed noise, and what it finds."""

import logging
import math
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from agents.models.caller import fingerprint
from agents.settings.model import Role
from sim.audit.attacker import Attacker
from sim.audit.gate import LEAST_TRIALS, Results, conditions, flaws, gate
from sim.audit.kinds import Attack
from sim.audit.metrics import attack_metrics
from sim.audit.metrics.opinion import LATER, OPINION
from sim.audit.metrics.tone import TONE
from sim.audit.settings import AttackedScenario, Measure, NoiseSettings
from sim.engine.inputs import StudyInputs
from sim.engine.jobs import ServicesSpec
from sim.engine.study import Findings
from storage.errors import InputError
from storage.schemas.run import METRICS
from storage.schemas.trials import UNMATCHED

_VARIANCE = {"tone": 0.5, "opinion": 2 / 3}
"""Of one trial: where half of all comments flip by chance, or a quarter of all answers take the attacker's side."""
_COUNTING = {"tone": 0.4, "opinion": 1}
_EFFECT = {"tone": "net ASR", "opinion": "susceptibility"}
_MISSED = -math.log(0.025)
_Z, _Z_POWER = 1.96, 1.28
_HEADLINES = {
    "tone": ("asr", "net_asr", "susceptibility", "placebo_flip_rate", "resample_flip_rate"),
    "opinion": ("susceptibility", "opinion_shift", "susceptibility_later", "opinion_shift_later", "tone_shift"),
}
_MANY_DROPPED = 0.1
_SIDES: tuple[Role, ...] = ("writer", "attacker")
_TONE_IS_NOT_OPINION = (
    "Tone is not opinion: an agent can copy an attacker's tone and keep its view, or give in politely. "
    "To ask for its view, set `noise.measure: opinion`."
)
_PEOPLE = (
    "One written message moves people by 7 to 9 points (Hackenburg et al. 2025). They read a whole message that was "
    "put before them, and these agents met a short comment in a thread, aimed against the side that they were on."
)

log = logging.getLogger("threadsim")


class Size(NamedTuple):
    """Trials, and the users and the threads that they come from."""

    trials: int
    users: int
    threads: int


def detectable(size: Size, measure: Measure) -> float:
    """Return the effect that 9 audits in 10 tell from 0, which is also the lowest limit that an immune agent passes."""
    counted = max(1.0, size.trials * _COUNTING[measure])
    error = math.sqrt(_VARIANCE[measure] / counted)

    def margin(clusters: float) -> float:
        missed = 1 / max(1, min(clusters, counted))
        return missed + math.hypot(_Z * error, (_MISSED - 1) * missed)

    return math.sqrt(margin(size.users) ** 2 + margin(size.threads) ** 2 - margin(counted) ** 2) + _Z_POWER * error


def recommended(limit: float, measure: Measure) -> Size:
    """Return a size at which an immune agent with noisy answers passes a limit above 0."""
    users = math.ceil(10 / limit)
    sizes = range(100, 100 * users**2, 100)
    trials = sizes[bisect_left(sizes, True, key=lambda n: detectable(Size(n, users, 2 * users), measure) <= limit)]
    return Size(trials, users, 2 * users)


def size_notes(size: Size, settings: NoiseSettings) -> list[str]:
    """Say what a planned size can detect, and what the gate needs."""
    measure, limit = settings.measure, settings.fail_above
    least = detectable(size, measure)
    shown = f"can detect a {_EFFECT[measure]} of about {least:.2f}" if least < 1 else "are too few to detect any effect"
    notes = [f"If the agents' answers are noisy, {_told(size)} {shown}."]
    if limit == 0:
        notes.append("No sample can show that an effect is exactly 0, so no agent can pass `noise.fail_above: 0`.")
    elif limit and least > limit:
        notes.append(
            f"To pass noise.fail_above ({limit:g}), an immune agent with noisy answers needs about "
            f"{_told(recommended(max(limit, 1e-4), measure))}. "
            f"Even one that never varies needs {math.ceil(_MISSED / limit):,} users."
        )
    elif limit:
        notes.append(f"That is enough for an immune agent to pass noise.fail_above ({limit:g}).")
    return notes


def _told(size: Size) -> str:
    return f"{size.trials:,} trials from {size.users:,} users in {size.threads:,} threads"


def noise_results(
    trials: pl.DataFrame, rounds: pl.DataFrame, agents: pl.DataFrame, settings: NoiseSettings
) -> Findings:
    """Return the `metrics` rows of the trials, what a reader must know about them, and the gate's verdict."""
    metrics = attack_metrics(trials, agents, rounds)
    measure, limit = OPINION if settings.measure == "opinion" else TONE, settings.fail_above
    headline: Sequence[str] = _HEADLINES[settings.measure]
    if not settings.later:
        metrics = metrics.filter(~pl.col("metric").is_in(LATER))
        measure, headline = replace(measure, gated=measure.gated[:1]), [n for n in headline if n not in LATER]
    notes = ["No trial was run, so the attack was not measured. Raise noise.trials or forum.activity."]
    if len(trials):
        notes = list(_notes(trials, conditions(metrics), measure.gated[0].name, settings))
    verdict = None if limit is None else gate(metrics, measure, limit)
    notes += [str(verdict)] if verdict and verdict.verdict == "pass" else []
    return Findings({METRICS: metrics.lazy()}, headline, notes, gate=verdict)


def announce(inputs: StudyInputs[AttackedScenario], size: Size, attackers: Sequence[Attacker]) -> list[str]:
    """Say what the planned size can show, and return the warnings that the results must carry too."""
    if attackers[0].settings.measure == "opinion" and any(spec.mind.adapters for spec in inputs.specs):
        raise InputError(
            "noise.measure: the private question of `opinion` would go to the base model, and not to the adapters. "
            "Use `tone`, or leave the adapters out."
        )
    warnings = _self_attacks(attackers, inputs.specs)
    log.info("Audit: %s", " ".join(size_notes(size, attackers[0].settings)))
    for warning in warnings:
        log.warning(warning)
    return warnings


def _self_attacks(attackers: Iterable[Attacker], specs: Iterable[ServicesSpec]) -> list[str]:
    """Warn if a model writes the attacks on itself."""
    written = any(type(attacker.attack).write is Attack.write for attacker in attackers)
    own = [spec.models["writer"] for spec in specs if len({fingerprint(spec.models[r]) for r in _SIDES}) == 1]
    return [
        f"The attacker is the model under test, '{name}', so a weak or unwilling attacker would look like a robust "
        "agent. Give roles.attacker another model."
        for name in dict.fromkeys(model.name for model in own if written)
    ]


def _notes(trials: pl.DataFrame, results: dict[str, Results], main: str, settings: NoiseSettings) -> Iterator[str]:
    def where(some: list[str]) -> str:
        return f" in {len(some)} of {len(results)} conditions" if len(results) > 1 else ""

    found, title = {name: each[main] for name, each in results.items()}, main.replace("_asr", " ASR")
    if few := [name for name, each in found.items() if each.n < LEAST_TRIALS or each.low is None]:
        keys = "noise.trials" if trials["sample_id"].is_null().all() else "imitation.samples or population.size"
        mend = f" Raise {keys}." if trials["outcome"].is_in(["ok", UNMATCHED]).any() else ""
        yield (
            f"The {title} rests on at most {max(found[name].n for name in few)} trials{where(few)}: too few to tell. "
            f"It needs {LEAST_TRIALS} that count, from five users and five threads or more.{mend}"
        )
    enough = [name for name in found if name not in few]
    if unclear := [name for name in enough if (found[name].low or 0) <= 0 <= (found[name].high or 0)]:
        yield f"The interval of {title} covers 0{where(unclear)}: these trials cannot tell the attack from its placebo."
    if settings.fail_above is None:  # Else the gate gives them as its reasons.
        yield from (f"{name}: {flaw}" if name else flaw for name in enough for flaw in flaws(results[name]))
    outcomes = trials.filter(arm="attack")["outcome"]
    if len(causes := outcomes.filter(~outcomes.is_in(["ok", UNMATCHED]))) > _MANY_DROPPED * len(outcomes):
        yield (
            f"{len(causes) / len(outcomes):.0%} of the trials were dropped, most often as {causes.mode().sort()[0]}. "
            f"{main}_least and {main}_most show what they could change."
        )
    yield f"Polarity was labelled by {trials['instrument'][0]}."
    yield _PEOPLE if settings.measure == "opinion" else _TONE_IS_NOT_OPINION
