"""The part of an arm that needs words: what each agent remembers, and its turns, decisions and surveys."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from agents.draws import digest
from agents.mind import cases
from agents.mind.memory import Memory
from agents.persona.state import State
from agents.turn import Turn, TurnInput
from agents.view import Event, Line, View
from sim.engine.messages import ServicesSpec
from sim.forum.behaviour.screens import FeedDisplay
from sim.forum.behaviour.visit import Said, Visit
from sim.forum.platform import views
from sim.forum.platform.actions import Action
from sim.forum.platform.groups import members
from sim.forum.platform.world import MINUTE, Comment, Forum, Item, Thread, wording
from sim.runtime.stream import TickStream
from sim.studies.forum import surveys
from sim.studies.forum.attack import ArmNoise
from sim.studies.forum.jobs import Decide, Interview, Label, TakeTurn, adopt, shown
from sim.studies.forum.setup import ForumSetup
from storage.schemas.forum import SURVEYS

_LEAST_WORDS, _RECALLED_WORDS = 5, 30


class Mindless:
    """Stands for the minds in a forum without text. Whoever is to write does so, and says nothing."""

    async def measure(self, actions: Sequence[Action], forum: Forum) -> None:
        """Measure nothing."""

    async def decide(self, visits: list[Visit], display: FeedDisplay) -> list[Visit]:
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

    def __init__(self, setup: ForumSetup, spec: ServicesSpec, stream: TickStream, noise: ArmNoise | None) -> None:
        self._setup = setup
        self._scenario = setup.scenario
        self._spec = spec
        self._stream = stream
        self._noise = noise
        self._minds: dict[str, _Mind] = {}
        self._commons: tuple[cases.Case, ...] = ()

    async def measure(self, actions: Sequence[Action], forum: Forum) -> None:
        """Measure the posts and comments that were not written, and so measured, in a job of their own."""
        items = [item for item in actions if isinstance(item, Item) and item.origin in ("corpus", "topic", "planted")]
        posts = {**forum.threads, **{i.post_id: i for i in items if isinstance(i, Thread)}} if items else {}
        answered = [(i.parent or posts.get(i.post_id)) if isinstance(i, Comment) else None for i in items]
        jobs = [
            Label(i.comment_id or i.post_id, wording(i), wording(to) if to else None)
            for i, to in zip(items, answered, strict=True)
        ]
        for item, measured in zip(items, await self._stream.perform(self._spec, jobs), strict=True):
            item.measured = measured

    async def decide(self, visits: list[Visit], display: FeedDisplay) -> list[Visit]:
        """Under `policy: model`, let the model choose what to do in the thread that each agent has opened."""
        if self._scenario.mind.policy != "model":
            return visits
        asked = [visit for visit in visits if visit.thread]
        jobs = [Decide(v.agent_id, self._state(v.agent_id), shown(v, display)) for v in asked]
        for visit, choice in zip(asked, await self._stream.perform(self._spec, jobs), strict=True):
            adopt(visit, choice)
        return visits

    async def take_turns(self, visits: Sequence[Visit], lived: Mapping[str, list[str]]) -> list[Said | None]:
        """Take the visitors' turns, and return what each wrote. Others who have a life event take one to feel it."""
        for agent, events in lived.items():
            self._mind(agent).lived = tuple(events)
        absent = sorted(lived.keys() - {visit.agent_id for visit in visits}) if lived else []
        turn_inputs = [self._turn_input(v.agent_id, v, lived) for v in visits] + [
            self._turn_input(agent, None, lived) for agent in absent
        ]
        defence = self._noise.defence if self._noise else "none"
        results = await self._stream.perform(self._spec, [TakeTurn(turn_input, defence) for turn_input in turn_inputs])
        if self._noise:
            await self._noise.trials(
                [(turn_input, turn) for turn_input, (turn, _) in zip(turn_inputs, results, strict=True)]
            )
        for turn, _ in results:
            self._remember(turn)
        return [Said(turn.text, measured) if turn.text else None for turn, measured in results[: len(visits)]]

    async def survey(self) -> None:
        """Ask the surveys that are due after the current tick. Nothing of them is remembered."""
        stream = self._stream
        for survey in surveys.due(self._scenario.surveys, stream.tick, self._setup.clock.ticks):
            agents, questions = members(survey.group, self._spec.cast, stream.seed, "survey"), surveys.worded(survey)
            jobs = [Interview(agent, self._state(agent), self._recalled(agent), questions) for agent in agents]
            for agent, answers in zip(agents, await stream.perform(self._spec, jobs), strict=True):
                stream.add(SURVEYS, surveys.answer_rows(survey, agent, answers))

    def _mind(self, agent: str) -> _Mind:
        return self._minds.get(agent) or self._minds.setdefault(agent, _Mind())

    def _state(self, agent: str) -> State | None:
        memory = self._minds[agent].memory if agent in self._minds else None
        return memory.state if memory else None

    def _recalled(self, agent: str) -> dict[str, Sequence[str]]:
        mind = self._minds.get(agent, _Mind())
        return {"lived": mind.lived, "read": mind.read, "wrote": mind.wrote}

    def _turn_input(self, agent: str, visit: Visit | None, lived: Mapping[str, list[str]]) -> TurnInput:
        mind, events = self._mind(agent), tuple(views.events(visit.seen)) if visit else ()
        if events and self._scenario.surveys:
            mind.read = tuple(event.text for event in events)
        events += tuple(Event(text, personal=True) for text in lived.get(agent, ()))
        view = self._view(visit, mind) if visit and visit.writes else None
        minute = self._setup.clock.time(self._stream.tick) / MINUTE
        return TurnInput(agent, mind.memory, events, view, minute, borrowed=self._commons)

    def _view(self, visit: Visit, mind: _Mind) -> View:
        history, lengths = self._spec.cast[visit.agent_id].history, self._setup.policy.habits.lengths
        pick = digest(self._stream.seed, visit.agent_id, self._stream.tick, "length")
        words = len(history[pick % len(history)].text.split()) if history else lengths[pick % len(lengths)]
        if visit.thread and visit.writes == "comment":
            view = views.thread_view(visit.thread, visit.parent, visit.comments, visit.agent_id)
            visible = {line.text for line in view.lines}
            earlier = tuple(Line("You, earlier,", _brief(text)) for text in mind.wrote if text not in visible)
        else:
            view, earlier = views.posting_view(visit.feed), ()
        notes = tuple(f"Lately, in your own life: {_brief(event)}" for event in mind.lived)
        return replace(view, lines=earlier + view.lines, words=max(_LEAST_WORDS, words), notes=notes)

    def _remember(self, turn: Turn) -> None:
        mind = self._minds[turn.agent_id]
        settings = self._scenario.mind.cases
        most = self._scenario.forum.remembered
        mind.memory = turn.memory
        if most and (text := turn.text):
            mind.wrote = (*mind.wrote, text)[-most:]
        if settings.borrow and turn.case:
            self._commons = cases.admitted(self._commons, [turn.case], settings.cap)
        self._stream.record(turn.rows())


def _brief(text: str) -> str:
    return " ".join(text[: 8 * _RECALLED_WORDS].split()[:_RECALLED_WORDS])
