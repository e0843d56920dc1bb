"""The dialogue study: pairs of agents talk about a topic, and a judge tells their traits from what they said."""

from typing import Annotated, Literal, Self, TypeAlias

from pydantic import Field, model_validator

from agents.settings.model import ModelSettings
from sim.audit.settings import AttackedScenario
from storage.config.base import Count, InputPath, OneOrMore, Settings, Share
from storage.config.topics import Topics

Ablation: TypeAlias = Literal["no_traits", "no_experience"]

_EVERYDAY_TOPICS = (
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

    topics: Annotated[Topics, Field(min_length=1)] = _EVERYDAY_TOPICS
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


class DialogueScenario(AttackedScenario):
    """A scenario for `study: dialogue`."""

    dialogue: DialogueSettings = DialogueSettings()
    backtest: BacktestSettings = BacktestSettings()
