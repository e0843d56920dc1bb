"""The `population` section."""

from typing import Literal

from agents.settings.base import Count, Settings, Whole


class PopulationSettings(Settings):
    """Who the agents are."""

    source: Literal["corpus"] = "corpus"
    """Where personas come from."""
    size: Count | None = None
    """How many agents. Default: one for each persona of the source. Further agents reuse a history."""
    min_comments: Count = 5
    """The fewest comments that make a corpus's author eligible."""
    history: Count = 50
    """The most comments, the newest, that a persona draws on."""
    seed: Whole = 0
    """Picks the authors and samples the traits. All of `seeds` share one population."""
