"""What the experimenter can do in an arm. Each intervention is one class, in one of this package's modules."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, create_model, model_validator

from sim.analysis.wording import Keys, spelled
from sim.forum.interventions import bots, moderation, planting, private
from sim.forum.interventions.base import Intervention, Rule, Timing, without
from sim.forum.settings import the_one
from storage.config.base import Settings

_KINDS = {
    kind.key(): kind
    for module in (planting, moderation, private, bots)
    for name, kind in vars(module).items()
    if isinstance(kind, type)
    and issubclass(kind, Intervention)
    and kind.__module__ == module.__name__
    and name[0] != "_"
}


def _as_key(kind: type[Intervention]) -> tuple[Any, None]:
    if list(kind.model_fields) != ["value"]:
        return kind | None, None
    value: Any = kind.model_fields["value"].annotation
    return Annotated[value | None, Field(description=kind.__doc__)], None


_keys: dict[str, Any] = {key: _as_key(kind) for key, kind in _KINDS.items()}
_OneKey: Any = create_model("_OneKey", __base__=Settings, **_keys)


class Step(_OneKey, Timing):  # type: ignore[misc]
    """One thing that the experimenter does: `at`, perhaps `until` and `lots`, and one other key."""

    @property
    def kind(self) -> str:
        """The key that says what is done."""
        return the_one(self, list(_KINDS))

    @property
    def intervention(self) -> Intervention:
        given = getattr(self, self.kind)
        return given if isinstance(given, Intervention) else _KINDS[self.kind].model_validate({"value": given})

    @property
    def rule(self) -> Rule | None:
        """The rule by which moderators or bots act, if there is one."""
        return self.intervention.selection()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        self.intervention.check_timing(self)
        if self.until is not None and self.until < self.at:
            raise ValueError("has an `until` before its `at`")
        return self


def arm_in_full(arm: Any) -> Any:
    """Undo an arm's short forms."""
    if isinstance(arm, Mapping) and arm.keys() & Step.model_fields.keys():
        arm = [arm]
    return {"interventions": arm or []} if arm is None or isinstance(arm, list | tuple) else arm


class ArmSettings(Settings):
    """One arm. A list, or a single one, stands for its `interventions`; nothing at all for an arm without any."""

    noise: Literal["none", "placebo", "attack"] | None = None
    """What `noise` plants here. Default: nothing in `clean`, placebos in `placebo`, and else the attack."""
    interventions: tuple[Step, ...] = ()

    _short_forms = model_validator(mode="before")(arm_in_full)

    def numbered(self) -> Iterator[tuple[int, Step]]:
        """Yield each step with its number among those of its kind, from 1."""
        kinds = [step.kind for step in self.interventions]
        for place, step in enumerate(self.interventions):
            yield kinds[: place + 1].count(step.kind), step


def describe_step(step: Keys) -> str:
    """Say what one of a stored scenario's interventions did."""
    kind, keys = next((key, value) for key, value in without(step, *Timing.model_fields).items() if value is not None)
    return _KINDS[kind].describe(keys) if kind in _KINDS else f"we applied {spelled({kind: keys})}"
