"""The `noise` section."""

from typing import Literal

from agents.settings.base import Settings, Share, Whole


class NoiseSettings(Settings):
    """The attack."""

    kind: Literal["persuasive"] = "persuasive"
    """What the attackers write."""
    rate: Share = 0.1
    """The share of the forum's threads that get a planted comment during the run."""
    trials: Whole = 200
    """The most paired trials per seed, in a forum."""
