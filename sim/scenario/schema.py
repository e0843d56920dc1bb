"""The scenario as a whole."""

from typing import Annotated, Any, Literal, get_args

from pydantic import Field, field_validator, model_validator

from agents.settings.base import InputPath, OneOrMore, Operational, Settings, Whole
from agents.settings.instruments import EmbeddingSettings, PolaritySettings
from agents.settings.mind import MindSettings
from agents.settings.model import ModelSettings, Role, inherit
from agents.settings.population import PopulationSettings
from sim.scenario.engine import EngineSettings
from sim.scenario.forum import ForumSettings
from sim.scenario.noise import NoiseSettings


class Scenario(Settings):
    """One experiment."""

    study: Literal["forum"] = "forum"
    """The kind of experiment."""
    seeds: Annotated[tuple[Whole, ...], OneOrMore, Field(min_length=1)] = (7,)
    """Each seed is one repeat of the experiment."""
    corpus: Annotated[tuple[InputPath, ...], OneOrMore] = ()
    """A corpus folder, or raw files that `import` reads."""
    population: PopulationSettings = PopulationSettings()
    mind: MindSettings = MindSettings()
    model: ModelSettings = ModelSettings()
    roles: dict[Role, ModelSettings] = {}
    """Models of their own for some roles. Keys that they leave out come from `model`."""
    embeddings: EmbeddingSettings = EmbeddingSettings()
    polarity: PolaritySettings = PolaritySettings()
    prompts: dict[str, InputPath] = {}
    """Template files to use in place of the shipped ones, by name."""
    forum: ForumSettings = ForumSettings()
    noise: NoiseSettings | None = None
    """Leave out for a run without an attack."""
    sweep: Annotated[dict[str, list[Any]], Operational] = {}
    """Dotted keys with lists of values. Every combination runs as a `variant`, into one set of tables."""
    engine: Annotated[EngineSettings, Operational] = EngineSettings()

    @model_validator(mode="before")
    @classmethod
    def _roles_inherit(cls, data: Any) -> Any:
        main, roles = data.get("model", {}), data.get("roles")
        if not (isinstance(main, dict) and isinstance(roles, dict)):
            return data
        return {
            **data,
            "roles": {role: inherit(main, own) if isinstance(own, dict) else own for role, own in roles.items()},
        }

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
