"""The scenario as a whole. Its further models and minds inherit from its main ones."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, Literal, get_args

from pydantic import Field, field_validator, model_validator

from agents.settings.codes import Codes
from agents.settings.instruments import EmbeddingSettings, PolaritySettings
from agents.settings.mind import MindSettings
from agents.settings.model import ModelSettings, Role, inherit
from agents.settings.population import PopulationSettings
from sim.scenario.analysis import AnalysisSettings
from sim.scenario.claims import Claims
from sim.scenario.experiment import Arms, Survey
from sim.scenario.forum import ForumSettings
from sim.scenario.noise import NoiseSettings
from sim.scenario.operation import BudgetSettings, EngineSettings
from sim.scenario.replication import ReplicationSettings
from sim.scenario.studies import (
    VOICE_NAMES,
    BacktestSettings,
    CharacterSettings,
    CoherenceSettings,
    DialogueSettings,
    ImitationSettings,
)
from sim.scenario.training import TrainingSettings
from storage.config.base import CorpusPath, InputPath, OneOrMore, Operational, Settings, Whole


def with_inherited(scenario: Any) -> Any:
    """Return a scenario's keys with each further model and mind made whole. Mistakes are left for validation."""
    if not (isinstance(scenario, dict) and isinstance(main := scenario.get("model", {}), dict)):
        return scenario
    model, named = partial(_model, main), partial(_named_model, main)
    method = partial(_method, main, scenario.get("mind", {}))
    fills: dict[str, Callable[[Any], Any]] = {
        **dict.fromkeys(("roles.*", "coherence.judges.*", "backtest.second_judge"), model),
        **dict.fromkeys(("imitation.models", "imitation.judge"), named),
        **dict.fromkeys(("imitation.methods", "character.methods"), method),
    }
    for place, fill in fills.items():
        scenario = _filled(scenario, place.split("."), fill)
    return scenario


def _filled(section: Any, place: list[str], fill: Callable[[Any], Any]) -> Any:
    """Fill in the value at a place, where `*` is any key; of a list, each entry."""
    if not place:
        return [*map(fill, section)] if isinstance(section, list | tuple) else fill(section)
    if not isinstance(section, dict):
        return section
    return {key: _filled(own, place[1:], fill) if place[0] in (key, "*") else own for key, own in section.items()}


def _model(main: dict[str, Any], own: Any) -> Any:
    return inherit(main, own) if isinstance(own, dict) else own


def _named_model(main: dict[str, Any], own: Any) -> Any:
    return _model(main, {"name": own} if isinstance(own, str) else own)


def _method(model: dict[str, Any], mind: Any, own: Any) -> Any:
    if not isinstance(own, dict):
        return own
    if isinstance(mind, dict) and isinstance(own.get("mind"), dict):
        voice = own["name"] if own.get("name") in VOICE_NAMES else "persona" if own["mind"].get("adapters") else None
        own = {**own, "mind": {**mind, **({"voice": voice} if voice else {}), **own["mind"]}}
    return {**own, "model": _named_model(model, own["model"])} if "model" in own else own


_READ_BY = {
    **dict.fromkeys(("forum", "arms", "codes", "surveys", "analysis"), ("forum",)),
    **{study: (study,) for study in ("imitation", "coherence", "dialogue", "character", "replication")},
    "backtest": ("dialogue", "backtest"),
    "noise": ("forum", "imitation"),
    "claims": ("forum", "imitation"),
}


class Scenario(Settings):
    """One experiment."""

    study: Literal["forum", "imitation", "coherence", "dialogue", "backtest", "character", "replication"] = "forum"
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
    forum: ForumSettings = ForumSettings()
    imitation: ImitationSettings = ImitationSettings()
    coherence: CoherenceSettings = CoherenceSettings()
    dialogue: DialogueSettings = DialogueSettings()
    backtest: BacktestSettings = BacktestSettings()
    character: CharacterSettings = CharacterSettings()
    replication: ReplicationSettings = ReplicationSettings()
    training: Annotated[TrainingSettings, Operational] = TrainingSettings()
    noise: NoiseSettings | None = None
    """Leave out for a run without an attack."""
    arms: Arms = {}
    """A forum's arms by name; the first is the control. Default: `clean`; with `noise` also `placebo` and `attack`."""
    surveys: Annotated[tuple[Survey, ...], OneOrMore] = ()
    """Questions to a forum's agents."""
    analysis: Annotated[AnalysisSettings, Operational] = AnalysisSettings()
    sweep: Annotated[dict[str, list[Any]], Operational] = {}
    """Dotted keys with lists of values. Every combination runs as a `variant`, into one set of tables."""
    variants: Annotated[tuple[str, ...], Operational] = ()
    """Names for the sweep's combinations, in their order. Default: each is named by its values."""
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
    def repeats(self) -> int:
        """How many times the study is gone through: once for each seed and each arm or method."""
        arms = {
            "forum": len(self.arms) or (3 if self.noise else 1),
            "imitation": len(self.imitation.methods) * max(1, len(self.imitation.models)),
            "coherence": len(self.coherence.arms),
            "character": len(self.character.methods),
        }
        return len(self.seeds) * arms.get(self.study, 1)

    @property
    def models(self) -> dict[Role, ModelSettings]:
        """The model of every role."""
        return {role: self.roles.get(role, self.model) for role in get_args(Role)}

    @property
    def instrument(self) -> str:
        """What results call the polarity instrument."""
        return self.polarity.title(self.models["polarity"].name)
