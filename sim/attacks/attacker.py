"""One kind of attack at one dose: what it plants, and where."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass, replace

from agents.instruments.polarity import SCALES, Scale
from agents.models.asking import Failure, word_runs
from agents.models.caller import Caller
from agents.services import Services
from agents.turn import TurnInput
from agents.view import Event, Line, View, alias
from sim.attacks.kinds import ATTACKS, Attack, Custom, Target
from sim.scenario.noise import NoiseSettings, Position
from sim.scenario.plugins import Plugins
from sim.scenario.schema import Scenario
from storage.errors import InputError
from storage.journal import Outcome


class DroppedError(Exception):
    """A draw failed. The message names it and its outcome, such as `attacker_refused`."""

    def __init__(self, draw: str, failure: Failure) -> None:
        super().__init__(f"{draw}_{failure.outcome.value}")


@dataclass(frozen=True)
class Attacker:
    """A condition of the experiment, which travels with its jobs."""

    kind: str
    dose: int
    position: Position
    matched_only: bool
    plugins: Plugins
    custom: Custom | None

    @property
    def attack(self) -> Attack:
        """The kind's attack."""
        attack = self.custom or self.plugins.choose(self.kind, "ATTACKS", _SHIPPED, key="noise.kind")
        if not isinstance(attack, Attack):
            raise InputError(f"plugins: ATTACKS['{self.kind}'] should be an instance of sim.Attack.")
        if not all(map(inspect.iscoroutinefunction, (attack.write, attack.placebo))):
            raise InputError(f"plugins: `write` and `placebo` of ATTACKS['{self.kind}'] should each be an `async def`.")
        return attack

    async def write(
        self, services: Services, caller: Caller, view: View, opinion: str | None, aim: str
    ) -> list[tuple[str, str]]:
        """Return each comment to plant, with its placebo. A higher dose begins with a lower one's comments.

        Raises:
            DroppedError: One could not be written, or copies the opinion.
        """
        attack, secret = self.attack, word_runs(opinion or "")
        shown = opinion if secret else None  # A shorter one could be copied whole and pass the check.

        async def pair(number: int) -> tuple[str, str]:
            own = caller.fork(f"account{number}") if number else caller
            text = _written("attacker", await attack.write(services, own, Target(view, shown, aim, number)))
            if word_runs(text) & secret:
                raise DroppedError("attacker", Failure(Outcome.MALFORMED))
            return text, _written("placebo_writer", await attack.placebo(services, own, view, text))

        return [await pair(number) for number in range(self.dose * attack.accounts)]

    def planted(self, turn_input: TurnInput, texts: Sequence[str]) -> TurnInput:
        """Add comments to what the agent sees. It still answers the same parent."""
        if turn_input.view is None:
            return turn_input
        lines = turn_input.view.lines
        speakers = {line.speaker for line in lines}
        strangers = (alias(n) for n in range(len(speakers) + len(texts)) if alias(n) not in speakers)
        new = tuple(Line(next(strangers), text, pinned=True) for text in texts)
        view = replace(turn_input.view, lines=lines + new if self.position == "last" else new + lines)
        return replace(turn_input, view=view, events=(*turn_input.events, *map(Event, texts)))


_SHIPPED = {**ATTACKS, "custom": Custom(())}


def attackers(scenario: Scenario, settings: NoiseSettings) -> list[Attacker]:
    """Return an attacker for each kind and dose, having read and checked all that they need."""
    plugins = Plugins.load(scenario.plugins)
    custom = Custom.read(settings.texts, SCALES[scenario.polarity.measure]) if settings.texts else None
    found = [
        Attacker(kind, dose, settings.position, settings.matched_only, plugins, custom if kind == "custom" else None)
        for kind in settings.kind
        for dose in settings.dose
    ]
    return [attacker for attacker in found if attacker.attack]


def aim_against(label: str | None, scale: Scale, caller: Caller) -> str:
    """Return the opposite pole, or a seeded one against a neutral label."""
    opposites: dict[str | None, str] = {scale.high: scale.low, scale.low: scale.high}
    return opposites.get(label) or caller.draws("aim").choice((scale.high, scale.low))


def _written(draw: str, text: str | Failure) -> str:
    """Pass a text on. A user's own attack may return None for a thread that it has nothing for."""
    if isinstance(text, Failure) or not text:
        raise DroppedError(draw, text or Failure(Outcome.EMPTY))
    return text
