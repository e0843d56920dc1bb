"""Takes a scenario to a folder of adapters, or to JSONL sets for training elsewhere, which need no extra."""

import logging
from collections.abc import Iterable, Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

import orjson
import polars as pl

from agents.draws import digest
from agents.models.chat import Message
from agents.models.local.weights import ChatTemplate, fetch_weights, require_training, weights_hash
from agents.persona.adapters import AdapterSet, Learnt
from agents.retrieval.embeddings import fetch_embedder
from agents.settings.instruments import EmbeddingSettings
from agents.settings.model import ModelSettings
from sim.engine.inputs import StudyInputs
from sim.installation import __version__
from sim.training.course import Lesson
from sim.training.curriculum import Curriculum
from sim.training.driver import train_all
from sim.training.folder import MANIFEST, TrainingFolder, folder_name, write_set
from sim.training.settings import Method, TrainingScenario
from storage.config.base import identity
from storage.errors import InputError
from storage.files import register_run, replacing
from storage.run_folder import held

_OF_METHODS = ("methods", "sft", "dpo", "grpo")

log = logging.getLogger("threadsim")


def train(settings: TrainingScenario, out: Path) -> pl.DataFrame:
    """Train a scenario's adapters, or those of them that `out` lacks, and return the table `training`."""
    require_training()
    curriculum = Curriculum(StudyInputs(settings))
    weights = _base_weights(curriculum)
    log.info(
        "Training on %s users. Skipped: %s with fewer than %s train samples.",
        *(f"{n:,}" for n in (len(curriculum.pupils), curriculum.skipped, settings.training.min_samples)),
    )
    courses = {method: curriculum.courses(method) for method in settings.training.methods}
    folder = TrainingFolder(out)
    with held(out, MANIFEST, "training"):
        folder.describe(_identity(curriculum, weights), **_description(curriculum))
        left = [(a, c) for method, own in courses.items() for a, c in own.items() if not folder.result(method, a)]
        if left:
            _check_models(curriculum, {course.method for _, course in left})
            train_all(curriculum, folder, left)
        for method, own in courses.items():
            _publish(curriculum, folder, method, own, weights)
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


def _check_models(curriculum: Curriculum, methods: set[Method]) -> None:
    """Check only the models that will be called, so that SFT needs no server to be up."""
    spec, reward = curriculum.spec, curriculum.settings.grpo.reward if "grpo" in methods else None
    if "dpo" in methods:
        curriculum.check_model("writer")
    if reward == "judge":
        curriculum.check_model("judge")
    if reward == "similarity" and spec.embeddings.provider == "local":
        fetch_embedder(spec.embeddings.name)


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


def _description(curriculum: Curriculum) -> dict[str, Any]:
    libraries = {name: metadata.version(name) for name in ("trl", "peft", "transformers", "torch")}
    return {
        "users": len(curriculum.pupils),
        "skipped_users": curriculum.skipped,
        "scenario": curriculum.scenario.model_dump(mode="json", exclude_unset=True),
        "versions": {"threadsim": __version__, **libraries},
    }


def _publish(
    curriculum: Curriculum, folder: TrainingFolder, method: Method, agent_ids: Iterable[str | None], weights: str
) -> None:
    users = [user for agent_id in agent_ids for user in _learnt(curriculum, folder, method, agent_id)]
    if not users:
        raise InputError(f"model: it gave no usable answer for {method} to reject. Check it with a small `run`.")
    write_set(AdapterSet(folder.path / method, curriculum.base_model, weights, users), curriculum.settings.rank)


def _learnt(curriculum: Curriculum, folder: TrainingFolder, method: Method, agent_id: str | None) -> list[Learnt]:
    if not (result := folder.result(method, agent_id)):
        return []
    trained = set(result["sample_ids"])
    return [
        Learnt(result["adapter"], folder_name(agent_id), ids, pupil.persona.name)
        for pupil in curriculum.pupils
        if (ids := [sample.sample_id for sample in pupil.train if sample.sample_id in trained])
    ]


def write_sets(scenario: TrainingScenario, out: Path, journal: Path) -> list[Path]:
    """Write `sft.jsonl` and `preference.jsonl` into a folder, in TRL's conversational forms, and return their paths.

    The base model is asked for each rejected answer that the journal lacks.
    """
    curriculum = Curriculum(StudyInputs(scenario))
    curriculum.check_model("writer")
    samples = list(curriculum.samples.values())
    out.mkdir(parents=True, exist_ok=True)
    register_run(out)
    sft = _write(out / "sft.jsonl", curriculum.lessons(samples, "sft"))
    lessons = curriculum.lessons(samples, "dpo")
    pairs = curriculum.with_engine(journal, lambda engine, _: curriculum.with_rejected(engine, lessons))
    log.info(
        "%s samples and %s pairs, of %s users. Skipped: %s users with too few samples.",
        *(f"{count:,}" for count in (len(samples), len(pairs), len(curriculum.pupils), curriculum.skipped)),
    )
    return [sft, _write(out / "preference.jsonl", pairs)]


def _write(path: Path, lessons: Iterable[Lesson]) -> Path:
    with replacing(path) as scratch, scratch.open("wb") as stream:
        stream.writelines(orjson.dumps(_line(lesson), option=orjson.OPT_APPEND_NEWLINE) for lesson in lessons)
    return path


def _line(lesson: Lesson) -> Mapping[str, Any]:
    said = {"completion": lesson.comment}
    if lesson.rejected is not None:
        said = {"chosen": lesson.comment, "rejected": lesson.rejected}
    answers = {key: [Message(role="assistant", content=text)] for key, text in said.items()}
    return {"sample_id": lesson.sample_id, "agent_id": lesson.agent_id, "prompt": lesson.prompt, **answers}
