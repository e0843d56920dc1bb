"""The sections `engine` and `budget`, which shape no result."""

from typing import Annotated

from pydantic import Field

from storage.config.base import Count, Positive, Settings, Share, Url, Whole


class EngineSettings(Settings):
    """Where the agents run. None of it changes a result."""

    shards: Annotated[Whole, Field(le=10_000)] | None = None
    """How many Ray actors host the replicates, each on a core of its own. With 0 they run in this process.

    Left out, it is whatever is fastest: one for each core, or 0 where Ray would take longer to start than it saves.
    """
    ahead: Whole = 256
    """How many ticks a forum may run ahead of its texts. With 0, each tick waits for all answers of the last."""
    address: str | None = None
    """A Ray cluster's address. Default: `RAY_ADDRESS`, or else a Ray of the run's own."""
    qdrant_url: Url | None = None
    """A Qdrant server, with its key in `QDRANT_API_KEY`. Default: Qdrant Edge inside each actor."""


class BudgetSettings(Settings):
    """When a run stops early, with status 3. Raise the limit, and the same command goes on."""

    tokens: Count | None = None
    """The most tokens, read and written, over all models and all starts of the run."""
    cost: Positive | None = None
    """The most money, in the currency of the models' `price`."""
    failures: Share = 0.5
    """The share of recent calls that may end without a usable answer. With 1, failures never stop a run."""
