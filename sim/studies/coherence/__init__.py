"""The coherence study: personas live through the same events in a static, a state and a full arm."""

from typing import Literal, Self

from pydantic import model_validator

from agents.settings.model import ModelSettings
from sim.audit.settings import AttackedScenario
from storage.config.base import Conditions, Count, InputPath, Positive, Settings, Share, Whole


class CoherenceSettings(Settings):
    """Personas live through a schedule of events, with and without their state and the corrector."""

    events: InputPath | None = None
    """The schedule: a YAML or CSV file of events, in order."""
    turns: Count | None = None
    """The most events that a persona meets. Default: all of its own."""
    arms: Conditions[Literal["static", "state", "full"]] = ("static", "state", "full")
    """`static` is never told its state; `state` is; `full` also has cases and the corrector."""
    history: Whole = 2
    """How many of its last events and answers a persona is shown, outside the `static` arm."""
    judges: dict[str, ModelSettings] = {}
    """Further models that score every answer, by name. Keys that they leave out come from `model`."""
    collapse_below: Share = 0.3
    """The L score below which an answer counts as a collapse of character."""
    severe_below: Share = 0.3
    """The PCC below which a draft counts as a severe violation."""
    jump_above: Positive = 2.0
    """The distance between two states in a row above which the step counts as a jump."""

    @model_validator(mode="after")
    def _own_names(self) -> Self:
        if taken := [name for name in ("critic", "lexical") if name in self.judges]:
            raise ValueError(f"has '{taken[0]}' in `judges`, the name of a judge that it has already. Choose another")
        return self


class CoherenceScenario(AttackedScenario):
    """A scenario for `study: coherence`."""

    coherence: CoherenceSettings = CoherenceSettings()
