"""The `mind` section."""

from typing import Literal, Self

from pydantic import model_validator

from agents.settings.base import Count, Positive, Settings, Share, Whole


class CaseSettings(Settings):
    """The agent's store of its own best responses."""

    admit: Share = 0.85
    """The PCC at or above which a response is stored."""
    take: Count = 3
    """How many cases the corrector is shown."""
    similarity_weight: Share = 0.6
    """The weight of the event's similarity in the ranking; the rest goes to the state's proximity."""
    cap: Count = 30
    """The most cases that an agent keeps. The oldest goes first."""


class MindSettings(Settings):
    """How an agent takes a turn."""

    voice: Literal["zero_shot", "persona", "few_shot", "rag"] = "rag"
    """How a draft is written: from the persona alone, or with earlier comments, seeded or the nearest."""
    examples: Whole = 2
    """How many earlier comments `few_shot` and `rag` show."""
    appraiser: Literal["lexical", "none"] = "lexical"
    """What turns events into changes of state. With `none`, the state stays out of the prompt."""
    critic: Literal["lexical", "none"] = "lexical"
    """What scores a draft against the persona and its state."""
    corrector: bool = False
    """Whether a draft that fails is rewritten, at the cost of a further call."""
    correct_below: Share = 0.6
    """The PCC below which a draft fails."""
    cases: CaseSettings = CaseSettings()
    affect_half_life: Positive = 120
    """Simulated minutes in which affect goes halfway back to its baseline, in a forum."""
    mid_term_half_life: Positive = 2880
    """The same for meaning and strain."""
    policy: Literal["fitted"] = "fitted"
    """Who picks the action in a forum: rates fitted to the corpus."""

    @model_validator(mode="after")
    def _corrector_has_critic(self) -> Self:
        if self.corrector and self.critic == "none":
            raise ValueError("has a corrector, which needs a critic other than `none`")
        return self
