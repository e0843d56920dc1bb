"""Runs the training jobs, as Ray tasks or one at a time in this process, and answers them."""

import asyncio
import logging
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from rich.progress import Progress

from sim.engine.engine import Engine
from sim.engine.ray_start import connected
from sim.engine.settings import EngineSettings
from sim.engine.tasks import together
from sim.training.course import Checkpoint, Course, Files, Fitted, Rate, Stepped, Tell
from sim.training.curriculum import Curriculum
from sim.training.folder import TrainingFolder, folder_name
from storage.errors import InputError
from storage.run_folder import JOURNAL

_JUDGE_TRIES = 4

log = logging.getLogger("threadsim")

_Runner = Callable[[Callable[[Tell], Fitted], Callable[[Any], Coroutine[Any, Any, Any]]], Awaitable[Fitted]]
"""Runs a job, and passes its messages to the function that answers them."""


def train_all(curriculum: Curriculum, folder: TrainingFolder, jobs: Sequence[tuple[str | None, Course]]) -> None:
    """Train the adapter of each agent's course, and store it. An agent of None stands for all."""
    with _workers(curriculum.scenario.engine) as (runner, slots):
        curriculum.with_engine(
            folder.path / JOURNAL,
            lambda engine, bars: _Driver(curriculum, folder, engine, runner, bars, min(slots, len(jobs))).run(jobs),
        )


@dataclass
class _Driver:
    """Hands out the jobs, answers them, and is the folder's only writer."""

    curriculum: Curriculum
    folder: TrainingFolder
    engine: Engine
    runner: _Runner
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
        pairs = await self.curriculum.with_rejected(self.engine, course.lessons)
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

        job = partial(_fit, course, self.folder.checkpoint(course.method, agent_id), self.at_once)
        self.folder.keep_adapter(agent_id, course, await self.runner(job, answer))
        self.bars.remove_task(bar)
        log.info("Trained %s %s.", course.method, folder_name(agent_id))

    async def _rewards(self, rate: Rate) -> list[float | None]:
        found = await self.curriculum.rewards(self.engine, rate)
        failed = found.count(None)
        self.rated += sum(bool(text) for text in rate.texts) - failed
        self.unrated += failed
        if not self.rated and self.unrated >= _JUDGE_TRIES:
            raise InputError(
                f"roles.judge: '{self.curriculum.spec.models['judge'].name}' gave no usable score for any of "
                f"{self.unrated} answers. Name another judge, or set `training.grpo.reward: similarity`."
            )
        return found


@contextmanager
def _workers(settings: EngineSettings) -> Iterator[tuple[_Runner, int]]:
    """Start the workers that `engine` asks for. Yield how to run a job, and how many may run at a time."""
    if settings.shards == 0:
        yield _in_thread, 1
        return
    with connected(settings.address):
        from sim.engine.ray_tasks import RayTasks

        with closing(RayTasks(settings.shards or 2)) as tasks:
            yield tasks.run, tasks.slots


async def _in_thread(job: Callable[[Tell], Fitted], answer: Callable[[Any], Coroutine[Any, Any, Any]]) -> Fitted:
    loop, abandoned = asyncio.get_running_loop(), threading.Event()

    def tell(message: Any) -> Any:
        if abandoned.is_set():
            raise asyncio.CancelledError
        return asyncio.run_coroutine_threadsafe(answer(message), loop).result()

    try:
        return await asyncio.to_thread(job, tell)
    finally:
        abandoned.set()


def _fit(course: Course, checkpoint: Files | None, sharers: int, tell: Tell) -> Fitted:
    from sim.training.fitting import fit  # So that torch is imported only where the job runs.

    return fit(course, checkpoint, sharers, tell)
