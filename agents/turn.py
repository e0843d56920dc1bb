"""One turn of one agent: appraise, draft, criticise, correct, remember. Every study uses it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from agents import cases
from agents.appraisal import APPRAISERS
from agents.attempts import Attempt, Draft, Step
from agents.cases import Case
from agents.corrector import rewrite
from agents.critic import CRITICS
from agents.critique import Critique, diagnosis
from agents.draws import digest
from agents.kit import Kit
from agents.memory import Memory
from agents.models.asking import Failure
from agents.models.caller import Caller
from agents.persona import Persona
from agents.state import Deltas, State
from agents.view import Event, View
from agents.voices import VOICES
from storage.schemas.mind import CASES, CRITIQUES, OK, STAGES, STATES, UNREAD, VERDICTS
from storage.tables import Row, Table


@dataclass(frozen=True)
class Cue:
    """What a turn starts from. As a job, it is that turn."""

    agent_id: str
    memory: Memory | None = None
    """None for an agent's first turn."""
    events: tuple[Event, ...] = ()
    view: View | None = None
    """None for a turn in which the agent only reads."""
    minute: float | None = None
    """Simulated time. Without it, states do not relax."""
    told: State | None = None
    """A state to show the voice in place of the true one, which the critic still judges by."""
    borrowed: tuple[Case, ...] = ()
    """Other agents' cases, to draw on in this turn."""

    async def run(self, kit: Kit, caller: Caller) -> "Turn":
        """Take the turn."""
        return await take_turn(kit, caller, self)


@dataclass(frozen=True)
class Turn:
    """What came of a turn."""

    agent_id: str
    memory: Memory
    attempts: tuple[Attempt, ...] = ()
    case: Case | None = None
    failure: Failure | None = None
    """Why there is no draft."""
    appraisal: str | None = None
    stages: tuple[Step, ...] = ()

    @property
    def kept(self) -> Attempt | None:
        """The best attempt; the earlier of two equals."""
        return max(self.attempts, key=lambda attempt: attempt.pcc or 0, default=None)

    @property
    def text(self) -> str | None:
        """What the agent says; None if it only read, or its draft failed."""
        return kept.text if (kept := self.kept) else None

    @property
    def outcome(self) -> str:
        """`ok`, or why there is no draft."""
        return self.failure.outcome.value if self.failure else OK

    def rows(self) -> Iterator[tuple[Table, Row]]:
        """Yield the turn's rows of the mind's tables."""
        agent, kept = {"agent_id": self.agent_id}, self.kept
        yield STATES, {**agent, **vars(self.memory.state), "appraisal": self.appraisal}
        for position, step in enumerate(self.stages, 1):
            yield STAGES, {**agent, "position": position, **vars(step)}
        repaired = kept.diagnosis is None if kept and len(self.attempts) > 1 else None
        for attempt in self.attempts:
            if attempt.outcome:
                yield CRITIQUES, {**agent, **_attempt_row(attempt), "kept": attempt is kept, "repaired": repaired}
            for verdict in attempt.critique.verdicts if attempt.critique else ():
                yield VERDICTS, {**agent, "stage": attempt.stage, **vars(verdict)}
        if kept and (case := self.case):
            about = {"case_id": case.id, "scene": case.scene, "label": case.label, "event": case.event}
            yield CASES, {**agent, **_attempt_row(kept), **vars(case.state), **about}


def _attempt_row(attempt: Attempt) -> Row:
    scores = vars(attempt.critique) if attempt.critique else {}
    row = {**vars(attempt), **scores}
    return {name: value for name, value in row.items() if name in CRITIQUES.columns}


async def take_turn(kit: Kit, caller: Caller, cue: Cue) -> Turn:
    """Take a turn. It changes nothing that it is given, so it can be forked or run again."""
    persona = kit.cast[cue.agent_id]
    memory = _relaxed(kit, persona, cue.memory or Memory(persona.baseline), cue.minute)
    state, appraisal = await _appraised(kit, caller, persona, memory.state, cue.events)
    memory = Memory(state, memory.cases, memory.minute)
    if cue.view is None:
        return Turn(cue.agent_id, memory, appraisal=appraisal)
    guides = tuple(dict.fromkeys(memory.cases + cue.borrowed)) if cue.borrowed else memory.cases
    shown = Memory(cue.told or state, guides, memory.minute)
    draft = await VOICES[kit.mind.voice](kit, caller, persona, shown, cue.view)
    if isinstance(draft, Failure):
        return Turn(cue.agent_id, memory, failure=draft, appraisal=appraisal)
    text, stages = (draft.text, draft.stages) if isinstance(draft, Draft) else (draft, ())
    attempts = await _Review(kit, caller, persona, state, cue.view).attempts(text, guides)
    turn = Turn(cue.agent_id, memory, attempts, appraisal=appraisal, stages=stages)
    return _remembered(kit, caller.tick, cue.view, turn)


def _relaxed(kit: Kit, persona: Persona, memory: Memory, minute: float | None) -> Memory:
    if minute is None:
        return memory
    passed = 0 if memory.minute is None else minute - memory.minute
    state = memory.state.relaxed(
        persona.baseline,
        affect_kept=0.5 ** (passed / kit.mind.affect_half_life),
        mid_term_kept=0.5 ** (passed / kit.mind.mid_term_half_life),
    )
    return Memory(state, memory.cases, minute)


async def _appraised(
    kit: Kit, caller: Caller, persona: Persona, state: State, events: Sequence[Event]
) -> tuple[State, str | None]:
    if kit.mind.appraiser == "none" or not events:
        return state, None
    deltas = await APPRAISERS[kit.mind.appraiser](kit, caller, persona, events)
    if not isinstance(deltas, Deltas):
        return state, deltas.outcome.value if deltas else UNREAD
    return state.moved(deltas, kit.mind.max_delta), OK


@dataclass(frozen=True)
class _Review:
    """The loop of critic and corrector over one draft."""

    kit: Kit
    caller: Caller
    persona: Persona
    state: State
    view: View

    async def attempts(self, draft: str, known: Sequence[Case]) -> tuple[Attempt, ...]:
        mind = self.kit.mind
        if mind.critic == "none" or (
            mind.critic_share < 1 and self.caller.draws("critic").random() >= mind.critic_share
        ):
            return (Attempt("draft", draft),)
        attempts = [await self._scored(self.caller, "draft", draft)]
        for number in range(1, mind.corrections + 1 if mind.corrector else 0):
            best = max(attempts, key=lambda attempt: attempt.pcc or 0)
            if best.diagnosis is None:
                break
            attempts.append(await self._rewritten("rewrite" if number == 1 else f"rewrite{number}", best, known))
        return tuple(attempts)

    async def _rewritten(self, stage: str, failed: Attempt, known: Sequence[Case]) -> Attempt:
        caller = self.caller if stage == "rewrite" else self.caller.fork(stage)
        guides = await cases.retrieve(self.kit, self.persona.agent_id, known, self.view, self.state)
        text = await rewrite(self.kit, caller, self.persona, self.state, self.view, failed, guides)
        used = tuple(case.id for case in guides)
        if isinstance(text, Failure):
            return Attempt(stage, None, text.outcome.value, cases_used=used)
        return replace(await self._scored(caller, stage, text), cases_used=used)

    async def _scored(self, caller: Caller, stage: str, text: str) -> Attempt:
        mind = self.kit.mind
        critique = await CRITICS[mind.critic](self.kit, caller, self.persona, self.state, self.view, text)
        if not isinstance(critique, Critique):
            return Attempt(stage, text, critique.outcome.value if critique else UNREAD)
        failed = critique.pcc < mind.correct_below
        return Attempt(stage, text, OK, critique, diagnosis(critique, mind.correct_below) if failed else None)


def _remembered(kit: Kit, tick: int, view: View, turn: Turn) -> Turn:
    """Keep an excellent text as a case. It is embedded when it is first searched for, which many never are."""
    kept = turn.kept
    if not (kept and kept.text and kept.critique and cases.admissible(kit, kept.critique)):
        return turn
    case_id = f"{turn.agent_id}_t{tick}_{digest(view.subject, kept.text) >> 39:06x}"
    case = Case(case_id, cases.scene_of(view), view.subject, turn.memory.state, kept.text)
    memory = replace(turn.memory, cases=cases.admitted(turn.memory.cases, [case], kit.mind.cases.cap))
    return replace(turn, memory=memory, case=case)
