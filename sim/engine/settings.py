"""The keys that every study has, among them the sections `engine` and `budget`."""

from typing import Annotated, Literal, get_args

from pydantic import Field, field_validator

from agents.settings.claims import Claims
from agents.settings.instruments import Codes, EmbeddingSettings, PolaritySettings
from agents.settings.mind import MindSettings
from agents.settings.model import ModelSettings, Role
from agents.settings.population import PopulationSettings
from storage.config.base import (
    CorpusPath,
    Count,
    InputPath,
    OneOrMore,
    Operational,
    Positive,
    Settings,
    Share,
    Url,
    Whole,
)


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

    calls: Count | None = None
    """The most calls, over all models and all starts of the run."""
    tokens: Count | None = None
    """The most tokens, read and written, over all models and all starts of the run."""
    cost: Positive | None = None
    """The most money, in the currency of the models' `price`."""
    failures: Share = 0.5
    """The share of recent calls that may end without a usable answer. With 1, failures never stop a run."""


class SharedKeys(Settings):
    """The keys of a scenario that every study has. Each study adds its own sections in a subclass."""

    study: Literal["forum", "audit", "imitation", "coherence", "dialogue", "backtest", "character", "replication"] = (
        "forum"
    )
    """The kind of experiment."""
    seeds: Annotated[tuple[Whole, ...], OneOrMore, Field(min_length=1)] = (7,)
    """Each seed is one repeat of the experiment."""
    corpus: Annotated[tuple[CorpusPath, ...], OneOrMore] = ()
    """A corpus folder, or raw files that `import` reads."""
    population: PopulationSettings = PopulationSettings()
    claims: Claims = {}
    """The statements on which agents hold a position, by name."""
    mind: MindSettings = MindSettings()
    model: ModelSettings = ModelSettings()
    roles: dict[Role, ModelSettings] = {}
    """Models of their own for some roles. Keys that they leave out come from `model`."""
    embeddings: EmbeddingSettings = EmbeddingSettings()
    polarity: PolaritySettings = PolaritySettings()
    codes: Codes = {}
    """Your own categories for a forum's posts and comments, by name. `threadsim code` gives them after a run."""
    prompts: dict[str, InputPath] = {}
    """Template files to use in place of the shipped ones, by name."""
    plugins: Annotated[tuple[InputPath, ...], OneOrMore] = ()
    """Python files of your own that add attacks, feeds or codes. They are run, so name only files that you trust."""
    budget: Annotated[BudgetSettings, Operational] = BudgetSettings()
    engine: Annotated[EngineSettings, Operational] = EngineSettings()

    @field_validator("seeds")
    @classmethod
    def _distinct(cls, seeds: tuple[int, ...]) -> tuple[int, ...]:
        if len(set(seeds)) < len(seeds):
            raise ValueError("names a seed twice")
        return seeds

    @property
    def models(self) -> dict[Role, ModelSettings]:
        """The model of every role."""
        return {role: self.roles.get(role, self.model) for role in get_args(Role)}

    @property
    def instrument(self) -> str:
        """What results call the polarity instrument."""
        return self.polarity.title(self.models["polarity"].name)
