"""The `budget` section."""

from agents.settings.base import Count, Positive, Settings, Share


class BudgetSettings(Settings):
    """When a run stops early, with status 3. Raise the limit, and the same command goes on."""

    tokens: Count | None = None
    """The most tokens, read and written, over all models and all starts of the run."""
    cost: Positive | None = None
    """The most money, in the currency of the models' `price`."""
    failures: Share = 0.5
    """The share of recent calls that may end without a usable answer. With 1, failures never stop a run."""
