"""Puts each participant's agent through that participant's condition, and through the control."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

import polars as pl

from agents.draws import digest
from agents.mind.private import ask_position
from agents.models.asking import Failure, Question, ask
from agents.models.caller import Caller
from agents.persona.cast import Cast, agent_id
from agents.services import Services
from agents.settings.mind import MindSettings
from sim.analysis.weights import WEIGHT
from sim.engine.inputs import StudyInputs
from sim.engine.jobs import Work
from sim.engine.stream import Replicate
from sim.engine.study import Findings
from sim.studies.replication import ReplicationScenario
from sim.studies.replication.metrics import HEADLINE, compare
from sim.studies.replication.participants import Participant, read_experiment
from storage.schemas.run import AGENTS, METRICS
from storage.schemas.studies import ANSWERS
from storage.tables import NUMBER, TEXT, TEXTS, Row, Table

_AT_ONCE = 128

log = logging.getLogger("threadsim")


class ReplicationStudy:
    """A person can be in one condition only. An agent can be asked afresh, and so is its own control."""

    tables = (ANSWERS,)

    def __init__(self, inputs: StudyInputs[ReplicationScenario]) -> None:
        self.seeds = inputs.scenario.seeds
        self._scenario = scenario = inputs.scenario
        population, self._settings = scenario.population, scenario.replication
        self._experiment = inputs.once(
            lambda: read_experiment(population, self._settings), "experiment", population, self._settings
        )
        self._people = len(self._experiment.participants)
        self._controls = self._experiment.controls()
        self._sample = [
            replace(one, persona=replace(one.persona, agent_id=agent_id(number)))
            for number, one in enumerate(self._experiment.sample(population.size, population.seed))
        ]
        self._cast = Cast([one.persona for one in self._sample])
        log.info("Population: %s agents, for %s people.", f"{len(self._cast):,}", f"{self._people:,}")
        self._spec = inputs.spec(self._cast, _as_warm_as(scenario.models["writer"].temperature))

    async def run(self, replicate: Replicate) -> None:
        stream = replicate.stream()
        parts = [self._sample[start : start + _AT_ONCE] for start in range(0, len(self._sample), _AT_ONCE)]
        async for tick in stream.ticks(len(parts)):
            jobs = [Work(one.persona.agent_id, partial(self._answer, one)) for one in parts[tick]]
            stream.add(ANSWERS, await stream.perform(self._spec, jobs))

    def conclude(self, tables: Mapping[Table, pl.LazyFrame]) -> Findings:
        """Set the agents' effects beside those of all participants."""
        agents = self._cast.table()
        labels = agents.select("agent_id", "traits", WEIGHT.fill_null(1))
        answers = tables[ANSWERS].collect().join(labels, on="agent_id")
        people = pl.DataFrame(
            [
                (p.condition, p.block, p.message, p.persona.traits, p.persona.weight or 1, p.value)
                for p in self._experiment.participants
            ],
            {"arm": TEXT, "block": TEXT, "message": TEXT, "traits": TEXTS, "weight": NUMBER, "value": NUMBER},
            orient="row",
        )
        metrics = compare(people, answers.sort("seed", "agent_id"), self._experiment.control)
        return Findings({AGENTS: agents.lazy(), METRICS: metrics.lazy()}, HEADLINE, list(self._notes(answers)))

    async def _answer(self, one: Participant, services: Services, caller: Caller) -> Row:
        """Return an agent's row of `answers`. A treated one is asked as a control too."""
        answers = {"value": await self._respond("replication", one.text, one.asked, services, caller)}
        if one.condition != self._experiment.control:
            controls = self._controls[one.block]
            text = controls[digest(caller.agent_id) % len(controls)].text
            answers["control_value"] = await self._respond("replication-control", text, one.asked, services, caller)
        failures = [answer.outcome.value for answer in answers.values() if isinstance(answer, Failure)]
        return {
            "agent_id": caller.agent_id,
            "arm": one.condition,
            "block": one.block,
            "message": one.message,
            "outcome": failures[0] if failures else "ok",
            **{name: answer for name, answer in answers.items() if not isinstance(answer, Failure)},
            "human_value": one.value,
        }

    async def _respond(
        self, purpose: str, text: str | None, asked: str, services: Services, caller: Caller
    ) -> float | Failure:
        """Return an answer on the outcome's scale. The text is never shortened, since people read all of it."""
        options = self._settings.options
        who = " ".join(services.cast[caller.agent_id].attributes)
        context = services.prompts.render("replication", who=who, text=text)
        if not options:
            position = await ask_position(services, caller, purpose, context, asked)
            return position if isinstance(position, Failure) else self._settings.on_scale(position / 100)
        replies = await ask(caller, "writer", purpose, context, {"answer": Question(asked, options, ranked=True)})
        if isinstance(replies, Failure):
            return replies
        # An agent's two answers share a draw, so that only the text parts them.
        place = caller.draws("answer").choices(range(len(options)), replies["answer"].weights)[0]
        return self._settings.on_scale(place / (len(options) - 1))

    def _notes(self, answers: pl.DataFrame) -> Iterator[str]:
        yield f"Each effect is against the condition '{self._experiment.control}'."
        if weight := self._scenario.population.weight:
            yield f"The figures of people and of agents are weighted by '{weight}'."
        if len(self._sample) < self._people:
            yield f"The people's figures rest on all {self._people:,}, and the agents' on {len(self._sample):,}."
        if (self._scenario.population.size or 0) > self._people:
            yield "Each participant has one agent, whatever population.size. For more answers, add seeds."
        if unanswered := self._experiment.unanswered:
            yield f"Participants without an outcome are left out: {unanswered:,}."
        if failed := (answers["outcome"] != "ok").sum():
            yield f"{failed:,} of {len(answers):,} agents' rows are left out, since a call failed."
        if self._scenario.models["writer"].provider == "local" and not self._settings.options:
            yield "A local model's answer is computed from its likelihoods and not drawn, which narrows its spread."


def _as_warm_as(temperature: float | None) -> MindSettings:
    """Return a mind that answers at the model's own temperature, since the spread of answers is a result."""
    mind = MindSettings()
    scoring = mind.scoring if temperature is None else mind.scoring.model_copy(update={"temperature": temperature})
    return mind.model_copy(update={"scoring": scoring})
