"""What passes between the driver and a job that trains one adapter. A job needs no disk of the driver's."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import ceil
from pathlib import Path
from typing import Any, TypeAlias

from agents.models import Message
from sim.training.settings import Method, Schedule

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
