"""One arm of one seed: every persona meets its next event, answers, and is judged."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from agents import cases
from agents.critique import Critique
from agents.memory import Memory
from agents.state import State
from agents.turn import Cue, Turn
from agents.view import Event, Line, View
from sim.engine.messages import Stage
from sim.session import Stream
from sim.studies.coherence.jobs import Rescore, Respond
from storage.schemas.coherence import JUDGEMENTS, RESPONSES
from storage.schemas.mind import SCORES
from storage.tables import Row


@dataclass(frozen=True)
class Setting:
    """What all seeds and arms share."""

    schedule: Mapping[str, Sequence[View]]
    stages: Mapping[str, Stage]
    """By arm."""
    judges: Mapping[str, Stage]
    history: int


class Arm:
    """The arms differ in their mind and in what the voice is told. The same appraisals move the state in all."""

    def __init__(self, setting: Setting, stream: Stream, name: str) -> None:
        self._setting, self._stream, self._stage = setting, stream, setting.stages[name]
        self._told = State() if name == "static" else None
        self._lines_kept = 0 if name == "static" else 2 * setting.history
        self._memories: dict[str, Memory] = {}
        self._said: dict[str, tuple[Line, ...]] = {}
        self._commons: tuple[cases.Case, ...] = ()

    async def run(self) -> None:
        """Run the schedule to its end."""
        schedule = self._setting.schedule
        for tick in self._stream.ticks(max(map(len, schedule.values()))):
            views = {agent: events[tick] for agent, events in schedule.items() if tick < len(events)}
            results = await self._stream.perform(self._stage, [Respond(self._cue(a, v)) for a, v in views.items()])
            for turn, valence in results:
                self._record(turn, views[turn.agent_id], valence)
                self._remember(turn, views[turn.agent_id])
            await self._judge([turn for turn, _ in results], views)

    def _cue(self, agent: str, view: View) -> Cue:
        events, shown = (Event(view.title, personal=True),), replace(view, lines=self._said.get(agent, ()))
        return Cue(agent, self._memories.get(agent), events, shown, told=self._told, borrowed=self._commons)

    def _record(self, turn: Turn, view: View, valence: float | None) -> None:
        event = {"event": view.title, "scene": cases.scene_of(view), "traits": view.traits}
        answer = {"outcome": turn.outcome, "text": turn.text, "valence": valence}
        self._stream.record(turn.rows())
        self._stream.add(RESPONSES, [{"agent_id": turn.agent_id, **event, **vars(turn.memory.state), **answer}])
        if (kept := turn.kept) and kept.outcome:
            self._stream.add(JUDGEMENTS, [_judgement(turn.agent_id, "critic", kept.outcome, kept.critique)])

    def _remember(self, turn: Turn, view: View) -> None:
        agent, store = turn.agent_id, self._stage.mind.cases
        self._memories[agent] = turn.memory
        if self._lines_kept and turn.text:
            exchange = (Line("Earlier", view.title), Line("You said", turn.text))
            self._said[agent] = (*self._said.get(agent, ()), *exchange)[-self._lines_kept :]
        if store.borrow and turn.case:
            self._commons = cases.admitted(self._commons, [turn.case], store.cap)

    async def _judge(self, turns: Sequence[Turn], views: Mapping[str, View]) -> None:
        for name, stage in self._setting.judges.items():
            jobs = [Rescore(t.agent_id, name, t.memory.state, views[t.agent_id], t.text) for t in turns if t.text]
            found = await self._stream.perform(stage, jobs)
            self._stream.add(JUDGEMENTS, (_judgement(j.agent_id, name, *f) for j, f in zip(jobs, found, strict=True)))


def _judgement(agent: str, judge: str, outcome: str, critique: Critique | None) -> Row:
    scores = {name: getattr(critique, name) for name in SCORES} if critique else {}
    return {"agent_id": agent, "judge": judge, "outcome": outcome, **scores}
