"""The part of an arm that needs words: what each agent remembers, and its turns, decisions and surveys."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from agents import cases
from agents.draws import digest
from agents.memory import Memory
from agents.models.polarity import Reading
from agents.state import State
from agents.turn import Cue, Turn
from agents.view import Event, Line, View
from sim.engine.messages import Stage
from sim.forum.groups import members
from sim.forum.policy import Visit
from sim.forum.screens import Layout
from sim.forum.views import posting_view, shown_text, thread_view
from sim.forum.world import MINUTE, Comment, Item, Thread, wording
from sim.session import Stream
from sim.studies.forum import deciding, surveys
from sim.studies.forum.jobs import Decide, Interview, Label, TakeTurn
from sim.studies.forum.noise import ArmNoise
from sim.studies.forum.setting import Setting
from storage.schemas.forum import SURVEYS

_LEAST_WORDS, _RECALLED_WORDS = 5, 30


@dataclass(frozen=True)
class Said:
    """What an agent wrote, and its polarity."""

    text: str | None = None
    reading: Reading | None = None


class Mindless:
    """Stands for the minds in a forum without text. Whoever is to write does so, and says nothing."""

    async def label(self, items: Sequence[Item], threads: Mapping[str, Thread]) -> list[Reading | None]:
        """Label nothing."""
        return [None] * len(items)

    async def decide(self, visits: list[Visit], layout: Layout) -> list[Visit]:
        """Leave the fitted decisions."""
        return visits

    async def take_turns(self, visits: Sequence[Visit], lived: Mapping[str, list[str]]) -> list[Said | None]:
        """Return an empty text for each visit that writes."""
        return [Said() if visit.writes else None for visit in visits]

    async def survey(self) -> None:
        """Ask nothing."""


@dataclass(slots=True)
class _Mind:
    memory: Memory | None = None
    wrote: tuple[str, ...] = ()
    lived: tuple[str, ...] = ()
    read: tuple[str, ...] = ()
    """What it read in its last visit; kept only for surveys."""


class Minds:
    """One arm's agents, as far as they have been there."""

    def __init__(self, setting: Setting, stage: Stage, stream: Stream, noise: ArmNoise | None) -> None:
        self._setting, self._scenario, self._stage = setting, setting.scenario, stage
        self._stream, self._noise = stream, noise
        self._minds: dict[str, _Mind] = {}
        self._commons: tuple[cases.Case, ...] = ()

    async def label(self, items: Sequence[Item], threads: Mapping[str, Thread]) -> list[Reading | None]:
        """Return the polarity of posts and comments that no agent wrote."""
        posts = {**threads, **{item.post_id: item for item in items if isinstance(item, Thread)}} if items else {}
        answered = [(i.parent or posts.get(i.post_id)) if isinstance(i, Comment) else None for i in items]
        jobs = [
            Label(i.comment_id or i.post_id, wording(i), wording(to) if to else None)
            for i, to in zip(items, answered, strict=True)
        ]
        return await self._stream.perform(self._stage, jobs)

    async def decide(self, visits: list[Visit], layout: Layout) -> list[Visit]:
        """Under `policy: model`, let the model choose what to do in the thread that each agent has opened."""
        if self._scenario.mind.policy != "model":
            return visits
        asked = [visit for visit in visits if visit.thread]
        jobs = [Decide(v.agent_id, self._state(v.agent_id), deciding.shown(v, layout)) for v in asked]
        for visit, choice in zip(asked, await self._stream.perform(self._stage, jobs), strict=True):
            deciding.adopt(visit, choice)
        return visits

    async def take_turns(self, visits: Sequence[Visit], lived: Mapping[str, list[str]]) -> list[Said | None]:
        """Take the visitors' turns, and return what each wrote. Others who have a life event take one to feel it."""
        for agent, events in lived.items():
            self._mind(agent).lived = tuple(events)
        absent = sorted(lived.keys() - {visit.agent_id for visit in visits}) if lived else []
        cues = [self._cue(v.agent_id, v, lived) for v in visits] + [self._cue(agent, None, lived) for agent in absent]
        defence = self._noise.defence if self._noise else "none"
        results = await self._stream.perform(self._stage, [TakeTurn(cue, defence) for cue in cues])
        if self._noise:
            await self._noise.trials([(cue, turn) for cue, (turn, _) in zip(cues, results, strict=True)])
        for turn, _ in results:
            self._remember(turn)
        return [Said(turn.text, reading) if turn.text else None for turn, reading in results[: len(visits)]]

    async def survey(self) -> None:
        """Ask the surveys that are due after the current tick. Nothing of them is remembered."""
        stream = self._stream
        for survey in surveys.due(self._scenario.surveys, stream.tick, self._setting.clock.ticks):
            agents, questions = members(survey.group, self._stage.cast, stream.seed, "survey"), surveys.worded(survey)
            jobs = [Interview(agent, self._state(agent), self._recalled(agent), questions) for agent in agents]
            for agent, answers in zip(agents, await stream.perform(self._stage, jobs), strict=True):
                stream.add(SURVEYS, surveys.answer_rows(survey, agent, answers))

    def _mind(self, agent: str) -> _Mind:
        return self._minds.get(agent) or self._minds.setdefault(agent, _Mind())

    def _state(self, agent: str) -> State | None:
        memory = self._minds[agent].memory if agent in self._minds else None
        return memory.state if memory else None

    def _recalled(self, agent: str) -> dict[str, Sequence[str]]:
        mind = self._minds.get(agent, _Mind())
        return {"lived": mind.lived, "read": mind.read, "wrote": mind.wrote}

    def _cue(self, agent: str, visit: Visit | None, lived: Mapping[str, list[str]]) -> Cue:
        mind, events = self._mind(agent), tuple(_events(visit)) if visit else ()
        if events and self._scenario.surveys:
            mind.read = tuple(event.text for event in events)
        events += tuple(Event(text, personal=True) for text in lived.get(agent, ()))
        view = self._view(visit, mind) if visit and visit.writes else None
        minute = self._setting.clock.time(self._stream.tick) / MINUTE
        return Cue(agent, mind.memory, events, view, minute, borrowed=self._commons)

    def _view(self, visit: Visit, mind: _Mind) -> View:
        history, lengths = self._stage.cast[visit.agent_id].history, self._setting.policy.habits.lengths
        pick = digest(self._stream.seed, visit.agent_id, self._stream.tick, "length")
        words = len(history[pick % len(history)].text.split()) if history else lengths[pick % len(lengths)]
        if visit.thread and visit.writes == "comment":
            view = thread_view(visit.thread, visit.parent, visit.comments, visit.agent_id)
            visible = {line.text for line in view.lines}
            earlier = tuple(Line("You, earlier,", _brief(text)) for text in mind.wrote if text not in visible)
        else:
            view, earlier = posting_view(visit.feed), ()
        notes = tuple(f"Lately, in your own life: {_brief(event)}" for event in mind.lived)
        return replace(view, lines=earlier + view.lines, words=max(_LEAST_WORDS, words), notes=notes)

    def _remember(self, turn: Turn) -> None:
        mind, settings, most = self._minds[turn.agent_id], self._scenario.mind.cases, self._scenario.forum.remembered
        mind.memory = turn.memory
        if most and (text := turn.text):
            mind.wrote = (*mind.wrote, text)[-most:]
        if settings.borrow and turn.case:
            self._commons = cases.admitted(self._commons, [turn.case], settings.cap)
        self._stream.record(turn.rows())


def _events(visit: Visit) -> Iterator[Event]:
    yield from (Event(shown_text(reply), personal=True) for reply in visit.inbox)
    if visit.thread:
        yield from map(Event, (visit.thread.title, *visit.thread.notes))
    yield from (Event(shown_text(comment)) for comment in visit.comments if comment not in visit.inbox)


def _brief(text: str) -> str:
    return " ".join(text[: 8 * _RECALLED_WORDS].split()[:_RECALLED_WORDS])
