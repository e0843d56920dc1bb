"""The `engine` section."""

from agents.settings.base import Settings, Url, Whole


class EngineSettings(Settings):
    """Where the agents run. None of it changes a result."""

    shards: Whole = 2
    """How many Ray actors host the agents. With 0 they run in this process, without Ray."""
    address: str | None = None
    """A Ray cluster's address. Default: `RAY_ADDRESS`, or else a Ray of the run's own."""
    qdrant_url: Url | None = None
    """A Qdrant server, with its key in `QDRANT_API_KEY`. Default: Qdrant Edge inside each shard."""
