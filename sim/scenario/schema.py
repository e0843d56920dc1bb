"""The scenario as a whole."""

from typing import Annotated, Any, Literal, get_args

from pydantic import Field, field_validator, model_validator

from agents.settings.base import InputPath, OneOrMore, Operational, Settings, Whole
from agents.settings.instruments import EmbeddingSettings, PolaritySettings
from agents.settings.mind import MindSettings
from agents.settings.model import ModelSettings, Role
from agents.settings.population import PopulationSettings
from sim.scenario.budget import BudgetSettings
from sim.scenario.character import CharacterSettings
from sim.scenario.coherence import CoherenceSettings
from sim.scenario.dialogue import BacktestSettings, DialogueSettings
from sim.scenario.engine import EngineSettings
from sim.scenario.experiment import Arms, Survey
from sim.scenario.forum import ForumSettings
from sim.scenario.imitation import ImitationSettings
from sim.scenario.inheritance import with_inherited
from sim.scenario.noise import NoiseSettings
from sim.scenario.training import TrainingSettings

_READ_BY = {
    **dict.fromkeys(("forum", "arms", "surveys"), ("forum",)),
    **{study: (study,) for study in ("imitation", "coherence", "dialogue", "character")},
    "backtest": ("dialogue", "backtest"),
    "noise": ("forum", "imitation"),
}


class Scenario(Settings):
    """One experiment."""

    study: Literal["forum", "imitation", "coherence", "dialogue", "backtest", "character"] = "forum"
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
    plugins: Annotated[tuple[InputPath, ...], OneOrMore] = ()
    """Python files of your own that add attacks or feeds. They are run, so name only files that you trust."""
    forum: ForumSettings = ForumSettings()
    imitation: ImitationSettings = ImitationSettings()
    coherence: CoherenceSettings = CoherenceSettings()
    dialogue: DialogueSettings = DialogueSettings()
    backtest: BacktestSettings = BacktestSettings()
    character: CharacterSettings = CharacterSettings()
    training: Annotated[TrainingSettings, Operational] = TrainingSettings()
    noise: NoiseSettings | None = None
    """Leave out for a run without an attack."""
    arms: Arms = {}
    """A forum's arms by name; the first is the control. Default: `clean`; with `noise` also `placebo` and `attack`."""
    surveys: Annotated[tuple[Survey, ...], OneOrMore] = ()
    """Questions to a forum's agents."""
    sweep: Annotated[dict[str, list[Any]], Operational] = {}
    """Dotted keys with lists of values. Every combination runs as a `variant`, into one set of tables."""
    budget: Annotated[BudgetSettings, Operational] = BudgetSettings()
    engine: Annotated[EngineSettings, Operational] = EngineSettings()

    @model_validator(mode="before")
    @classmethod
    def _models_inherit(cls, data: Any) -> Any:
        return with_inherited(data)

    @field_validator("seeds")
    @classmethod
    def _distinct(cls, seeds: tuple[int, ...]) -> tuple[int, ...]:
        if len(set(seeds)) < len(seeds):
            raise ValueError("names a seed twice")
        return seeds

    @property
    def unread_sections(self) -> list[str]:
        """The sections that are filled in, but belong to other studies."""
        filled = [name for name in _READ_BY if getattr(self, name) != type(self).model_fields[name].default]
        return [name for name in filled if self.study not in _READ_BY[name]]

    @property
    def models(self) -> dict[Role, ModelSettings]:
        """The model of every role."""
        return {role: self.roles.get(role, self.model) for role in get_args(Role)}

    @property
    def instrument(self) -> str:
        """What results call the polarity instrument."""
        return self.polarity.title(self.models["polarity"].name)
