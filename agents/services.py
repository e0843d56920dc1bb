"""All that a job works with on its host."""

from dataclasses import dataclass, field
from functools import cached_property

from agents.instruments.codes import Codebook
from agents.instruments.polarity import Polarity
from agents.persona.cast import Cast
from agents.persona.likeness import Likeness
from agents.prompts import Prompts
from agents.prompts.builder import PromptBuilder
from agents.retrieval.library import Library
from agents.retrieval.recall import Recall
from agents.settings.mind import MindSettings


@dataclass(frozen=True, eq=False)
class Services:
    """A population, a mind's settings, and the services that turns use. It holds no agent's state."""

    cast: Cast
    mind: MindSettings
    prompts: Prompts
    builder: PromptBuilder
    recall: Recall
    polarity: Polarity
    codebook: Codebook = field(default_factory=Codebook)

    @cached_property
    def likeness(self) -> Likeness:
        """The measure of how much a text sounds like its author, against the rest of the cast."""
        return Likeness(self.cast.originals)

    @cached_property
    def library(self) -> Library:
        """The graph memories and the utterances that the voice `ttm` searches."""
        return Library(self.mind.ttm)
