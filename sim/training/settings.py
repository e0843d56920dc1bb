"""The `training` section."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from agents.training.course import DpoSettings, GrpoSettings, Method, SftSettings
from sim.forum.scenario import ForumScenario
from sim.studies.settings import ImitationScenario
from storage.config.base import Count, OneOrMore, Operational, Settings


class TrainingSettings(Settings):
    """What `train` does. `run` does not read it."""

    methods: Annotated[tuple[Method, ...], OneOrMore, Field(min_length=1)] = ("sft",)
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

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        if len(set(self.methods)) < len(self.methods):
            raise ValueError("names a method twice")
        return self


class TrainingScenario(ImitationScenario, ForumScenario):
    """A scenario to train on. Its study says which of the corpus is held out."""

    training: Annotated[TrainingSettings, Operational] = TrainingSettings()
