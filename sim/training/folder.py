"""The folder that `train` writes.

An adapter's folder is written under another name and renamed once, so it is there whole or not at all. Its
unfinished job has one checkpoint, which the next replaces.
"""

import math
import shutil
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any, get_args

import polars as pl

from agents.persona.adapters import WEIGHTS, AdapterSet
from sim.training.curriculum import Course, Files, Fitted, write_files
from sim.training.settings import Method
from storage.config.base import differences
from storage.errors import InputError
from storage.files import content_hash, read_manifest, replacing, write_manifest
from storage.schemas.studies import TRAINING
from storage.tables import Row, codebook

FORMAT_VERSION = 1
MANIFEST = "training.json"
_RESULT = "result.json"
_UNFINISHED = ".unfinished"
_METHODS = get_args(Method)
_VLLM_RANKS = (8, 16, 32, 64, 128, 256, 320, 512)


@dataclass(frozen=True)
class TrainingFolder:
    """A training folder that this process has to itself."""

    path: Path

    def describe(self, identity: Mapping[str, Any], **fields: Any) -> None:
        """Write `training.json`, unless work in the folder was done with other settings."""
        begun = [m for m in _METHODS if (self.path / m).exists() or any((self.path / _UNFINISHED).glob(f"{m}-*"))]
        if begun:
            earlier = read_manifest(self.path / MANIFEST, newest=FORMAT_VERSION)["identity"]
            changed = [line for part in ("all", *begun) for line in differences(earlier[part], identity[part])]
            if changed:
                raise InputError(
                    f"{self.path} holds adapters of other settings: {'; '.join(changed[:5])}. "
                    "Name a new folder with --out."
                )
        write_manifest(self.path / MANIFEST, {"format_version": FORMAT_VERSION, **fields, "identity": identity})

    def result(self, course: Course) -> Row | None:
        """Return an adapter's row of the table and its `sample_ids`, if it is finished."""
        file = self.path / course.method / course.name / _RESULT
        return read_manifest(file, newest=FORMAT_VERSION) if file.exists() else None

    def checkpoint(self, course: Course) -> Files | None:
        """Return a job's last checkpoint. One that is damaged costs only the time to start again."""
        try:
            with zipfile.ZipFile(self._checkpoint(course)) as archive:
                return {Path(name).name: archive.read(name) for name in archive.namelist()}
        except (FileNotFoundError, zipfile.BadZipFile):
            return None

    def keep_checkpoint(self, course: Course, files: Files) -> None:
        """Store a job's checkpoint in place of its last."""
        (self.path / _UNFINISHED).mkdir(exist_ok=True)
        with replacing(self._checkpoint(course)) as scratch, zipfile.ZipFile(scratch, "w") as archive:
            for name, content in files.items():
                archive.writestr(name, content)

    def keep_adapter(self, course: Course, fitted: Fitted) -> None:
        """Store a finished adapter, drop its checkpoint, and bring the table up to date."""
        scratch = self.path / _UNFINISHED / "writing"
        shutil.rmtree(scratch, ignore_errors=True)
        write_files(fitted.files, scratch)
        name = f"{course.method}-{course.name}-{content_hash(scratch / WEIGHTS)}"
        write_manifest(
            scratch / _RESULT, {"format_version": FORMAT_VERSION, "adapter": name, **_result(course, fitted)}
        )
        (self.path / course.method).mkdir(exist_ok=True)
        target = self.path / course.method / course.name
        shutil.rmtree(target, ignore_errors=True)
        scratch.rename(target)
        self._checkpoint(course).unlink(missing_ok=True)
        self.write_table()

    def write_table(self) -> pl.DataFrame:
        """Write `training.parquet` from the adapters that are finished, and return it."""
        files = [
            file
            for method in _METHODS
            for file in sorted(self.path.glob(f"{method}/*/{_RESULT}"), key=lambda f: (len(f.parent.name), f))
        ]
        table = TRAINING.frame([read_manifest(file, newest=FORMAT_VERSION) for file in files])
        with replacing(self.path / f"{TRAINING.name}.parquet") as scratch:
            table.write_parquet(scratch)
        (self.path / "codebook.md").write_text(codebook([TRAINING]), encoding="utf-8")
        return table

    def _checkpoint(self, course: Course) -> Path:
        return self.path / _UNFINISHED / f"{course.method}-{course.name}.zip"


def write_set(adapters: AdapterSet, rank: int) -> None:
    """Make a method's folder one that a scenario can name, with the arguments that have vLLM serve it from there."""
    modules = sorted({f"{user.name}={user.folder}" for user in adapters.users})
    most = next((allowed for allowed in _VLLM_RANKS if allowed >= rank), rank)
    (adapters.path / "vllm.txt").write_text(
        f"--enable-lora --max-lora-rank {most} --lora-modules {' '.join(modules)}\n"
    )
    adapters.write()


def _result(course: Course, fitted: Fitted) -> Row:
    quarter = max(1, len(fitted.curve) // 4)
    return {
        "agent_id": course.agent_id,
        "method": course.method,
        "samples": len(course.lessons),
        "steps": fitted.steps,
        "heldout_samples": len(course.heldout),
        "heldout_loss_before": fitted.heldout_loss_before,
        "heldout_loss_after": fitted.heldout_loss_after,
        "objective_first": _mean(fitted.curve[:quarter]),
        "objective_last": _mean(fitted.curve[-quarter:]),
        "sample_ids": [lesson.sample_id for lesson in course.lessons],
    }


def _mean(values: Sequence[float]) -> float | None:
    finite = [value for value in values if math.isfinite(value)]
    return fmean(finite) if finite else None
