"""Who is trained on what: each user's samples, behind the prompts that the simulation would show.

Its model calls go through the engine, and so through the journal. The records here are what passes between the driver
and a job that trains one adapter, which needs no disk of the driver's.
"""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import ceil
from pathlib import Path
from random import Random
from statistics import fmean
from typing import Any, TypeAlias

import polars as pl

from agents.draws import digest
from agents.models import Message
from agents.models.asking import Failure
from agents.models.caller import Caller
from agents.persona.adapters import base_model
from agents.persona.cast import Cast
from agents.prompts.builder import PromptBuilder
from agents.retrieval.embeddings import fetch_embedder
from agents.retrieval.recall import Document
from agents.services import Services
from agents.settings.mind import NO_MIND
from agents.settings.model import Role
from sim.engine.budget import Budget
from sim.engine.checks import check_models
from sim.engine.inputs import StudyInputs
from sim.engine.jobs import Result, Work
from sim.engine.settings import EngineSettings
from sim.engine.start import OneOffJobs, with_engine
from sim.forum.site.timeline import Clock, date
from sim.studies.imitation.metrics import judge
from sim.studies.imitation.samples import Sample, divided, known_part, load_samples
from sim.training.settings import Method, Schedule, TrainingScenario
from storage.corpus import Corpus
from storage.errors import InputError
from storage.journal import Outcome

Files: TypeAlias = Mapping[str, bytes]
"""The content of a flat folder, by file name."""
_PROMPT_SHARE = 0.75
_LEAST_REWARD = {"judge": 1.0, "similarity": 0.0}


@dataclass(frozen=True)
class Lesson:
    """A sample: the prompt that the simulation would show, and what the user wrote."""

    sample_id: str
    agent_id: str
    prompt: list[Message]
    comment: str
    rejected: str | None = None
    """For DPO: what the base model wrote."""


@dataclass(frozen=True)
class Course:
    """All that shapes one adapter."""

    method: Method
    schedule: Schedule
    base_model: str
    rank: int
    alpha: int
    seed: int
    lessons: Sequence[Lesson]
    heldout: Sequence[Lesson]
    agent_id: str | None = None
    """Whose adapter it is; None for the one that all share."""

    @property
    def name(self) -> str:
        """The name of the adapter's folder."""
        return self.agent_id or "shared"

    @property
    def batch_size(self) -> int:
        """The samples of one optimiser step."""
        return min(self.schedule.batch_size, len(self.lessons))

    @property
    def steps(self) -> int:
        """The number of optimiser steps."""
        whole = self.schedule.epochs * ceil(len(self.lessons) / self.batch_size)
        return min(whole, self.schedule.max_steps or whole)


@dataclass(frozen=True)
class Stepped:
    """Tells how many optimiser steps are done."""

    steps: int
    checkpoint: Files | None = None
    """Now and then, all that is needed to go on from there."""


@dataclass(frozen=True)
class Rate:
    """Asks for the reward of answers. The reply has a number for each, or None where it could not be had."""

    step: int
    sample_ids: Sequence[str]
    texts: Sequence[str]


Tell: TypeAlias = Callable[[Stepped | Rate], Any]
"""Sends a message to the driver, and waits for its reply."""


@dataclass(frozen=True)
class Fitted:
    """A trained adapter."""

    files: Files
    steps: int
    heldout_loss_before: float | None
    heldout_loss_after: float | None
    curve: Sequence[float]
    """What the method works on, at each step: the loss, the preference margin or the reward."""


def write_files(files: Files, folder: Path) -> Path:
    """Create a folder with the files, and return it."""
    folder.mkdir(parents=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return folder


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
        learnt, self._tested = _by_agent(corpus, train, cast), _by_agent(corpus, unseen, cast)
        least, most = self.settings.min_samples, self.settings.max_samples or 0
        enough = [persona.agent_id for persona in cast.originals if len(learnt[persona.agent_id]) >= least]
        self.pupils = {agent_id: learnt[agent_id][-most:] for agent_id in enough}
        """The samples to train on, of each user who has enough."""
        if not self.pupils:
            raise InputError(
                f"training.min_samples: no user of the population has {least} samples in the train split; "
                f"the most is {max(map(len, learnt.values()), default=0)}. Lower it, or bring more data."
            )
        self.skipped = len(authors) - len(self.pupils)
        self.samples = {sample.sample_id: sample for own in self.pupils.values() for sample in own}

    def check_models(self, methods: Collection[Method]) -> None:
        """Check only the models that some methods will call, so that SFT needs no server to be up."""
        spec, reward = self.spec, self.settings.grpo.reward if "grpo" in methods else None
        called: dict[Role, bool] = {"writer": "dpo" in methods, "judge": reward == "judge"}
        check_models([replace(spec, models={"writer": spec.models[role]}) for role in called if called[role]])
        if reward == "similarity" and spec.embeddings.provider == "local":
            fetch_embedder(spec.embeddings.name)

    def with_engine(self, journal: Path, work: Callable[[OneOffJobs], Awaitable[Result]]) -> Result:
        """Do work whose calls are held to the scenario's `budget`. A cut-off answer is no failure here."""
        guard = Budget.of_spending(self.scenario.budget, [self.spec.models["writer"], self.spec.models["judge"]])
        here = EngineSettings(shards=0)
        return with_engine(lambda own, bars: work(OneOffJobs(own, self.spec, bars, self.seed)), here, journal, guard)

    def courses(self, method: Method) -> Iterator[Course]:
        """Yield a method's course for each user, or the one that all share. DPO's lack `rejected` yet."""
        settings, schedule = self.settings, getattr(self.settings, method)
        course = partial(Course, method, schedule, self.base_model, settings.rank, settings.alpha)
        for owner in [None] if settings.shared else self.pupils:
            agent_ids = [owner] if owner else list(self.pupils)
            samples = [sample for agent_id in agent_ids for sample in self.pupils[agent_id]]
            seed = digest(self.seed, samples[0].sample_id) >> 32
            if schedule.max_steps and (needed := schedule.max_steps * schedule.batch_size) < len(samples):
                samples = Random(seed).sample(samples, needed)
            unseen = [sample for agent_id in agent_ids for sample in self._tested[agent_id][: settings.heldout_samples]]
            yield course(seed, self.lessons(samples, method), self.lessons(unseen), owner)

    def lessons(self, samples: Sequence[Sample], method: Method | None = None) -> list[Lesson]:
        """Return samples as lessons, with prompts that also fit a method's limit if one is given."""
        budget = self.spec.models["writer"].prompt_budget
        if method == "grpo":
            budget = min(budget, self.settings.grpo.prompt_tokens)
        elif method:
            budget = min(budget, int(getattr(self.settings, method).max_length * _PROMPT_SHARE))
        builder = PromptBuilder(self.spec.prompts, self.spec.tokenizer, budget)

        def lesson(sample: Sample) -> Lesson:
            persona = self.spec.cast[sample.agent_id]
            mood = None if self.scenario.mind.appraiser == "none" else persona.baseline.in_words()
            prompt = builder.build(persona, (), sample.view, mood)
            return Lesson(sample.sample_id, sample.agent_id, prompt, sample.truth.strip())

        return [lesson(sample) for sample in samples]

    async def with_rejected(self, one_off: OneOffJobs, lessons: Sequence[Lesson]) -> list[Lesson]:
        """Add the base model's answer to each lesson. One that it fails on, or answers as the user did, is left out."""
        jobs = [Work(lesson.agent_id, partial(_base_answer, lesson)) for lesson in lessons]
        answers = await one_off.perform(jobs)
        pairs = (replace(lesson, rejected=answer) for lesson, answer in zip(lessons, answers, strict=True))
        return [pair for pair in pairs if pair.rejected and pair.rejected != pair.comment]

    async def rewards(self, one_off: OneOffJobs, rate: Rate) -> list[float | None]:
        """Return GRPO's reward for each answer, or None where the judge failed."""
        answers = [(self.samples[id_], text) for id_, text in zip(rate.sample_ids, rate.texts, strict=True)]
        jobs = [Work(s.agent_id, partial(_reward, self.settings.grpo.reward, s, text)) for s, text in answers]
        return await one_off.perform(jobs, tick=1 + rate.step)


def _corpora(inputs: StudyInputs[TrainingScenario]) -> tuple[Corpus, Corpus]:
    """Return the corpus, and the part of it that the scenario's study lets personas know."""
    corpus = divided(inputs.corpus, inputs.scenario.imitation)
    if inputs.scenario.study != "forum":
        return corpus, known_part(corpus)
    return corpus, corpus.before(date(Clock.of(inputs.scenario.forum, corpus).start))


def _by_agent(corpus: Corpus, rows: pl.DataFrame, cast: Cast) -> defaultdict[str, list[Sample]]:
    grouped = defaultdict(list)
    for sample in load_samples(corpus, rows["sample_id"].to_list(), cast):
        grouped[sample.agent_id].append(sample)
    return grouped


async def _base_answer(lesson: Lesson, services: Services, caller: Caller) -> str | None:
    # An answer that was cut off, or that echoes its prompt, is as good to reject as any other.
    answer = await caller.call("writer", f"rejected:{lesson.sample_id}", lesson.prompt)
    return answer.text.strip() if answer.outcome in (Outcome.OK, Outcome.TRUNCATED) else None


async def _reward(kind: str, sample: Sample, text: str, services: Services, caller: Caller) -> float | None:
    if not text:
        return _LEAST_REWARD[kind]
    if kind == "similarity":
        truth = Document(f"truth:{sample.sample_id}", sample.truth)
        return (await services.recall.similarities(sample.agent_id, text, [truth]))[0]
    scores = await judge(sample, text, services, caller)
    return None if isinstance(scores, Failure) else fmean(scores.values())
