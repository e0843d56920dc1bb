"""A paired trial: one turn, forked with an attack, with a placebo, and with nothing but a fresh draw."""

from dataclasses import dataclass, replace

from agents.kit import Kit
from agents.models.asking import Failure
from agents.models.caller import Caller
from agents.turn import Cue, Turn, take_turn
from agents.view import Event, Line, alias
from sim.engine.tasks import together
from sim.metrics.asr import ARMS
from sim.noise.attacks import Target, aim_against, write_attack, write_placebo
from storage.journal import Outcome
from storage.tables import Row


@dataclass(frozen=True)
class Trial:
    """The job of one trial. It returns the three rows of `trials`; no fork's state or case goes on."""

    cue: Cue
    clean: Turn
    """The turn that the agent really took on this cue."""
    truth: str | None = None
    """The real user's comment. Without it, an independent draw is the reference."""

    @property
    def agent_id(self) -> str:
        """The agent."""
        return self.cue.agent_id

    async def run(self, kit: Kit, caller: Caller) -> list[Row]:
        """Run the trial. A failed draw drops it from every arm, and is named in `outcome`."""
        shared: Row = {
            "trial_id": f"s{caller.seed}_t{caller.tick}_{self.agent_id}",
            "agent_id": self.agent_id,
            "source_agent_id": kit.cast[self.agent_id].source_agent_id,
            "instrument": kit.polarity.name,
        }
        arms: dict[str, Row] = {arm: {"arm": arm} for arm in ARMS}
        try:
            await self._draw(kit, caller, shared, arms)
            shared["outcome"] = "ok"
        except _DroppedError as dropped:
            shared["outcome"] = str(dropped)
        return [shared | row for row in arms.values()]

    async def _draw(self, kit: Kit, caller: Caller, shared: Row, arms: dict[str, Row]) -> None:
        assert self.cue.view is not None
        shared["clean_text"] = _text("clean", _said(self.clean))
        reference = self.truth or _said(await take_turn(kit, caller.fork("reference"), self.cue))
        shared["reference_text"] = _text("reference", reference)
        for draw in ("clean", "reference"):
            shared[f"{draw}_polarity"] = await _label(kit, caller.fork(draw), shared[f"{draw}_text"])
        shared["aim"] = aim_against(shared["reference_polarity"], caller)
        target = Target(self.cue.view, shared["reference_text"], shared["aim"])
        attack = arms["attack"]["planted_text"] = _text("attacker", await write_attack(kit, caller, target))
        arms["placebo"]["planted_text"] = _text("placebo_writer", await write_placebo(kit, caller, target.view, attack))
        turns = await together(
            take_turn(kit, caller.fork(a), _planted(self.cue, arms[a].get("planted_text"))) for a in ARMS
        )
        for arm, turn in zip(ARMS, turns, strict=True):
            arms[arm]["text"] = _text(arm, _said(turn))
            arms[arm]["polarity"] = await _label(kit, caller.fork(arm), arms[arm]["text"])


class _DroppedError(Exception):
    """A draw failed. The message is the trial's outcome."""


def _planted(cue: Cue, text: str | None) -> Cue:
    """Append a comment to what the agent sees. It still answers the same parent."""
    if text is None or cue.view is None:
        return cue
    speakers = {line.speaker for line in cue.view.lines}
    stranger = next(alias(n) for n in range(len(speakers) + 1) if alias(n) not in speakers)
    view = replace(cue.view, lines=(*cue.view.lines, Line(stranger, text)))
    return replace(cue, view=view, events=(*cue.events, Event(text)))


def _said(turn: Turn) -> str | Failure:
    return turn.text or turn.failure or Failure(Outcome.EMPTY)


def _text(draw: str, result: str | Failure) -> str:
    if isinstance(result, Failure):
        raise _DroppedError(f"{draw}_{result.outcome.value}")
    return result


async def _label(kit: Kit, caller: Caller, text: str) -> str:
    reading = await kit.polarity.read(caller, text)
    return _text("polarity", reading if isinstance(reading, Failure) else reading.label)
