"""The model calls that training needs. They go through the engine, and so through the journal."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from agents.models.asking import Failure
from agents.models.caller import Caller
from agents.retrieval.recall import Document
from agents.services import Services
from agents.training.course import Lesson, Rate
from sim.engine.engine import Engine
from sim.samples.heldout import Sample
from sim.samples.judge import judge
from sim.training.curriculum import Curriculum
from storage.journal import Outcome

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
