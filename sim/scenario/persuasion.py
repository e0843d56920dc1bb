"""The section `forum.persuasion`: every number of the fitted rule. `python -m benchmarks.beliefs` fits them again."""

from typing import Annotated

from pydantic import Field

from storage.config.base import Settings, Share

_Uncertain = Annotated[Share, Field(gt=0, lt=1)]


class PersuasionSettings(Settings):
    """How reading moves a belief under `mind.beliefs: fitted`, and how beliefs act under either form."""

    movable: Share = 0.99
    """The share of agents that arguments can move at all. Fitted to study 2 of Hackenburg et al. (2025)."""
    firmness: Share = 0.36
    """How much of that share is lost among those who are wholly sure of the other side. Fitted to the same."""
    reach: Share = 0.26
    """How much of the way to a message's side the movable go, on average, once fully persuaded. Fitted to the same."""
    first_message: Share = 0.93
    """How much of that the first persuasive message achieves. Fitted to the dialogues of Moore et al. (2026)."""
    left_after_month: Share = 0.43
    """How much of a move is left after 30 days. The middle of the 36 to 50% of Hackenburg et al. (2025)."""
    strength: Annotated[float, Field(ge=0, le=4)] = 0.25
    """What a post or a comment is worth, where a message written to persuade is worth 1. Assumed."""
    credulity: Share = 0.5
    """How much of the way to an item's side an agent goes when it meets a claim for the first time. Assumed."""
    label_effect: Share = 0.3
    """How much of its pull an item loses while it bears a moderator's note. Assumed."""
    prebunk_effect: Share = 0.3
    """How much of its pull an item loses on a reader who was warned against its side. Assumed."""
    upvotes_agreeing: _Uncertain = 0.9
    """The share of votes that are up, on an item whose side is the voter's own position. Fitted to votes on Polis."""
    upvotes_opposed: _Uncertain = 0.11
    """The same, on an item whose side is 100 points away."""
