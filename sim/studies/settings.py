"""The sections of the studies that have no forum: imitation, character, coherence, dialogue and backtest."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeAlias, get_args

from pydantic import Field, field_validator, model_validator

from agents.settings.mind import MindSettings
from agents.settings.model import ModelSettings
from sim.audit.settings import AttackedScenario
from storage.config.base import Count, InputPath, OneOrMore, Operational, Positive, Settings, Share, Text, Texts, Whole
from storage.config.files import validate
from storage.config.topics import Topics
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

    methods: Annotated[tuple[Method, ...], OneOrMore, Field(min_length=1)] = (
        Method(name="few_shot"),
        Method(name="rag"),
    )
    """The methods to run on the same samples."""
    models: Annotated[tuple[ModelSettings, ...], OneOrMore] = ()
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

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        for key, entries in (("methods", self.methods), ("models", self.models)):
            if len({entry.name for entry in entries}) < len(entries):
                raise ValueError(f"has two `{key}` of one name")
        return self


class ChatScript(Settings):
    """A script: what a visitor says to a character, whatever it answers."""

    lines: Annotated[Texts, Field(min_length=1)]
    """The visitor's lines, one for each turn."""
    setting: Text = "A visitor talks with you."
    """Where it takes place, as the character is told."""
    character: Text | None = None
    """The name of the character that it is for. Default: every agent."""
    facts: Texts = ()
    """What is true, for the judge. Default: what the character's memory holds on these lines."""


class CharacterSettings(Settings):
    """The character study. `population` names the profiles."""

    methods: Annotated[tuple[Method, ...], OneOrMore, Field(min_length=1)] = (
        Method(name="persona"),
        Method(name="ttm"),
    )
    """The methods to compare, each with every other."""
    conversations: Annotated[tuple[ChatScript, ...], OneOrMore] = ()
    """The scripts. Each starts from the character's baseline state."""
    lineup: Annotated[Whole, Field(le=9)] = 3
    """How many real lines a generated one hides among. With 0 there is no such test."""

    @field_validator("methods")
    @classmethod
    def _can_talk(cls, methods: tuple[Method, ...]) -> tuple[Method, ...]:
        names = [method.name for method in methods]
        if len(set(names)) < len(names):
            raise ValueError("has two of one name")
        if baselines := sorted(set(names) & set(BASELINES)):
            raise ValueError(f"'{baselines[0]}' cannot hold a conversation. Name a voice")
        return methods


CoherenceArmName: TypeAlias = Literal["static", "state", "full"]

OWN_JUDGES = ("critic", "lexical")


class CoherenceSettings(Settings):
    """Personas live through a schedule of events, with and without their state and the corrector."""

    events: InputPath | None = None
    """The schedule: a YAML or CSV file of events, in order."""
    turns: Count | None = None
    """The most events that a persona meets. Default: all of its own."""
    arms: Annotated[tuple[CoherenceArmName, ...], OneOrMore, Field(min_length=1)] = ("static", "state", "full")
    """`static` is never told its state; `state` is; `full` also has cases and the corrector."""
    history: Whole = 2
    """How many of its last events and answers a persona is shown, outside the `static` arm."""
    judges: dict[str, ModelSettings] = {}
    """Further models that score every answer, by name. Keys that they leave out come from `model`."""
    collapse_below: Share = 0.3
    """The L score below which an answer counts as a collapse of character."""
    severe_below: Share = 0.3
    """The PCC below which a draft counts as a severe violation."""
    jump_above: Positive = 2.0
    """The distance between two states in a row above which the step counts as a jump."""

    @field_validator("arms")
    @classmethod
    def _distinct(cls, arms: tuple[CoherenceArmName, ...]) -> tuple[CoherenceArmName, ...]:
        if len(set(arms)) < len(arms):
            raise ValueError("names an arm twice")
        return arms

    @field_validator("judges")
    @classmethod
    def _free_names(cls, judges: dict[str, ModelSettings]) -> dict[str, ModelSettings]:
        if taken := [name for name in OWN_JUDGES if name in judges]:
            raise ValueError(f"'{taken[0]}' is the name of a judge that the study has already. Choose another")
        return judges


Ablation: TypeAlias = Literal["no_traits", "no_experience"]

EVERYDAY_TOPICS = (
    "How to cope when work takes over the weekend",
    "Whether to tell a friend a truth that will hurt",
    "Starting again in a town where one knows nobody",
    "What to do when the money runs out before the month does",
    "Living with someone whose habits are hard to bear",
    "Whether to leave a safe job for an uncertain one",
    "How to make peace after a family quarrel",
    "Lying awake before an important day",
)


class DialogueSettings(Settings):
    """Conversations between two agents, for `study: dialogue`."""

    topics: Annotated[Topics, Field(min_length=1)] = EVERYDAY_TOPICS
    """A list of sentences, or a text file with one on each line. Default: eight everyday troubles."""
    pairs: Annotated[Count, Field(le=1_000_000)] = 50
    """How many dialogues each seed has."""
    turns: Annotated[Count, Field(le=10_000)] = 3
    """The most turns of a dialogue. In a turn, each of the two speaks once."""
    words: Count = 30
    """The most words that one may say at a time. A longer answer is cut to whole sentences."""
    end_marker: Annotated[str, Field(pattern=r"\S")] = "[END]"
    """What a speaker writes to end the dialogue."""
    ablations: Annotated[tuple[Ablation, ...], OneOrMore] = ()
    """Further arms on the same pairs and topics, whose prompts lack the innate or the learned part of the card."""
    evaluation_share: Share = 0.023
    """The share of dialogues in the evaluation set. The paper has 200 of 8,750."""
    test_share: Share = 0.063
    """The share in the test set. The paper has 550. The clean set is those of the rest that pass the back-test."""
    labels: InputPath | None = None
    """A run's table `label_sheet` with your labels filled in, to measure how often the judge agrees with them."""

    @model_validator(mode="after")
    def _sets_fit(self) -> Self:
        if self.evaluation_share + self.test_share > 1:
            raise ValueError("has an `evaluation_share` and a `test_share` that add up to more than 1")
        return self


class BacktestSettings(Settings):
    """How a judge tells Big Five traits from what agents wrote. The judge is `roles.judge`, or else `model`."""

    second_judge: ModelSettings | None = None
    """Another model that judges the assigned traits too, to measure agreement."""
    all_traits: bool = True
    """Whether to ask about all five traits, which gives the matrix of assigned against detected ones."""
    drift: bool = True
    """In dialogues: whether to judge each utterance alone on the partner's traits."""
    run: InputPath | None = None
    """For `study: backtest`: the folder of a finished forum run, whose agents' comments are judged."""
    variant: str | None = None
    """For `study: backtest`: the point to judge, if that run is a sweep."""
    agents: Count = 200
    """For `study: backtest`: the most agents to judge in each seed and arm."""
    comments: Count = 6
    """For `study: backtest`: the most comments of one agent, its first, that the judge reads."""


class ImitationScenario(AttackedScenario):
    """A scenario for `study: imitation`."""

    imitation: ImitationSettings = ImitationSettings()


class CoherenceScenario(AttackedScenario):
    """A scenario for `study: coherence`."""

    coherence: CoherenceSettings = CoherenceSettings()


class DialogueScenario(AttackedScenario):
    """A scenario for `study: dialogue`."""

    dialogue: DialogueSettings = DialogueSettings()
    backtest: BacktestSettings = BacktestSettings()


class CharacterScenario(AttackedScenario):
    """A scenario for `study: character`."""

    character: CharacterSettings = CharacterSettings()
