"""The imitation study: agents comment where their real users did, and are compared with what those wrote."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, model_validator

from agents.settings.mind import MindSettings
from agents.settings.model import ModelSettings
from sim.audit.settings import AttackedScenario
from storage.config.base import Conditions, Count, Distinct, OneOrMore, Operational, Settings
from storage.config.files import validate
from storage.corpus import Split
from storage.errors import suggest

RANDOM_USER = "random_user"
BASELINES = ("same_user", RANDOM_USER)
VOICE_NAMES = get_args(MindSettings.model_fields["voice"].annotation)


class Method(Settings):
    """One way of imitating the users. A name alone will do for a voice or a baseline."""

    name: Annotated[str, Field(min_length=1)]
    """A voice, a baseline (`same_user` or `random_user`), or with `mind` or `model` any name."""
    mind: MindSettings | None = None
    """Keys that differ from the scenario's `mind`."""
    model: ModelSettings | None = None
    """Keys that differ from the scenario's `model`. The method then runs with this model alone."""

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, data: Any) -> Any:
        return {"name": data} if isinstance(data, str) else data

    @model_validator(mode="after")
    def _known(self) -> Self:
        if self.name in BASELINES and (self.mind or self.model):
            raise ValueError(f"'{self.name}' copies a real comment, so it takes no `mind` or `model`")
        if not (self.mind or self.model or self.name in (*VOICE_NAMES, *BASELINES)):
            raise ValueError(f"'{self.name}' is no voice or baseline. {suggest(self.name, (*VOICE_NAMES, *BASELINES))}")
        return self

    def mind_within(self, main: MindSettings) -> MindSettings:
        """Return the method's mind, given the scenario's."""
        if self.mind or self.name not in VOICE_NAMES:
            return self.mind or main
        return validate(MindSettings, {**dict(main), "voice": self.name}, f"imitation.methods: {self.name}", Path())


class ImitationSettings(Settings):
    """The imitation study. `population` picks the users."""

    methods: Conditions[Method] = (Method(name="few_shot"), Method(name="rag"))
    """The methods to run on the same samples."""
    models: Distinct[ModelSettings] = ()
    """Models to write with, in place of `model`. Keys that they leave out come from there."""
    samples: Count = 200
    """The most test samples, spread evenly over the users. `population.seed` picks them."""
    split: Split | None = None
    """Each user's earliest (`time`) or shallowest (`depth`) 60% are for training. Default: as imported."""
    text_posts_only: bool = False
    """Whether to leave out comments under link, image and video posts, as the paper does."""
    scorers: Annotated[tuple[Literal["rouge", "bertscore", "judge"], ...], OneOrMore, Operational] = ("rouge",)
    """What compares each comment with the true one. They may be changed on a finished run."""
    encoder: Annotated[str, Operational] = "FacebookAI/roberta-large"
    """BERTScore's encoder: a Hugging Face repository or a folder."""
    encoder_layer: Annotated[Count | None, Operational] = None
    """The layer that BERTScore reads. Default: the one its authors chose for this encoder, else the last."""
    judge: Annotated[ModelSettings | None, Operational] = None
    """The scorer `judge`'s model, which may be changed on a finished run. Default: that of the role `judge`."""


class ImitationScenario(AttackedScenario):
    """A scenario for `study: imitation`."""

    imitation: ImitationSettings = ImitationSettings()
