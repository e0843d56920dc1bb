"""The `training` section."""

from typing import Annotated, Literal, TypeAlias

from pydantic import Field

from sim.forum.scenario import ForumScenario
from sim.studies.imitation import ImitationScenario
from storage.config.base import Conditions, Count, Operational, Positive, Settings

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


class TrainingSettings(Settings):
    """What `train` does. `run` does not read it."""

    methods: Conditions[Method] = ("sft",)
    """Each method trains adapters of its own, from the base model."""
    shared: bool = False
    """Whether to train one adapter that is told the user, in place of one for each user."""
    min_samples: Count = 5
    """A user with fewer samples in the train split is skipped."""
    max_samples: Count | None = None
    """The most samples, the newest, that are used of one user. Default: all."""
    heldout_samples: Count = 20
    """The most test samples of one user that the held-out loss is measured on. They steer nothing."""
    rank: Count = 8
    """The rank of the LoRA matrices, which go on every linear layer but the output."""
    alpha: Count = 16
    """LoRA's scale, which is divided by the rank."""
    sft: SftSettings = SftSettings()
    dpo: DpoSettings = DpoSettings()
    grpo: GrpoSettings = GrpoSettings()


class TrainingScenario(ImitationScenario, ForumScenario):
    """A scenario to train on. Its study says which of the corpus is held out."""

    training: Annotated[TrainingSettings, Operational] = TrainingSettings()
