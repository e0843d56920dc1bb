"""Runs the training jobs, as Ray tasks or one at a time in this process, and answers them."""

import asyncio
import logging
import threading
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

from rich.progress import Progress

from agents.training.course import Checkpoint, Course, Files, Fitted, Rate, Stepped, Tell
from sim.engine.engine import Engine
from sim.engine.ray_start import connected
from sim.engine.settings import EngineSettings
from sim.engine.start import with_engine
from sim.engine.tasks import together
from sim.training.curriculum import Curriculum, rewards, with_rejected
from sim.training.folder import TrainingFolder, folder_name
from storage.errors import InputError
from storage.run_folder import JOURNAL

Answerer = Callable[[Any], Awaitable[Any]]


class Workers(Protocol):
    """Runs up to `slots` jobs at a time."""

    slots: int

    async def run(self, job: Callable[[Tell], Fitted], answer: Answerer) -> Fitted:
        """Run a job, whose messages go to `answer`."""


def fit_job(course: Course, checkpoint: Files | None, sharers: int, tell: Tell) -> Fitted:
    """Call `fit`, so that torch is imported only where the job runs."""
    from agents.training.fitting import fit

    return fit(course, checkpoint, sharers, tell)


class _Thread:
    slots = 1

    async def run(self, job: Callable[[Tell], Fitted], answer: Answerer) -> Fitted:
        loop, abandoned = asyncio.get_running_loop(), threading.Event()

        async def answered(message: Any) -> Any:
            return await answer(message)

        def tell(message: Any) -> Any:
            if abandoned.is_set():
                raise asyncio.CancelledError
            return asyncio.run_coroutine_threadsafe(answered(message), loop).result()

        try:
            return await asyncio.to_thread(job, tell)
        finally:
            abandoned.set()


@contextmanager
def open_workers(settings: EngineSettings) -> Iterator[Workers]:
    """Start the workers that `engine` asks for, and stop them afterwards."""
    if settings.shards == 0:
        yield _Thread()
        return
    with connected(settings.address):
        from sim.engine.ray_tasks import RayTasks

        with closing(RayTasks(settings.shards or 2)) as tasks:
            yield tasks


_JUDGE_TRIES = 4

log = logging.getLogger("threadsim")


def train_all(curriculum: Curriculum, folder: TrainingFolder, jobs: Sequence[tuple[str | None, Course]]) -> None:
    """Train the adapter of each agent's course, and store it. An agent of None stands for all."""
    guard = curriculum.guard()
    with open_workers(curriculum.scenario.engine) as workers:

        async def work(engine: Engine, bars: Progress) -> None:
            driver = _Driver(curriculum, folder, engine, workers, bars, min(workers.slots, len(jobs)))
            await driver.run(jobs)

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
                f"roles.judge: '{self.curriculum.spec.models['judge'].name}' gave no usable score for any of "
                f"{self.unrated} answers. Name another judge, or set `training.grpo.reward: similarity`."
            )
        return found
