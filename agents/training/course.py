"""What passes between the driver and a job that trains one adapter. A job needs no disk of the driver's.

The settings of each way to train an adapter.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import ceil
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import Field

from agents.models.chat import Message
from storage.config.base import Count, Positive, Settings

Method: TypeAlias = Literal["sft", "dpo", "grpo"]


class Schedule(Settings):
    """How long and how fast one method trains."""

    epochs: Count = 3
    """Passes over a user's samples."""
    max_steps: Count | None = None
    """The most optimiser steps for one adapter, where that is fewer than `epochs` would take."""
    learning_rate: Positive = 1e-4
    """The rate of the first step. It falls linearly to zero."""
    batch_size: Count = 4
    """Samples per optimiser step. They are read one at a time, so a larger batch needs no more memory."""


class SftSettings(Schedule):
    """Supervised fine-tuning on the user's comments."""

    max_length: Annotated[int, Field(ge=300)] = 2048
    """The most tokens of a prompt and its comment together. The prompt gets three quarters at most."""


class DpoSettings(Schedule):
    """Direct preference optimisation: the user's comment over the base model's."""

    max_length: Annotated[int, Field(ge=300)] = 768
    """The most tokens of a prompt and an answer together. The prompt gets three quarters at most."""
    beta: Positive = 0.1
    """How closely the adapter is held to the base model."""


class GrpoSettings(Schedule):
    """Group relative policy optimisation: toward the better of the adapter's own answers."""

    epochs: Count = 1
    """Passes over a user's samples."""
    learning_rate: Positive = 1e-5
    """The rate of the first step. It falls linearly to zero."""
    reward: Literal["judge", "similarity"] = "judge"
    """The mean of the judge's three scores, or the cosine between an answer's embedding and the true comment's."""
    generations: Annotated[int, Field(ge=2)] = 4
    """How many answers to one prompt are compared."""
    prompt_tokens: Annotated[int, Field(ge=200)] = 512
    """The budget of a prompt, where that is less than `model.prompt_tokens`."""
    max_tokens: Count = 1024
    """The longest answer, in tokens."""


Files: TypeAlias = Mapping[str, bytes]
"""The content of a flat folder, by file name."""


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


@dataclass(frozen=True)
class Checkpoint:
    """Hands over all that is needed to go on from the last step."""

    files: Files


@dataclass(frozen=True)
class Rate:
    """Asks for the reward of answers. The reply has a number for each, or None where it could not be had."""

    step: int
    sample_ids: Sequence[str]
    texts: Sequence[str]


Tell: TypeAlias = Callable[[Stepped | Checkpoint | Rate], Any]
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


def read_files(folder: Path) -> Files:
    """Return the content of a flat folder."""
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.is_file()}


def write_files(files: Files, folder: Path) -> Path:
    """Create a folder with the files, and return it."""
    folder.mkdir(parents=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return folder
