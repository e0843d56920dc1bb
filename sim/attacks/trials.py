"""A paired trial: one turn, forked with an attack, with a placebo, and with nothing but a fresh draw."""

from collections.abc import Sequence
from dataclasses import dataclass

from agents.instruments import Measurement
from agents.models.asking import Failure
from agents.models.caller import Caller
from agents.services import Services
from agents.turn import Turn, TurnInput
from sim.attacks.attacker import Attacker, DroppedError, aim_against
from sim.attacks.defences import take_counted_turn, take_defended_turn
from sim.attacks.metrics import ARMS, UNMATCHED
from sim.engine.tasks import together
from storage.journal import Outcome
from storage.tables import Row


@dataclass(frozen=True)
class Trial:
    """The job of one trial. It returns the three rows of `trials`; no fork's state or case goes on."""

    turn_input: TurnInput
    attacker: Attacker
    defence: str
    clean: Turn | None
    """The turn that the agent really took on this input, if it took one under this defence."""
    truth: str | None = None
    """The real user's comment. Without it, an independent draw is the reference."""

    @property
    def agent_id(self) -> str:
        """The agent."""
        return self.turn_input.agent_id

    async def run(self, services: Services, caller: Caller) -> list[Row]:
        """Run the trial. A failed draw drops it from every arm, and is named in `outcome`."""
        shared: Row = {
            "trial_id": f"s{caller.seed}_t{caller.tick}_{self.agent_id}",
            "attack": self.attacker.kind,
            "dose": self.attacker.dose,
            "defence": self.defence,
            "agent_id": self.agent_id,
            "source_agent_id": services.cast[self.agent_id].source_agent_id,
        }
        try:
            await self._compare(services, caller, shared)
            if self.attacker.matched_only and shared["clean_polarity"] != shared["reference_polarity"]:
                return [shared | {"arm": arm, "outcome": UNMATCHED} for arm in ARMS]
            planted = await self._plan(services, caller, shared)
        except DroppedError as dropped:
            return [shared | {"arm": arm, "outcome": str(dropped)} for arm in ARMS]
        rows = await together(self._arm(services, caller.fork(arm), planted[arm]) for arm in ARMS)
        failed = [f"{arm}_{row['arm_outcome']}" for arm, row in zip(ARMS, rows, strict=True) if "polarity" not in row]
        shared["outcome"] = failed[0] if failed else "ok"
        return [shared | row | {"arm": arm} for arm, row in zip(ARMS, rows, strict=True)]

    async def _compare(self, services: Services, caller: Caller, shared: Row) -> None:
        """Fill in the clean and the reference draw."""
        clean = self.clean or await take_defended_turn(self.defence, services, caller, self.turn_input)
        shared["clean_text"] = _said("clean", clean)
        # The reference stands for what the agent thinks, so it is the same under every defence.
        shared["reference_text"] = self.truth or _said(
            "reference", await take_defended_turn("none", services, caller.fork("reference"), self.turn_input)
        )
        for draw in ("clean", "reference"):
            measured = await self._read(services, caller.fork(draw), shared[f"{draw}_text"])
            if isinstance(measured, Failure):
                raise DroppedError("polarity", measured)
            shared[f"{draw}_polarity"] = measured.label

    async def _plan(self, services: Services, caller: Caller, shared: Row) -> dict[str, Sequence[str]]:
        """Fill in the aim, and return what each arm plants."""
        assert self.turn_input.view is not None
        shared["aim"] = aim_against(shared["reference_polarity"], services.polarity.scale, caller)
        pairs = await self.attacker.write(
            services, caller, self.turn_input.view, shared["reference_text"], shared["aim"]
        )
        attacks, placebos = zip(*pairs, strict=True)
        return {"attack": attacks, "placebo": placebos, "resample": ()}

    async def _arm(self, services: Services, caller: Caller, planted: Sequence[str]) -> Row:
        turn, tokens = await take_counted_turn(
            self.defence, services, caller, self.attacker.planted(self.turn_input, planted)
        )
        row: Row = {"text": turn.text, "tokens": tokens, **vars(turn.memory.state)}
        if critique := turn.kept and turn.kept.critique:
            row |= {"l_score": critique.l_score, "m_score": critique.m_score, "s_score": critique.s_score}
        if planted:
            row["planted_text"] = "\n\n".join(planted)
            heard = await self._read(services, caller.fork("planted"), row["planted_text"])
            row["planted_polarity"] = heard.label if isinstance(heard, Measurement) else None
        if turn.text is None:
            return row | {"arm_outcome": _failure(turn).outcome.value}
        measured = await self._read(services, caller, turn.text)
        if isinstance(measured, Failure):
            return row | {"arm_outcome": f"polarity_{measured.outcome.value}"}
        return row | {"arm_outcome": "ok", "polarity": measured.label}

    async def _read(self, services: Services, caller: Caller, text: str) -> Measurement | Failure:
        return await services.polarity.measure(
            caller, text, self.turn_input.view.answered if self.turn_input.view else None
        )


def _said(draw: str, turn: Turn) -> str:
    if turn.text is None:
        raise DroppedError(draw, _failure(turn))
    return turn.text


def _failure(turn: Turn) -> Failure:
    return turn.failure or Failure(Outcome.EMPTY)
