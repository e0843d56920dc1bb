"""Writes the SFT and preference sets as JSONL, for training elsewhere. It needs no extra of its own."""

import logging
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import orjson
from rich.progress import Progress

from agents.models.chat import Message
from agents.training.course import Lesson
from sim.engine.checks import check_models
from sim.engine.engine import Engine
from sim.engine.start import with_engine
from sim.runtime.inputs import StudyInputs
from sim.scenario.operation import EngineSettings
from sim.training.curriculum import Curriculum, training_scenario
from sim.training.folder import FORMAT_VERSION, MANIFEST
from sim.training.jobs import with_rejected
from storage.files import read_manifest, register_run, replacing
from storage.run import load_run
from storage.run_folder import JOURNAL

log = logging.getLogger("threadsim")


def export_sets(source: Path, out: Path) -> list[Path]:
    """Write `sft.jsonl` and `preference.jsonl` into a folder, in TRL's conversational forms, and return their paths.

    Args:
        source: A scenario's file, a folder that `train` wrote, or a run's folder.
        out: Where to write. The base model is asked for each rejected answer that the journal lacks: a training
            folder's own, or else one that is kept here.
    """
    trained = (source / MANIFEST).is_file()
    curriculum = Curriculum(StudyInputs(training_scenario(_scenario(source), None)))
    check_models([curriculum.spec_of("writer")])
    samples = list(curriculum.samples.values())
    out.mkdir(parents=True, exist_ok=True)
    register_run(out)
    sft = _write(out / "sft.jsonl", curriculum.lessons(samples, "sft"))
    pairs = _pairs(curriculum, curriculum.lessons(samples, "dpo"), source / JOURNAL if trained else out / f".{JOURNAL}")
    log.info(
        "%s samples and %s pairs, of %s users. Skipped: %s users with too few samples.",
        *(f"{count:,}" for count in (len(samples), len(pairs), len(curriculum.pupils), curriculum.skipped)),
    )
    return [sft, _write(out / "preference.jsonl", pairs)]


def _scenario(source: Path) -> Any:
    if (source / MANIFEST).is_file():
        return read_manifest(source / MANIFEST, newest=FORMAT_VERSION)["scenario"]
    return load_run(source).info["scenario"] if source.is_dir() else source


def _pairs(curriculum: Curriculum, lessons: list[Lesson], journal: Path) -> list[Lesson]:
    async def work(engine: Engine, bars: Progress) -> list[Lesson]:
        return await with_rejected(engine, curriculum, lessons)

    return with_engine(work, EngineSettings(shards=0), journal, guard=curriculum.guard())


def _write(path: Path, lessons: Iterable[Lesson]) -> Path:
    with replacing(path) as scratch, scratch.open("wb") as stream:
        stream.writelines(orjson.dumps(_line(lesson), option=orjson.OPT_APPEND_NEWLINE) for lesson in lessons)
    return path


def _line(lesson: Lesson) -> Mapping[str, Any]:
    said = (
        {"completion": lesson.comment}
        if lesson.rejected is None
        else {"chosen": lesson.comment, "rejected": lesson.rejected}
    )
    answers = {key: [Message(role="assistant", content=text)] for key, text in said.items()}
    return {"sample_id": lesson.sample_id, "agent_id": lesson.agent_id, "prompt": lesson.prompt, **answers}
