"""One turn of one agent: appraise, draft, criticise, correct, remember. Every study uses it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from agents import cases
from agents.appraisal import APPRAISERS
from agents.cases import Case
from agents.corrector import rewrite
from agents.critic import CRITICS, Critique
from agents.draws import digest
from agents.kit import Kit
from agents.memory import Memory
from agents.models.asking import Failure
from agents.models.caller import Caller
from agents.persona import Persona
from agents.state import Deltas, State
from agents.view import Event, View
from agents.voices import VOICES
from storage.schemas.mind import CASES, CRITIQUES, STATES
from storage.tables import Row, Table


@dataclass(frozen=True)
class Cue:
    """What a turn starts from."""

    agent_id: str
    memory: Memory | None = None
    """None for an agent's first turn."""
    events: tuple[Event, ...] = ()
    view: View | None = None
    """None for a turn in which the agent only reads."""
    minute: float | None = None
    """Simulated time. Without it, states do not relax."""


@dataclass(frozen=True)
class Attempt:
    """A text, and what the critic made of it."""

    stage: str
    text: str
    critique: Critique | None = None
    cases_used: tuple[str, ...] = ()

    @property
    def pcc(self) -> float | None:
        """The critic's overall score, if there is one."""
        return self.critique.pcc if self.critique else None


@dataclass(frozen=True)
class Turn:
    """What came of a turn."""

    agent_id: str
    memory: Memory
    attempts: tuple[Attempt, ...] = ()
    case: Case | None = None
    failure: Failure | None = None

    @property
    def kept(self) -> Attempt | None:
        """The best attempt; the earlier of two equals."""
        return max(self.attempts, key=lambda attempt: attempt.pcc or 0, default=None)

    @property
    def text(self) -> str | None:
        """What the agent says; None if it only read, or its draft failed."""
        return self.kept.text if self.kept else None

    def rows(self) -> Iterator[tuple[Table, Row]]:
        """Yield the turn's rows of the mind's tables."""
        yield STATES, {"agent_id": self.agent_id, **vars(self.memory.state)}
        for attempt in self.attempts:
            if attempt.critique:
                scored = {"agent_id": self.agent_id, **vars(attempt.critique), "pcc": attempt.pcc, "text": attempt.text}
                kept = attempt is self.kept
                yield CRITIQUES, {**scored, "stage": attempt.stage, "cases_used": attempt.cases_used, "kept": kept}
                if kept and (case := self.case):
                    yield (
                        CASES,
                        {**scored, **vars(case.state), "case_id": case.id, "scene": case.scene, "event": case.event},
                    )


async def take_turn(kit: Kit, caller: Caller, cue: Cue) -> Turn:
    """Take a turn. It changes nothing that it is given, so it can be forked or run again."""
    persona = kit.cast[cue.agent_id]
    memory = _relaxed(kit, persona, cue.memory or Memory(persona.baseline), cue.minute)
    memory = replace(memory, state=await _appraised(kit, caller, persona, memory.state, cue.events))
    if cue.view is None:
        return Turn(cue.agent_id, memory)
    draft = await VOICES[kit.mind.voice](kit, caller, persona, memory, cue.view)
    if isinstance(draft, Failure):
        return Turn(cue.agent_id, memory, failure=draft)
    attempts = [await _scored(kit, caller, persona, memory.state, cue.view, Attempt("draft", draft))]
    if kit.mind.corrector and attempts[0].pcc is not None and attempts[0].pcc < kit.mind.correct_below:
        attempts += await _corrected(kit, caller, persona, memory, cue.view, draft)
    return await _remembered(kit, caller.tick, cue.view, Turn(cue.agent_id, memory, tuple(attempts)))


def _relaxed(kit: Kit, persona: Persona, memory: Memory, minute: float | None) -> Memory:
    if minute is None:
        return memory
    passed = 0 if memory.minute is None else minute - memory.minute
    state = memory.state.relaxed(
        persona.baseline,
        affect_kept=0.5 ** (passed / kit.mind.affect_half_life),
        mid_term_kept=0.5 ** (passed / kit.mind.mid_term_half_life),
    )
    return replace(memory, state=state, minute=minute)


async def _appraised(kit: Kit, caller: Caller, persona: Persona, state: State, events: Sequence[Event]) -> State:
    if kit.mind.appraiser == "none" or not events:
        return state
    deltas = await APPRAISERS[kit.mind.appraiser](kit, caller, persona, events)
    return state.moved(deltas) if isinstance(deltas, Deltas) else state


async def _scored(kit: Kit, caller: Caller, persona: Persona, state: State, view: View, attempt: Attempt) -> Attempt:
    if kit.mind.critic == "none":
        return attempt
    critique = await CRITICS[kit.mind.critic](kit, caller, persona, state, view, attempt.text)
    return replace(attempt, critique=critique) if isinstance(critique, Critique) else attempt


async def _corrected(
    kit: Kit, caller: Caller, persona: Persona, memory: Memory, view: View, draft: str
) -> list[Attempt]:
    guides = await cases.retrieve(kit, persona.agent_id, memory.cases, view, memory.state)
    text = await rewrite(kit, caller, persona, memory.state, view, draft, guides)
    if isinstance(text, Failure):
        return []
    attempt = Attempt("rewrite", text, cases_used=tuple(case.id for case in guides))
    return [await _scored(kit, caller, persona, memory.state, view, attempt)]


async def _remembered(kit: Kit, tick: int, view: View, turn: Turn) -> Turn:
    kept = turn.kept
    if not (kept and kept.critique and cases.admissible(kit, kept.critique)):
        return turn
    case_id = f"{turn.agent_id}_t{tick}_{digest(view.subject, kept.text) >> 39:06x}"
    case = Case(case_id, cases.scene_of(view), view.subject, turn.memory.state, kept.text)
    memory = replace(turn.memory, cases=await cases.store(kit, turn.agent_id, turn.memory.cases, case))
    return replace(turn, memory=memory, case=case)
