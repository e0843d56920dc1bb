"""Takes a scenario to a folder of adapters, or to JSONL sets for training elsewhere, which need no extra.

The jobs that train run as Ray tasks, or one at a time in this process.
"""

import asyncio
import logging
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any

import orjson
import polars as pl

from agents.draws import digest
from agents.models.local.weights import ChatTemplate, fetch_weights, require_training, weights_hash
from agents.persona.adapters import AdapterSet, Learnt
from agents.settings.instruments import EmbeddingSettings
from agents.settings.model import ModelSettings
from sim.engine.inputs import StudyInputs
from sim.engine.ray_start import connected
from sim.engine.settings import EngineSettings
from sim.engine.start import OneOffJobs
from sim.engine.tasks import together
from sim.installation import __version__
from sim.training.curriculum import Course, Curriculum, Files, Fitted, Lesson, Rate, Stepped, Tell
from sim.training.folder import MANIFEST, TrainingFolder, write_set
from sim.training.settings import TrainingScenario
from storage.config.base import identity
from storage.errors import InputError
from storage.files import register_run, replacing
from storage.run_folder import JOURNAL, held

_OF_METHODS = ("methods", "sft", "dpo", "grpo")
_LIBRARIES = ("trl", "peft", "transformers", "torch")
_JUDGE_TRIES = 4

log = logging.getLogger("threadsim")

_Runner = Callable[[Callable[[Tell], Fitted], Callable[[Any], Coroutine[Any, Any, Any]]], Awaitable[Fitted]]
"""Runs a job, and passes its messages to the function that answers them."""


def train(settings: TrainingScenario, out: Path) -> pl.DataFrame:
    """Train a scenario's adapters, or those of them that `out` lacks, and return the table `training`."""
    require_training()
    curriculum = Curriculum(StudyInputs(settings))
    weights = _base_weights(curriculum)
    log.info(
        "Training on %s users. Skipped: %s with fewer than %s train samples.",
        *(f"{n:,}" for n in (len(curriculum.pupils), curriculum.skipped, settings.training.min_samples)),
    )
    courses = {method: list(curriculum.courses(method)) for method in settings.training.methods}
    folder = TrainingFolder(out)
    with held(out, MANIFEST, "training"):
        folder.describe(
            _identity(curriculum, weights),
            users=len(curriculum.pupils),
            skipped_users=curriculum.skipped,
            scenario=settings.model_dump(mode="json", exclude_unset=True),
            versions={"threadsim": __version__, **{name: metadata.version(name) for name in _LIBRARIES}},
        )
        if left := [course for own in courses.values() for course in own if not folder.result(course)]:
            curriculum.check_models({course.method for course in left})
            with _workers(settings.engine) as (runner, slots):
                driver = partial(_Driver, curriculum, folder, runner, min(slots, len(left)))
                curriculum.with_engine(out / JOURNAL, lambda one_off: driver(one_off).run(left))
        for method, own in courses.items():
            if not (users := list(_learnt(curriculum, folder, own))):
                raise InputError(f"model: it gave {method} no usable answer to reject. Check it with a small `run`.")
            write_set(AdapterSet(out / method, curriculum.base_model, weights, users), settings.training.rank)
        return folder.write_table()


def _base_weights(curriculum: Curriculum) -> str:
    try:
        folder = fetch_weights(curriculum.base_model)
    except InputError as error:
        if curriculum.scenario.model.provider == "local":
            raise
        raise InputError(
            f"{error} Training needs the weights behind a server's model: name them in `model.tokenizer`."
        ) from None
    if not ChatTemplate(folder).end:
        raise InputError(f"The model '{curriculum.base_model}' has no token that ends an answer. Choose another.")
    return weights_hash(folder)


def _identity(curriculum: Curriculum, weights: str) -> dict[str, dict[str, Any]]:
    """Return what shapes all adapters, and what shapes each method's. Methods can be added to a folder."""
    scenario, settings = curriculum.scenario, curriculum.settings
    common = {k: v for k, v in identity(settings, "training").items() if k.split(".")[1] not in _OF_METHODS}
    rewarder = scenario.models["judge"] if settings.grpo.reward == "judge" else scenario.embeddings
    lessons = curriculum.lessons(list(curriculum.samples.values()))
    content = f"{digest(*(repr(lesson) for lesson in lessons)):x}"
    return {
        "all": {**common, "seeds": curriculum.seed, "the weights' hash": weights, "the samples' hash": content},
        "sft": identity(settings.sft, "training.sft"),
        "dpo": identity(settings.dpo, "training.dpo") | identity(_unlabelled(scenario.models["writer"]), "model"),
        "grpo": identity(settings.grpo, "training.grpo") | identity(_unlabelled(rewarder), "the reward's model"),
    }


def _unlabelled(model: ModelSettings | EmbeddingSettings) -> ModelSettings | EmbeddingSettings:
    """A local model's label comes from its weights, whose hash a folder of adapters holds already."""
    return model.model_copy(update={"label": None}) if model.provider == "local" else model


def _learnt(curriculum: Curriculum, folder: TrainingFolder, courses: Iterable[Course]) -> Iterator[Learnt]:
    """Yield what each finished adapter has learnt of each user."""
    for course in courses:
        if result := folder.result(course):
            trained = set(result["sample_ids"])
            for pupil, samples in curriculum.pupils.items():
                if ids := [sample.sample_id for sample in samples if sample.sample_id in trained]:
                    yield Learnt(result["adapter"], course.name, ids, curriculum.spec.cast[pupil].name)


@dataclass
class _Driver:
    """Hands out the jobs, answers them, and is the folder's only writer."""

    curriculum: Curriculum
    folder: TrainingFolder
    runner: _Runner
    at_once: int
    one_off: OneOffJobs
    rated: int = 0
    unrated: int = 0

    async def run(self, courses: Sequence[Course]) -> None:
        """Train each course's adapter, and store it."""
        slots, bars = asyncio.Semaphore(self.at_once), self.one_off.bars
        bar = bars.add_task("Adapters", total=len(courses))

        async def one(course: Course) -> None:
            if course.method == "dpo":
                course = await self._paired(course)
            if course.lessons:
                async with slots:
                    await self._fit(course)
            bars.advance(bar)

        await together(map(one, courses))
        if self.unrated:
            log.warning("The judge failed on %s answers, which moved no weight.", f"{self.unrated:,}")

    async def _paired(self, course: Course) -> Course:
        pairs = await self.curriculum.with_rejected(self.one_off, course.lessons)
        if lost := len(course.lessons) - len(pairs):
            ending = "" if pairs else ", so it gets no adapter"
            log.warning("dpo %s: the base model gave nothing to reject for %s samples%s.", course.name, lost, ending)
        return replace(course, lessons=pairs)

    async def _fit(self, course: Course) -> None:
        bars = self.one_off.bars
        bar = bars.add_task(f"Steps of {course.method} {course.name}", total=course.steps)

        async def answer(message: Stepped | Rate) -> list[float | None] | None:
            if isinstance(message, Rate):
                return await self._rewards(message)
            bars.update(bar, completed=message.steps)
            if message.checkpoint:
                self.folder.keep_checkpoint(course, message.checkpoint)
            return None

        job = partial(_fit, course, self.folder.checkpoint(course), self.at_once)
        self.folder.keep_adapter(course, await self.runner(job, answer))
        bars.remove_task(bar)
        log.info("Trained %s %s.", course.method, course.name)

    async def _rewards(self, rate: Rate) -> list[float | None]:
        found = await self.curriculum.rewards(self.one_off, rate)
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


def write_sets(scenario: TrainingScenario, out: Path, journal: Path) -> list[Path]:
    """Write `sft.jsonl` and `preference.jsonl` into a folder, in TRL's conversational forms, and return their paths.

    The base model is asked for each rejected answer that the journal lacks.
    """
    curriculum = Curriculum(StudyInputs(scenario))
    curriculum.check_models(["dpo"])
    samples = list(curriculum.samples.values())
    out.mkdir(parents=True, exist_ok=True)
    register_run(out)
    sft = _write(out / "sft.jsonl", curriculum.lessons(samples, "sft"))
    lessons = curriculum.lessons(samples, "dpo")
    pairs = curriculum.with_engine(journal, partial(curriculum.with_rejected, lessons=lessons))
    log.info(
        "%s samples and %s pairs, of %s users. Skipped: %s users with too few samples.",
        *(f"{count:,}" for count in (len(samples), len(pairs), len(curriculum.pupils), curriculum.skipped)),
    )
    return [sft, _write(out / "preference.jsonl", pairs)]


def _write(path: Path, lessons: Iterable[Lesson]) -> Path:
    with replacing(path) as scratch, scratch.open("wb") as stream:
        for lesson in lessons:
            pair = {"chosen": lesson.comment, "rejected": lesson.rejected}
            said = pair if lesson.rejected else {"completion": lesson.comment}
            answers = {key: [{"role": "assistant", "content": text}] for key, text in said.items()}
            line = {"sample_id": lesson.sample_id, "agent_id": lesson.agent_id, "prompt": lesson.prompt, **answers}
            stream.write(orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE))
    return path
