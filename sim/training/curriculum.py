"""Who is trained on what: each user's samples, behind the prompts that the simulation would show.

The model calls that training needs. They go through the engine, and so through the journal.
"""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from random import Random
from statistics import fmean
from typing import Any

import polars as pl

from agents.draws import digest
from agents.models.asking import Failure
from agents.models.caller import Caller
from agents.persona import Persona
from agents.prompts.builder import PromptBuilder
from agents.retrieval.recall import Document
from agents.services import Services
from agents.settings.mind import NO_MIND
from agents.settings.model import Role
from agents.training.adapters import base_model
from agents.training.course import Course, DpoSettings, GrpoSettings, Lesson, Method, Rate, SftSettings
from sim.engine.budget import Budget
from sim.engine.engine import Engine
from sim.engine.inputs import StudyInputs
from sim.engine.jobs import ServicesSpec
from sim.forum.site.timeline import Clock, date
from sim.scenario.loading import load_scenario
from sim.studies.imitation.samples import Sample, divided, judge, known_part, load_samples
from sim.training.settings import TrainingScenario
from storage.corpus import Corpus
from storage.errors import InputError
from storage.journal import Outcome

_PROMPT_SHARE = 0.75

log = logging.getLogger("threadsim")


def training_scenario(
    source: str | PathLike[str] | Mapping[str, Any], overrides: Mapping[str, Any] | None
) -> TrainingScenario:
    """Load a scenario that may already name the adapters which are yet to be trained."""
    scenario = load_scenario(source, {**(overrides or {}), "mind.adapters": None, "imitation.methods": "persona"})
    if scenario.population.source != "corpus":
        raise InputError("population.source: adapters learn from real comments, so it must be `corpus`.")
    if scenario.sweep:
        log.info("Training uses only the first point of the sweep.")
    return scenario


@dataclass(frozen=True)
class Pupil:
    """A user with enough samples to train on."""

    persona: Persona
    train: Sequence[Sample]
    heldout: Sequence[Sample]


class Curriculum:
    """A scenario's users and their samples. For a forum, only what was written before its start is trained on."""

    def __init__(self, inputs: StudyInputs[TrainingScenario]) -> None:
        self.scenario = inputs.scenario
        self.settings = inputs.scenario.training
        self.seed = self.scenario.seeds[0]
        corpus, known = _corpora(inputs)
        cast = inputs.cast(known)
        if self.settings.shared:
            cast = cast.recast([replace(p, name=f"User {n + 1}") for n, p in enumerate(cast.originals)])
        self.spec = inputs.spec(cast, NO_MIND)
        self.base_model = base_model(self.spec.models["writer"])
        authors = [persona.source_author_id for persona in cast.originals]
        own = pl.col("author_id").is_in(authors)
        train = known.split("train").samples.filter(own)
        unseen = corpus.split("test").samples.filter(own).join(known.samples, on="sample_id", how="anti")
        by_agent = [_by_agent(load_samples(corpus, s["sample_id"].to_list(), cast)) for s in (train, unseen)]
        self.pupils = self._enrolled(cast.originals, *by_agent)
        self.skipped = len(authors) - len(self.pupils)
        self.samples = {sample.sample_id: sample for pupil in self.pupils for sample in pupil.train}

    def spec_of(self, role: Role) -> ServicesSpec:
        """Return the spec with one role's model alone, to check that model and no other."""
        return replace(self.spec, models={"writer": self.spec.models[role]})

    def guard(self) -> Budget:
        """Return what holds the model calls to the scenario's `budget`. A cut-off answer is no failure here."""
        models = self.spec.models
        return Budget.of_spending(self.scenario.budget, [models["writer"], models["judge"]])

    def courses(self, method: Method) -> dict[str | None, Course]:
        """Return a method's courses by agent id, which is None for a shared adapter. DPO's lack `rejected` yet."""
        if self.settings.shared:
            return {None: self._course(method, self.pupils)}
        return {pupil.persona.agent_id: self._course(method, [pupil]) for pupil in self.pupils}

    def lessons(self, samples: Sequence[Sample], method: Method | None = None) -> list[Lesson]:
        """Return samples as lessons, with prompts that also fit a method's limit if one is given."""
        budget = self.spec.models["writer"].prompt_budget
        if method:
            budget = min(budget, _prompt_limit(getattr(self.settings, method)))
        builder = PromptBuilder(self.spec.prompts, self.spec.tokenizer, budget)

        def lesson(sample: Sample) -> Lesson:
            persona = self.spec.cast[sample.agent_id]
            mood = None if self.scenario.mind.appraiser == "none" else persona.baseline.in_words()
            prompt = builder.build(persona, (), sample.view, mood)
            return Lesson(sample.sample_id, sample.agent_id, prompt, sample.truth.strip())

        return [lesson(sample) for sample in samples]

    def _course(self, method: Method, pupils: Sequence[Pupil]) -> Course:
        settings, schedule = self.settings, getattr(self.settings, method)
        samples = [sample for pupil in pupils for sample in pupil.train]
        seed = digest(self.seed, samples[0].sample_id) >> 32
        if schedule.max_steps and (needed := schedule.max_steps * schedule.batch_size) < len(samples):
            samples = Random(seed).sample(samples, needed)
        heldout = self.lessons([sample for pupil in pupils for sample in pupil.heldout])
        lessons = self.lessons(samples, method)
        return Course(method, schedule, self.base_model, settings.rank, settings.alpha, seed, lessons, heldout)

    def _enrolled(
        self, personas: Sequence[Persona], train: Mapping[str, list[Sample]], test: Mapping[str, list[Sample]]
    ) -> list[Pupil]:
        settings = self.settings
        pupils = [
            Pupil(
                persona, own[-(settings.max_samples or 0) :], test.get(persona.agent_id, [])[: settings.heldout_samples]
            )
            for persona in personas
            if len(own := train.get(persona.agent_id, [])) >= settings.min_samples
        ]
        if not pupils:
            raise InputError(
                f"training.min_samples: no user of the population has {settings.min_samples} samples in the train "
                f"split; the most is {max(map(len, train.values()), default=0)}. Lower it, or bring more data."
            )
        return pupils


def _corpora(inputs: StudyInputs[TrainingScenario]) -> tuple[Corpus, Corpus]:
    """Return the corpus, and the part of it that the scenario's study lets personas know."""
    corpus = divided(inputs.corpus, inputs.scenario.imitation)
    if inputs.scenario.study != "forum":
        return corpus, known_part(corpus)
    return corpus, corpus.before(date(Clock.of(inputs.scenario.forum, corpus).start))


def _by_agent(samples: Sequence[Sample]) -> dict[str, list[Sample]]:
    grouped: dict[str, list[Sample]] = {}
    for sample in samples:
        grouped.setdefault(sample.agent_id, []).append(sample)
    return grouped


def _prompt_limit(schedule: SftSettings | DpoSettings | GrpoSettings) -> int:
    return schedule.prompt_tokens if isinstance(schedule, GrpoSettings) else int(schedule.max_length * _PROMPT_SHARE)


_LEAST = {"judge": 1.0, "similarity": 0.0}


@dataclass(frozen=True)
class _BaseAnswer:
    lesson: Lesson

    @property
    def agent_id(self) -> str:
        return self.lesson.agent_id

    async def run(self, services: Services, caller: Caller) -> str | None:
        # An answer that was cut off, or that echoes its prompt, is as good to reject as any other.
        answer = await caller.call("writer", f"rejected:{self.lesson.sample_id}", self.lesson.prompt)
        return answer.text.strip() if answer.outcome in (Outcome.OK, Outcome.TRUNCATED) else None


@dataclass(frozen=True)
class _Reward:
    kind: str
    sample: Sample
    text: str

    @property
    def agent_id(self) -> str:
        return self.sample.agent_id

    async def run(self, services: Services, caller: Caller) -> float | None:
        sample = self.sample
        if not self.text:
            return _LEAST[self.kind]
        if self.kind == "similarity":
            truth = Document(f"truth:{sample.sample_id}", sample.truth)
            return (await services.recall.similarities(sample.agent_id, self.text, [truth]))[0]
        scores = await judge(services, caller, sample.view, sample.truth, self.text)
        return None if isinstance(scores, Failure) else fmean(scores.values())


async def with_rejected(engine: Engine, curriculum: Curriculum, lessons: Sequence[Lesson]) -> list[Lesson]:
    """Add the base model's answer to each lesson. One that it fails on, or answers as the user did, is left out."""
    jobs = [_BaseAnswer(lesson) for lesson in lessons]
    answers = await engine.run(curriculum.spec, jobs, seed=curriculum.seed, tick=0)
    pairs = (replace(lesson, rejected=done.value) for lesson, done in zip(lessons, answers, strict=True))
    return [pair for pair in pairs if pair.rejected and pair.rejected != pair.comment]


async def rewards(engine: Engine, curriculum: Curriculum, rate: Rate) -> list[float | None]:
    """Return GRPO's reward for each answer, or None where the judge failed."""
    kind, samples = curriculum.settings.grpo.reward, curriculum.samples
    jobs = [_Reward(kind, samples[id_], text) for id_, text in zip(rate.sample_ids, rate.texts, strict=True)]
    return [done.value for done in await engine.run(curriculum.spec, jobs, seed=curriculum.seed, tick=1 + rate.step)]
