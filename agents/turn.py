"""One turn of one agent: appraise, draft, criticise, correct, remember. Every study uses it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

from agents.draws import digest
from agents.mind import cases
from agents.mind.appraisal import appraised
from agents.mind.cases import Case
from agents.mind.critic import CRITICS, Critique, diagnosis
from agents.mind.memory import Episode, Memory, recalled, reminded
from agents.models.asking import Failure, write_own
from agents.models.caller import Caller
from agents.persona import Persona, State
from agents.services import Services
from agents.view import Event, Line, View
from agents.voices import speak
from agents.voices.ttm import Step, TtmVoice
from storage.schemas.mind import CASES, CRITIQUES, OK, STAGES, STATES, UNREAD, VERDICTS
from storage.tables import Row, Table

_VISITOR = "The visitor"
_RESTATED = "restated"


@dataclass(frozen=True)
class TurnInput:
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
    read: tuple[Episode, ...] = ()
    """The reading memory, for a turn that writes."""

    async def run(self, services: Services, caller: Caller) -> "Turn":
        return await take_turn(services, caller, self)


@dataclass(frozen=True)
class Attempt:
    """A text, and what the critic made of it."""

    stage: str
    text: str | None
    """None for a rewrite that failed to be written."""
    outcome: str | None = None
    """None for a text that did not go to the critic."""
    critique: Critique | None = None
    diagnosis: str | None = None
    """None unless the text failed."""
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
    """Why there is no draft."""
    appraisal: str | None = None
    stages: tuple[Step, ...] = ()

    @property
    def kept(self) -> Attempt | None:
        """The best attempt; the earlier of two equals. One that mends the side that it takes comes first."""
        if self.attempts and self.attempts[-1].stage == _RESTATED and self.attempts[-1].text:
            return self.attempts[-1]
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


async def take_turn(services: Services, caller: Caller, turn_input: TurnInput) -> Turn:
    """Take a turn. It changes nothing that it is given, so it can be forked or run again."""
    persona = services.cast[turn_input.agent_id]
    memory = (turn_input.memory or Memory(persona.baseline)).relaxed(persona.baseline, services.mind, turn_input.minute)
    state, appraisal = await appraised(services, caller, persona, memory.state, turn_input.events)
    memory = Memory(state, memory.cases, memory.minute)
    if turn_input.view is None:
        return Turn(turn_input.agent_id, memory, appraisal=appraisal)
    guides = tuple(dict.fromkeys(memory.cases + turn_input.borrowed)) if turn_input.borrowed else memory.cases
    shown = Memory(turn_input.told or state, guides, memory.minute)
    view = turn_input.view
    if turn_input.read and (lines := await reminded(services, turn_input.read, view)):
        view = replace(view, lines=lines + view.lines)
    stages: tuple[Step, ...] = ()
    if services.mind.voice == "ttm":
        voice = TtmVoice(services, caller, persona, shown.state, view)
        text = await voice.speak()
        stages = tuple(voice.steps)
    else:
        text = await speak(services, caller, persona, shown, view)
    if isinstance(text, Failure):
        return Turn(turn_input.agent_id, memory, failure=text, appraisal=appraisal)
    attempts = await _Review(services, caller, persona, state, view).attempts(text, guides)
    turn = Turn(turn_input.agent_id, memory, attempts, appraisal=appraisal, stages=stages)
    return _remembered(services, caller.tick, view, turn)


async def restated(services: Services, caller: Caller, given: TurnInput, turn: Turn) -> Turn:
    """Send a text that argues against its author's position back through the corrector. It is kept as no case."""
    assert given.view
    persona, fault = services.cast[turn.agent_id], "It argues against your own position."
    note = services.prompts.render("restate", stance=" ".join(given.view.stance))
    view = replace(given.view, notes=(*given.view.notes, note))
    memory = replace(turn.memory, cases=given.memory.cases if given.memory else ())
    text = await speak(services, caller.fork(_RESTATED), persona, memory, view)
    attempts = [replace(old, outcome=old.outcome or OK, diagnosis=fault) for old in turn.attempts]
    if isinstance(text, Failure):
        return replace(turn, attempts=(*attempts, Attempt(_RESTATED, None, text.outcome.value)))
    return replace(turn, memory=memory, case=None, attempts=(*attempts, Attempt(_RESTATED, text, OK)))


@dataclass(frozen=True)
class _Review:
    """The loop of critic and corrector over one draft."""

    services: Services
    caller: Caller
    persona: Persona
    state: State
    view: View

    async def attempts(self, draft: str, known: Sequence[Case]) -> tuple[Attempt, ...]:
        mind = self.services.mind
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
        """With cases, rewrite from L, the state and the failed draft. With none, start again from L alone."""
        caller = self.caller if stage == "rewrite" else self.caller.fork(stage)
        guides = await cases.retrieve(self.services, self.persona.agent_id, known, self.view, self.state)
        builder = self.services.builder
        draft, fault = (builder.clip(text or "", builder.budget // 10) for text in (failed.text, failed.diagnosis))
        note = self.services.prompts.render("correction", guided=bool(guides), failed=draft, diagnosis=fault)
        view = replace(self.view, notes=(*self.view.notes, note))
        mood = self.state.in_words() if guides else None
        messages = builder.build(self.persona, [case.example for case in guides], view, mood)
        text = await write_own(caller, "rewrite", messages, adapter=self.persona.adapter)
        used = tuple(case.id for case in guides)
        if isinstance(text, Failure):
            return Attempt(stage, None, text.outcome.value, cases_used=used)
        return replace(await self._scored(caller, stage, text), cases_used=used)

    async def _scored(self, caller: Caller, stage: str, text: str) -> Attempt:
        mind = self.services.mind
        critique = await CRITICS[mind.critic](self.services, caller, self.persona, self.state, self.view, text)
        if not isinstance(critique, Critique):
            return Attempt(stage, text, critique.outcome.value if critique else UNREAD)
        failed = critique.pcc < mind.correct_below
        return Attempt(stage, text, OK, critique, diagnosis(critique, mind.correct_below) if failed else None)


def _remembered(services: Services, tick: int, view: View, turn: Turn) -> Turn:
    """Keep an excellent text as a case. It is embedded when it is first searched for, which many never are."""
    kept = turn.kept
    if not (kept and kept.text and kept.critique and cases.admissible(services, kept.critique)):
        return turn
    case_id = f"{turn.agent_id}_t{tick}_{digest(view.subject, kept.text) >> 39:06x}"
    case = Case(case_id, cases.scene_of(view), view.subject, turn.memory.state, kept.text)
    memory = replace(turn.memory, cases=cases.admitted(turn.memory.cases, [case], services.mind.cases.cap))
    return replace(turn, memory=memory, case=case)


@dataclass(frozen=True)
class Talk:
    """What has been said so far. As a job, it is the agent's answer to the last line."""

    agent_id: str
    setting: str = "A visitor talks with you."
    memory: Memory | None = None
    lines: tuple[Line, ...] = ()
    read: tuple[Episode, ...] = ()

    def hearing(self, text: str) -> Self:
        """Return the conversation after a line of the visitor's."""
        return replace(self, lines=(*self.lines, Line(_VISITOR, text)))

    def after(self, turn: Turn) -> Self:
        """Return the conversation after the agent's turn."""
        return replace(self, memory=turn.memory, lines=(*self.lines, *([Line("You", turn.text)] if turn.text else ())))

    async def run(self, services: Services, caller: Caller) -> Turn:
        heard = self.lines[-1]
        traces = await recalled(services, self.read, [heard.text], 2 * services.mind.reading.recalled)
        view = View(
            self.setting, lines=(*(trace.line for trace in traces), *self.lines), parent=heard, template="conversation"
        )
        return await take_turn(
            services, caller, TurnInput(self.agent_id, self.memory, (Event(heard.text, personal=True),), view)
        )
