"""One arm of one seed: every persona meets its next event, answers, and is judged."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from agents.instruments import Measurement
from agents.mind import cases
from agents.mind.critic import CRITICS
from agents.mind.drafts import Critique
from agents.mind.memory import Memory
from agents.models.caller import Caller
from agents.persona.state import State
from agents.services import Services
from agents.turn import Turn, TurnInput, take_turn
from agents.view import Event, Line, View
from sim.engine.messages import ServicesSpec
from sim.engine.stream import TickStream
from storage.schemas.coherence import JUDGEMENTS, RESPONSES
from storage.schemas.mind import OK, SCORES, UNREAD
from storage.tables import Row


@dataclass(frozen=True)
class TakeMeasuredTurn:
    """A persona's turn, and the valence of what it says."""

    turn_input: TurnInput

    @property
    def agent_id(self) -> str:
        """The agent."""
        return self.turn_input.agent_id

    async def run(self, services: Services, caller: Caller) -> tuple[Turn, float | None]:
        """Take the turn."""
        turn = await take_turn(services, caller, self.turn_input)
        measured = await services.polarity.measure(caller, turn.text) if turn.text else None
        return turn, measured.score if isinstance(measured, Measurement) else None


@dataclass(frozen=True)
class Rescore:
    """A further judge's scores for a response. They change nothing."""

    agent_id: str
    name: str
    state: State
    view: View
    text: str

    async def run(self, services: Services, caller: Caller) -> tuple[str, Critique | None]:
        """Return the outcome, and the critique if there is one."""
        critic, persona = CRITICS[services.mind.critic], services.cast[self.agent_id]
        found = await critic(services, caller.fork(f"judge-{self.name}"), persona, self.state, self.view, self.text)
        return (OK, found) if isinstance(found, Critique) else (found.outcome.value if found else UNREAD, None)


@dataclass(frozen=True)
class CoherenceSetup:
    """What all seeds and arms share."""

    schedule: Mapping[str, Sequence[View]]
    specs: Mapping[str, ServicesSpec]
    """By arm."""
    judges: Mapping[str, ServicesSpec]
    history: int


class CoherenceArm:
    """The arms differ in their mind and in what the voice is told. The same appraisals move the state in all."""

    def __init__(self, setup: CoherenceSetup, stream: TickStream, name: str) -> None:
        self._setup = setup
        self._stream = stream
        self._spec = setup.specs[name]
        self._told = State() if name == "static" else None
        self._lines_kept = 0 if name == "static" else 2 * setup.history
        self._memories: dict[str, Memory] = {}
        self._said: dict[str, tuple[Line, ...]] = {}
        self._commons: tuple[cases.Case, ...] = ()

    async def run(self) -> None:
        """Run the schedule to its end."""
        schedule = self._setup.schedule
        async for tick in self._stream.ticks(max(map(len, schedule.values()))):
            views = {agent: events[tick] for agent, events in schedule.items() if tick < len(events)}
            results = await self._stream.perform(
                self._spec, [TakeMeasuredTurn(self._turn_input(a, v)) for a, v in views.items()]
            )
            for turn, valence in results:
                self._record(turn, views[turn.agent_id], valence)
                self._remember(turn, views[turn.agent_id])
            await self._judge([turn for turn, _ in results], views)

    def _turn_input(self, agent: str, view: View) -> TurnInput:
        events, shown = (Event(view.title, personal=True),), replace(view, lines=self._said.get(agent, ()))
        return TurnInput(agent, self._memories.get(agent), events, shown, told=self._told, borrowed=self._commons)

    def _record(self, turn: Turn, view: View, valence: float | None) -> None:
        event = {"event": view.title, "scene": cases.scene_of(view), "traits": view.traits}
        answer = {"outcome": turn.outcome, "text": turn.text, "valence": valence}
        self._stream.record(turn.rows())
        self._stream.add(RESPONSES, [{"agent_id": turn.agent_id, **event, **vars(turn.memory.state), **answer}])
        if (kept := turn.kept) and kept.outcome:
            self._stream.add(JUDGEMENTS, [_judgement(turn.agent_id, "critic", kept.outcome, kept.critique)])

    def _remember(self, turn: Turn, view: View) -> None:
        agent, store = turn.agent_id, self._spec.mind.cases
        self._memories[agent] = turn.memory
        if self._lines_kept and turn.text:
            exchange = (Line("Earlier", view.title), Line("You said", turn.text))
            self._said[agent] = (*self._said.get(agent, ()), *exchange)[-self._lines_kept :]
        if store.borrow and turn.case:
            self._commons = cases.admitted(self._commons, [turn.case], store.cap)

    async def _judge(self, turns: Sequence[Turn], views: Mapping[str, View]) -> None:
        for name, spec in self._setup.judges.items():
            jobs = [Rescore(t.agent_id, name, t.memory.state, views[t.agent_id], t.text) for t in turns if t.text]
            found = await self._stream.perform(spec, jobs)
            self._stream.add(JUDGEMENTS, (_judgement(j.agent_id, name, *f) for j, f in zip(jobs, found, strict=True)))


def _judgement(agent: str, judge: str, outcome: str, critique: Critique | None) -> Row:
    scores = {name: getattr(critique, name) for name in SCORES} if critique else {}
    return {"agent_id": agent, "judge": judge, "outcome": outcome, **scores}
