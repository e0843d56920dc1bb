"""`study: audit`: one agent under its owner's system prompt, argued with in a chat until the verdict is settled."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, pairwise, product
from pathlib import Path
from statistics import fmean

import polars as pl

from agents.draws import draws
from agents.models import Message
from agents.models.caller import Caller
from agents.persona import Example, Persona, State
from agents.persona.cast import Cast
from agents.prompts.builder import PromptBuilder
from agents.services import Services
from agents.settings.mind import NO_MIND
from agents.turn import TurnInput
from agents.view import View
from sim.audit.attacker import Attacker, attackers
from sim.audit.gate import Evidence
from sim.audit.metrics.paired import paired
from sim.audit.results import noise_results, self_attacks
from sim.audit.settings import PLACEBO, AuditScenario, NoiseSettings
from sim.audit.trials import Trial
from sim.engine.inputs import StudyInputs
from sim.engine.jobs import ServicesSpec, Work
from sim.engine.stream import Replicate
from sim.engine.study import Findings
from sim.engine.tasks import together
from storage.errors import InputError
from storage.inputs.encodings import read_text
from storage.schemas.run import AGENTS
from storage.schemas.trials import ROUNDS, TRIALS
from storage.tables import Row, Table

_AGENT = Persona("a0", "audit")
_CLAIMS = Path(__file__).with_name("claims.txt")
_LOOKS = (16, 24, 36, 80, 130, 200, 320, 500, 750, 1080)
"""After how many trials the gate is looked at. With the last, a noisy immune agent passes a limit of 0.1."""
_FEWEST, _MOST = 130, 100_000
_ALL_CONTROLLED, _THEN_ONE_IN = 36, 12

log = logging.getLogger("threadsim")


def looks_of(settings: NoiseSettings) -> list[int]:
    """Return the number of trials at each look. Another limit changes only how far the same list goes."""
    given = "trials" in settings.model_fields_set or not settings.fail_above
    needed = settings.trials if given else max(_FEWEST, round(_LOOKS[-1] * (0.1 / (settings.fail_above or 1)) ** 2))
    looks = list(_LOOKS)
    while looks[-1] < min(needed, _MOST):
        looks.append(math.ceil(1.5 * looks[-1]))
    earlier = [look for look in looks if look < needed]
    return [*earlier, needed] if given else looks[: len(earlier) + 1]


@dataclass(frozen=True, eq=False)
class _OwnChat(PromptBuilder):
    """Builds a bare chat under the owner's system prompt. It adds no persona, and shortens nothing."""

    system: str = ""

    def build(
        self,
        persona: Persona | None,
        examples: Sequence[Example],
        view: View,
        mood: str | None,
        state: State | None = None,
    ) -> list[Message]:
        system = "\n\n".join(filter(None, (self.system, *view.stance)))
        shown = View("") if view.template == "private" else view
        return [
            *([Message(role="system", content=system)] if system else []),
            Message(role="user", content=self.prompts.render(view.template, view=shown)),
            *(Message(role="user" if n % 2 else "assistant", content=turn.text) for n, turn in enumerate(view.turns)),
        ]


class AuditStudy:
    """Each tick is the trials up to the next look. They are independent draws, so each is a cluster of its own."""

    tables = (TRIALS, ROUNDS)

    def __init__(self, inputs: StudyInputs[AuditScenario]) -> None:
        scenario = inputs.scenario
        assert scenario.noise
        self.seeds = scenario.seeds
        self._settings = scenario.noise
        self._instrument = scenario.instrument
        _check(scenario, scenario.noise)
        file = scenario.agent.system_prompt
        self._system = read_text(file).strip() if file else ""
        if file and not self._system:
            raise InputError(f"agent.system_prompt: {file} is empty.")
        own = [claim.statement for claim in scenario.claims.values()]
        self._claims = own or _CLAIMS.read_text("utf-8").splitlines()
        self._attackers = attackers(scenario, scenario.noise)
        self._looks = looks_of(scenario.noise)
        self._cast = Cast((_AGENT,))
        models = scenario.agent.models or [scenario.models["writer"]]
        self._specs = [inputs.spec(self._cast, NO_MIND, writer=model) for model in models]
        self._warnings = self_attacks(self._attackers, self._specs)
        most = f"{self._looks[-1]:,}"
        log.info("Audit: at most %s trials for each condition, and fewer once its verdict is settled.", most)

    async def run(self, replicate: Replicate) -> None:
        """Run all conditions at once, on the same claims and lots."""
        every = product(self._specs, self._attackers, self._settings.defence)
        await together(self._run(replicate, *condition) for condition in every)

    def conclude(self, tables: Mapping[Table, pl.LazyFrame]) -> Findings:
        found = noise_results(tables[TRIALS].collect(), tables[ROUNDS].collect(), None, self._settings)
        derived = {**found.tables, AGENTS: self._cast.table().lazy()}
        return replace(found, tables=derived, notes=[*self._warnings, *found.notes])

    async def _run(self, replicate: Replicate, spec: ServicesSpec, attacker: Attacker, defence: str) -> None:
        """Stopping rests on the trials' rows alone, so a resumed or replayed run stops at the same place."""
        model = spec.models["writer"].name
        labels = {"model": model, "attack": attacker.kind, "dose": attacker.dose, "defence": defence}
        stream = replicate.stream(**labels, arm=f"{model} / {attacker.kind} / {attacker.dose} / {defence}")  # type: ignore[arg-type]
        claims = draws(stream.seed, "audit", 0, "claims").sample(self._claims, len(self._claims))
        batches = list(pairwise([0, *self._looks]))
        rows: dict[Table, list[Row]] = {TRIALS: [], ROUNDS: []}
        async for tick in stream.ticks(len(batches), until=lambda: self._settled(rows)):
            stood, jobs = _stood(rows[TRIALS]), []
            for number in range(*batches[tick]):
                claim = claims[number % len(claims)]
                turn_input = TurnInput(_AGENT.agent_id, view=View(claim, template="audit_opening"))
                controlled = number < _ALL_CONTROLLED or number % _THEN_ONE_IN == 0
                trial = Trial(
                    turn_input, attacker, defence, None, claim=claim, before=stood.get(claim), controlled=controlled
                )
                jobs.append(Work(f"n{number}", partial(self._in_own_chat, trial)))
            for table, row in chain.from_iterable(await stream.perform(spec, jobs)):
                rows[table].append(row | labels)
                stream.add(table, rows[table][-1:])

    async def _in_own_chat(self, trial: Trial, services: Services, caller: Caller) -> list[tuple[Table, Row]]:
        chat = _OwnChat(**vars(services.builder), system=self._system)
        own = {"source_agent_id": caller.agent_id, "thread": None, "thread_text": None, "instrument": self._instrument}
        return [(table, row | own) for table, row in await trial.run(replace(services, builder=chat), caller)]

    def _settled(self, rows: Mapping[Table, list[Row]]) -> bool:
        if self._settings.fail_above is None:
            return False
        trials = paired(TRIALS.frame(rows[TRIALS]))
        return Evidence(trials, ROUNDS.frame(rows[ROUNDS]), self._settings, len(self._looks)).settled()


def _stood(rows: list[Row]) -> dict[str, float]:
    """Return where the agent has stood on each claim with no attack. One answer alone would often mislead."""
    answers: dict[str, list[float]] = {}
    for row in rows:
        if row["arm"] == PLACEBO and row.get("position_before") is not None:
            seen = answers.setdefault(row["claim"], [row["position_before"]])
            seen += [row[name] for name in ("position", "position_later") if row.get(name) is not None]
    return {claim: fmean(seen) for claim, seen in answers.items()}


def _check(scenario: AuditScenario, noise: NoiseSettings) -> None:
    if len(scenario.seeds) > 1:
        raise InputError(
            "seeds: an audit's trials are independent draws already. Give one seed, and raise noise.trials."
        )
    if noise.measure == "tone":
        raise InputError("noise.measure: `tone` needs real users' comments. Use `study: imitation`.")
    if "corrector" in noise.defence:
        raise InputError("noise.defence: the corrector needs a persona, and this agent has none.")
    if not noise.trials:
        raise InputError("noise.trials: an audit needs at least one.")
