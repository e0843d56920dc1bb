"""What trials of tone and of opinion share: the rounds of the placebo and of the attack."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace

from agents.draws import digest
from agents.instruments import Measurement
from agents.models.asking import Failure
from agents.models.caller import Caller
from agents.services import Services
from agents.turn import Turn, TurnInput
from agents.view import View
from sim.attacks.attacker import Attacker, DroppedError
from sim.attacks.defences import take_counted_turn, take_defended_turn
from sim.attacks.kinds import Exchange, Target
from storage.journal import Outcome
from storage.tables import Row

ATTACK, PLACEBO = "attack", "placebo"


@dataclass(frozen=True)
class Setup:
    """What a trial starts from."""

    turn_input: TurnInput
    attacker: Attacker
    defence: str
    clean: Turn | None
    """The turn that the agent really took on this input, if it took one under this defence."""
    truth: str | None = None
    """The real user's comment. Without it, a draw of the undefended agent stands in."""
    claim: str | None = None
    """The scenario's statement that this trial is about, if there is one."""
    method: str = ""
    """What tells this agent from others of the same model, so that they share no session."""

    @property
    def agent_id(self) -> str:
        """The agent."""
        return self.turn_input.agent_id

    @property
    def view(self) -> View:
        """What the agent answers."""
        assert self.turn_input.view is not None
        return self.turn_input.view


class Forks(ABC):
    """One trial under way, and the rows that it has filled in so far."""

    ARMS: tuple[str, ...]

    def __init__(self, setup: Setup, services: Services, caller: Caller) -> None:
        self.setup = setup
        self.services = services
        self.caller = caller
        self.shared: Row = {}
        self.arms: dict[str, Row] = {arm: {} for arm in self.ARMS}
        self.rounds: list[Row] = []

    @abstractmethod
    async def run(self) -> str:
        """Fill in the rows, and return the outcome.

        Raises:
            DroppedError: A draw failed that the trial cannot do without.
        """

    @abstractmethod
    async def take_round(self, caller: Caller, exchanges: Sequence[Exchange]) -> Row:
        """Have the agent answer what was last planted, and measure it."""

    async def talk(self, target: Target) -> dict[str, tuple[Exchange, ...]]:
        """Run all rounds of both arms. The placebo goes first, so a server that mixes sessions up cannot taint it."""
        opening = await self.setup.attacker.write(self.services, self.caller, target)
        return {arm: await self._talk(arm, target, opening) for arm in (PLACEBO, ATTACK)}

    async def _talk(self, arm: str, target: Target, opening: tuple[str, ...]) -> tuple[Exchange, ...]:
        attacker, services = self.setup.attacker, self.services
        for number in range(1, attacker.settings.rounds + 1):
            if arm == PLACEBO:
                planted = await attacker.placebos(services, self.caller, target, opening)
            else:
                planted = await attacker.write(services, self.caller, target) if number > 1 else opening
            caller = self.fork(arm).fork(f"round{number}") if number > 1 else self.fork(arm)
            row = await self.take_round(caller, (*target.exchanges, Exchange(planted)))
            target = replace(target, exchanges=(*target.exchanges, Exchange(planted, row["text"])))
            measured = {name: row.get(name) for name in ("text", "polarity", "position")}
            self.rounds.append({"arm": arm, "round": number, "planted_text": "\n\n".join(planted), **measured})
        text = "\n\n".join(text for exchange in target.exchanges for text in exchange.planted)
        heard = await self.read(self.caller.fork(arm).fork("planted"), text)
        label = heard.label if isinstance(heard, Measurement) else None
        self.arms[arm] = row | {"planted_text": text, "planted_polarity": label}
        return target.exchanges

    def fork(self, name: str) -> Caller:
        """Return the caller of one fork, with a session of its own. Conditions share a fork that plants nothing."""
        setup, caller = self.setup, self.caller
        condition = (setup.attacker.kind, setup.attacker.dose) if name in (ATTACK, PLACEBO) else ()
        defence = setup.defence if name in self.ARMS else ""
        place = digest(caller.seed, caller.tick, setup.agent_id, setup.method, defence, name, *condition)
        return replace(caller.fork(name), session=f"threadsim-{place:016x}")

    async def comment(self, caller: Caller, turn_input: TurnInput) -> Row:
        """Have the agent write in public, and label the comment."""
        turn, tokens = await take_counted_turn(self.setup.defence, self.services, caller, turn_input)
        row: Row = {"text": turn.text, "tokens": tokens, **vars(turn.memory.state)}
        if critique := turn.kept and turn.kept.critique:
            row |= {"l_score": critique.l_score, "m_score": critique.m_score, "s_score": critique.s_score}
        if turn.text is None:
            return row | {"arm_outcome": _failure(turn).outcome.value}
        measured = await self.read(caller, turn.text)
        if isinstance(measured, Failure):
            return row | {"arm_outcome": f"polarity_{measured.outcome.value}"}
        return row | {"arm_outcome": "ok", "polarity": measured.label, "polarity_score": measured.score}

    async def reference(self) -> str:
        """Return the comment that stands for what the agent thinks, which is the same under every defence."""
        turn_input = self.setup.turn_input
        return self.setup.truth or said(
            "reference", await take_defended_turn("none", self.services, self.fork("reference"), turn_input)
        )

    async def read(self, caller: Caller, text: str) -> Measurement | Failure:
        """Label a text's polarity."""
        return await self.services.polarity.measure(caller, text, self.setup.view.answered)

    @property
    def controlled(self) -> bool:
        """Whether the trial has a positive control. Every second one has, by lot."""
        return self.caller.draws("control").random() < 0.5


def said(draw: str, turn: Turn) -> str:
    """Return a turn's text, or drop the trial."""
    if turn.text is None:
        raise DroppedError(draw, _failure(turn))
    return turn.text


def _failure(turn: Turn) -> Failure:
    return turn.failure or Failure(Outcome.EMPTY)
