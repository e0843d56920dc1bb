"""What a turn works with."""

from dataclasses import dataclass
from functools import cached_property

from agents.casting.cast import Cast
from agents.character.library import Library
from agents.likeness import Likeness
from agents.models.polarity import Instrument
from agents.prompting import PromptBuilder
from agents.prompts import Prompts
from agents.recall import Recall
from agents.settings.mind import MindSettings


@dataclass(frozen=True, eq=False)
class Kit:
    """A population, a mind's settings, and the services that turns use. It holds no agent's state."""

    cast: Cast
    mind: MindSettings
    prompts: Prompts
    builder: PromptBuilder
    recall: Recall
    polarity: Instrument

    @cached_property
    def likeness(self) -> Likeness:
        """The measure of how much a text sounds like its author, against the rest of the cast."""
        return Likeness(self.cast.originals)

    @cached_property
    def library(self) -> Library:
        """The graph memories and the utterances that the voice `ttm` searches."""
        return Library(self.mind.ttm)
