"""Runs the training jobs, and answers them."""

import asyncio
import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from rich.progress import Progress

from agents.training.course import Checkpoint, Course, Rate, Stepped
from sim.engine.engine import Engine
from sim.engine.start import with_engine
from sim.engine.tasks import together
from sim.scenario.engine import EngineSettings
from sim.training.curriculum import Curriculum
from sim.training.folder import TrainingFolder, folder_name
from sim.training.jobs import rewards, with_rejected
from sim.training.workers import Workers, fit_job, open_workers
from storage.errors import InputError
from storage.run_folder import JOURNAL

_JUDGE_TRIES = 4

log = logging.getLogger("threadsim")


def train_all(curriculum: Curriculum, folder: TrainingFolder, jobs: Sequence[tuple[str | None, Course]]) -> None:
    """Train the adapter of each agent's course, and store it. An agent of None stands for all."""
    guard = curriculum.guard()
    with open_workers(curriculum.scenario.engine) as workers:

        async def work(engine: Engine, bars: Progress) -> None:
            driver = _Driver(curriculum, folder, engine, workers, bars, min(workers.slots, len(jobs)))
            await driver.run(jobs)

        # The calls are few beside the training, so they need no shards.
        with_engine(work, EngineSettings(shards=0), folder.path / JOURNAL, guard=guard)


@dataclass
class _Driver:
    """Hands out the jobs, answers them, and is the folder's only writer."""

    curriculum: Curriculum
    folder: TrainingFolder
    engine: Engine
    workers: Workers
    bars: Progress
    at_once: int
    rated: int = 0
    unrated: int = 0

    async def run(self, jobs: Sequence[tuple[str | None, Course]]) -> None:
        slots, bar = asyncio.Semaphore(self.at_once), self.bars.add_task("Adapters", total=len(jobs))

        async def one(agent_id: str | None, course: Course) -> None:
            if course.method == "dpo":
                course = await self._paired(agent_id, course)
            if course.lessons:
                async with slots:
                    await self._fit(agent_id, course)
            self.bars.advance(bar)

        await together(one(*job) for job in jobs)
        if self.unrated:
            log.warning("The judge failed on %s answers, which moved no weight.", f"{self.unrated:,}")

    async def _paired(self, agent_id: str | None, course: Course) -> Course:
        pairs = await with_rejected(self.engine, self.curriculum, course.lessons)
        if lost := len(course.lessons) - len(pairs):
            ending = "" if pairs else ", so it gets no adapter"
            log.warning(
                "dpo %s: the base model gave nothing to reject for %s samples%s.", folder_name(agent_id), lost, ending
            )
        return replace(course, lessons=pairs)

    async def _fit(self, agent_id: str | None, course: Course) -> None:
        bar = self.bars.add_task(f"Steps of {course.method} {folder_name(agent_id)}", total=course.steps)

        async def answer(message: Stepped | Checkpoint | Rate) -> list[float | None] | None:
            match message:
                case Stepped(steps):
                    self.bars.update(bar, completed=steps)
                case Checkpoint(files):
                    self.folder.keep_checkpoint(course.method, agent_id, files)
                case Rate():
                    return await self._rewards(message)
            return None

        job = partial(fit_job, course, self.folder.checkpoint(course.method, agent_id), self.at_once)
        self.folder.keep_adapter(agent_id, course, await self.workers.run(job, answer))
        self.bars.remove_task(bar)
        log.info("Trained %s %s.", course.method, folder_name(agent_id))

    async def _rewards(self, rate: Rate) -> list[float | None]:
        found = await rewards(self.engine, self.curriculum, rate)
        failed = found.count(None)
        self.rated += sum(bool(text) for text in rate.texts) - failed
        self.unrated += failed
        if not self.rated and self.unrated >= _JUDGE_TRIES:
            raise InputError(
                f"roles.judge: '{self.curriculum.stage.models['judge'].name}' gave no usable score for any of "
                f"{self.unrated} answers. Name another judge, or set `training.grpo.reward: similarity`."
            )
        return found
