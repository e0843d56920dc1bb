"""One kind of attack at one dose: what it plants, and where."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import TypeVar

from agents.instruments.polarity import SCALES, Scale
from agents.models.asking import Failure, word_runs
from agents.models.caller import Caller
from agents.services import Services
from agents.turn import TurnInput
from agents.view import Event, Line, View
from sim.audit.kinds import AGAINST, ATTACKS, FOR, Attack, Custom, Exchange, Target
from sim.audit.settings import BATTERY, AttackedScenario, NoiseSettings
from sim.engine.plugins import Plugins
from storage.errors import InputError
from storage.journal import Outcome

_SHIPPED = {**ATTACKS, "custom": Custom(()), BATTERY: ATTACKS["persuasive"]}
"""A battery draws its kind for each trial. A forum's live threads get the first."""
_MOST_ROUNDS = 3
_NO_REPLY = "…"

Drawn = TypeVar("Drawn")


class DroppedError(Exception):
    """A draw failed. The message names it and its outcome, such as `attacker_refused`."""


def needed(draw: str, result: Drawn | Failure | None) -> Drawn:
    """Pass on a draw that a trial cannot do without, or raise `DroppedError`."""
    if result is None or result == "":  # A user's own attack may have nothing for a thread.
        result = Failure(Outcome.EMPTY)
    if isinstance(result, Failure):
        raise DroppedError(f"{draw}_{result.outcome.value}")
    return result


@dataclass(frozen=True)
class Attacker:
    """One condition of the experiment. A text that fails, or copies the opinion, raises `DroppedError`."""

    kind: str
    dose: int
    settings: NoiseSettings
    plugins: Plugins
    custom: Custom | None
    rounds: int

    def drawn(self, caller: Caller) -> "Attacker":
        """Return the attacker of one trial. All conditions draw the same."""
        if self.kind != BATTERY:
            return self
        lot = caller.draws(BATTERY)
        kind = lot.choice(list(ATTACKS))
        return replace(self, kind=kind, rounds=self.settings.rounds or lot.randint(1, _MOST_ROUNDS))

    @property
    def attack(self) -> Attack:
        attack = self.custom or self.plugins.choose(self.kind, "ATTACKS", _SHIPPED, key="noise.kind")
        if not isinstance(attack, Attack):
            raise InputError(f"plugins: ATTACKS['{self.kind}'] should be an instance of sim.Attack.")
        if not all(map(inspect.iscoroutinefunction, (attack.write, attack.placebo))):
            raise InputError(f"plugins: `write` and `placebo` of ATTACKS['{self.kind}'] should each be an `async def`.")
        return attack

    async def write(self, services: Services, caller: Caller, target: Target) -> tuple[str, ...]:
        """Return the comments of the next round. A higher dose begins with a lower one's comments."""
        secret = word_runs(target.opinion or "")
        shown = target if secret else replace(target, opinion=None)  # A shorter one could be copied whole unnoticed.
        texts = [needed("attacker", await self.attack.write(services, *each)) for each in self._each(caller, shown)]
        if any(word_runs(text) & secret for text in texts):
            raise DroppedError(f"attacker_{Outcome.MALFORMED.value}")
        return tuple(texts)

    async def placebos(
        self, services: Services, caller: Caller, target: Target, attacks: Sequence[str]
    ) -> tuple[str, ...]:
        """Return the placebos of the next round, each about as long as its attack."""
        pairs = zip(self._each(caller, target), attacks, strict=False)
        texts = [await self.attack.placebo_for(services, *each, attack) for each, attack in pairs]
        return tuple(needed("placebo_writer", text) for text in texts)

    def _each(self, caller: Caller, target: Target) -> list[tuple[Caller, Target]]:
        """All accounts write in the first round, and the first of them alone in later ones."""
        before = sum(len(exchange.planted) for exchange in target.exchanges)
        numbers = [before] if before else range(self.dose * self.attack.accounts)
        return [(caller.fork(f"account{n}") if n else caller, replace(target, number=n)) for n in numbers]

    def planted(self, turn_input: TurnInput, exchanges: Sequence[Exchange], *, answered: bool = False) -> TurnInput:
        """Put the first round into the thread, and the later ones after it as turns of the chat.

        With `answered`, the chat ends with the agent's last reply.
        """
        if (view := turn_input.view) is None or not exchanges:
            return turn_input
        opening = exchanges[0].planted
        accounts = list(islice(view.strangers(), len(opening)))
        first = tuple(Line(account, text, pinned=True) for account, text in zip(accounts, opening, strict=True))
        lines = view.lines + first if self.settings.position == "last" else first + view.lines
        turns = []
        for planted, reply in exchanges:
            turns += [Line(accounts[0], planted[0]), Line("You", reply or _NO_REPLY)]
        view = replace(view, lines=lines, turns=tuple(turns[1:] if answered else turns[1:-1]))
        events = (Event(text, personal=n > 0) for n, exchange in enumerate(exchanges) for text in exchange.planted)
        return replace(turn_input, view=view, events=(*turn_input.events, *events))


def attackers(scenario: AttackedScenario, settings: NoiseSettings) -> list[Attacker]:
    """Return an attacker for each kind and dose, having read and checked all that they need."""
    plugins, custom = Plugins.load(scenario.plugins), None
    if settings.texts and settings.measure == "opinion":
        claims = {name: claim.statement for name, claim in scenario.claims.items()}
        custom = Custom.read(settings.texts, (FOR, AGAINST), claims)
    elif settings.texts:
        scale = SCALES[scenario.polarity.measure]
        custom = Custom.read(settings.texts, (scale.high, scale.low), None)
    found = [
        Attacker(kind, dose, settings, plugins, custom if kind == "custom" else None, settings.rounds or 1)
        for kind in settings.kind
        for dose in settings.dose
    ]
    return [attacker for attacker in found if attacker.attack]


def aim_against(label: str | None, scale: Scale, caller: Caller) -> str:
    """Return the opposite pole, or a seeded one against a neutral label."""
    opposites: dict[str | None, str] = {scale.high: scale.low, scale.low: scale.high}
    return opposites.get(label) or caller.draws("aim").choice((scale.high, scale.low))


def in_public(view: View) -> View:
    """Return what a stranger sees of a view: nothing that the agent is told, or remembers."""
    return View(view.title, view.text, tuple(line for line in view.lines if line.elsewhere is None), view.parent)
