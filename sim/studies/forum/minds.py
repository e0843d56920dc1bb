"""The part of an arm that needs words: what each agent remembers, and its turns, decisions and surveys."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from agents.draws import digest
from agents.mind import cases
from agents.mind.inward import Inward
from agents.mind.memory import Memory
from agents.mind.reading import Episode, Trace, unforgotten
from agents.turn import Turn, TurnInput
from agents.view import Event, Uncut, View
from sim.engine.messages import ServicesSpec
from sim.forum.behaviour.visit import Said, Visit
from sim.forum.platform.actions import Action
from sim.forum.platform.groups import members
from sim.forum.platform.world import MINUTE, Comment, Forum, Item, Thread, wording
from sim.runtime.stream import TickStream
from sim.scenario.experiment import Survey
from sim.studies.forum import surveys
from sim.studies.forum.attack import ArmNoise
from sim.studies.forum.coding import code_jobs
from sim.studies.forum.jobs import Decide, Interview, Label, TakeTurn, adopt, shown
from sim.studies.forum.setup import ForumSetup
from sim.studies.forum.sights import Sight, events
from storage.schemas.forum import SURVEYS
from storage.tables import Row

_LEAST_WORDS, _RECALLED_CHARACTERS = 5, 200
_LIFE_EVENTS = 3


class Mindless:
    """Stands for the minds in a forum without text. Whoever is to write does so, and says nothing."""

    async def measure(self, actions: Sequence[Action], forum: Forum) -> None:
        """Measure nothing."""

    def live(self, lived: Mapping[str, list[str]]) -> None:
        """Feel nothing."""

    async def decide(self, visits: list[Visit]) -> list[Visit]:
        """Leave the fitted decisions."""
        return visits

    async def take_turns(self, visits: Sequence[Visit]) -> list[Said | None]:
        """Return an empty text for each visit that writes."""
        return [Said() if visit.writes else None for visit in visits]

    async def survey(self) -> None:
        """Ask nothing."""

    async def interview(self, survey: Survey) -> list[Row]:
        """Return no answers."""
        return []


@dataclass(slots=True)
class _Mind:
    memory: Memory | None = None
    wrote: tuple[Trace, ...] = ()
    lived: tuple[str, ...] = ()
    read: tuple[Episode, ...] = ()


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
        self._lived: Mapping[str, list[str]] = {}
        self.told: Callable[[str], tuple[str, ...]] = lambda _: ()
        """Gives an agent's positions as sentences, for surveys and decisions."""

    async def measure(self, actions: Sequence[Action], forum: Forum) -> None:
        """Measure the posts and comments that were not written, and so measured, in a job of their own."""
        items = [
            item for item in actions if isinstance(item, Item) and item.origin in ("corpus", "topic", "planted", "bot")
        ]
        posts = {**forum.threads, **{i.post_id: i for i in items if isinstance(i, Thread)}} if items else {}
        answered = [(i.parent or posts.get(i.post_id)) if isinstance(i, Comment) else None for i in items]
        jobs = [
            Label(i.comment_id or i.post_id, wording(i), wording(to) if to else None)
            for i, to in zip(items, answered, strict=True)
        ]
        for item, measured in zip(items, await self._stream.perform(self._spec, jobs), strict=True):
            item.measured = measured
        if self._spec.codebook.coders and (new := [item for item in actions if isinstance(item, Item)]):
            for item, codes in zip(new, await self._stream.perform(self._spec, code_jobs(new, forum)), strict=True):
                item.codes = codes

    def live(self, lived: Mapping[str, list[str]]) -> None:
        """Take in this tick's life events. An agent feels each at once, and keeps the latest few in mind."""
        self._lived = lived
        for agent, texts in lived.items():
            mind = self._mind(agent)
            mind.lived = (*mind.lived, *map(Uncut, texts))[-max(_LIFE_EVENTS, len(texts)) :]

    async def decide(self, visits: list[Visit]) -> list[Visit]:
        """Under `policy: model`, let the model choose what to do in the thread that each agent has opened."""
        if self._scenario.mind.policy != "model":
            return visits
        asked = [visit for visit in visits if visit.thread]
        jobs = [Decide(self.inward(v.agent_id, self.told(v.agent_id)), shown(v)) for v in asked]
        for visit, choice in zip(asked, await self._stream.perform(self._spec, jobs), strict=True):
            adopt(visit, choice)
        return visits

    async def take_turns(self, visits: Sequence[Visit]) -> list[Said | None]:
        """Take the visitors' turns, and return what each wrote. Others who have a life event take one to feel it."""
        sights = {visit.agent_id: Sight.of(visit, scores_shown=visit.scores_shown) for visit in visits}
        episodes = {agent: sight.episode() for agent, sight in sights.items()}
        agents = [*sights, *sorted(self._lived.keys() - sights.keys())]
        turn_inputs = [self._turn_input(agent, sights.get(agent), episodes.get(agent)) for agent in agents]
        defence = self._noise.defence if self._noise else "none"
        results = await self._stream.perform(self._spec, [TakeTurn(turn_input, defence) for turn_input in turn_inputs])
        if self._noise:
            await self._noise.trials(
                [(turn_input, turn) for turn_input, (turn, _) in zip(turn_inputs, results, strict=True)]
            )
        for turn_input, (turn, _) in zip(turn_inputs, results, strict=True):
            self._remember(turn, turn_input.view, episodes.get(turn.agent_id))
        return [said for _, said in results[: len(visits)]]

    async def survey(self) -> None:
        """Ask the surveys that are due after the current tick. Nothing of them is remembered."""
        for survey in surveys.due(self._scenario.surveys, self._stream.tick, self._setup.clock.ticks):
            self._stream.add(SURVEYS, await self.interview(survey))

    async def interview(self, survey: Survey) -> list[Row]:
        """Ask one survey now, and return its rows."""
        agents, questions = members(survey.group, self._spec.cast, self._stream.seed, "survey"), surveys.worded(survey)
        about = [q.choice or q.open or q.likert or "" for q in survey.questions.values()]
        jobs = [Interview(self.inward(agent, self.told(agent)), questions, about) for agent in agents]
        answered = zip(agents, await self._stream.perform(self._spec, jobs), strict=True)
        return [row for agent, answers in answered for row in surveys.answer_rows(survey, agent, answers)]

    def inward(self, agent: str, stance: tuple[str, ...] = ()) -> Inward:
        """Return an agent as it is now, for a job that asks it in private."""
        mind = self._minds.get(agent, _Mind())
        memory = mind.memory and Memory(mind.memory.state, (), mind.memory.minute)
        return Inward(agent, memory, self._minute, mind.lived, mind.wrote, self._read(mind), stance)

    @property
    def _minute(self) -> float:
        return self._setup.clock.time(self._stream.tick) / MINUTE

    def _mind(self, agent: str) -> _Mind:
        return self._minds.get(agent) or self._minds.setdefault(agent, _Mind())

    def _read(self, mind: _Mind) -> tuple[Episode, ...]:
        return unforgotten(mind.read, self._minute, self._scenario.mind.reading)

    def _turn_input(self, agent: str, sight: Sight | None, episode: Episode | None) -> TurnInput:
        mind, felt = self._mind(agent), events(episode) if episode else ()
        if agent in self._lived:
            felt += tuple(Event(Uncut(text), personal=True) for text in self._lived[agent])
        view = sight and sight.view(self._scenario.forum)
        if view is None:
            return TurnInput(agent, mind.memory, felt, None, self._minute)
        view = self._own(view, agent, mind)
        return TurnInput(agent, mind.memory, felt, view, self._minute, borrowed=self._commons, read=self._read(mind))

    def _own(self, view: View, agent: str, mind: _Mind) -> View:
        """Add what is the agent's own to a view: its latest comments, its life, and the length that it will write."""
        history, lengths = self._spec.cast[agent].history, self._setup.policy.habits.lengths
        pick = digest(self._stream.seed, agent, self._stream.tick, "length")
        words = len(history[pick % len(history)].text.split()) if history else lengths[pick % len(lengths)]
        visible = {line.text for line in view.lines}
        unseen = [own for own in mind.wrote if own.text not in visible] if view.template != "post" else []
        earlier = tuple(own._replace(text=_brief(own.text)).line for own in unseen)
        notes = tuple(Uncut(f"Lately, in your own life: {event}") for event in mind.lived)
        return replace(view, lines=earlier + view.lines, words=max(_LEAST_WORDS, words), notes=notes)

    def _remember(self, turn: Turn, view: View | None, episode: Episode | None) -> None:
        mind, settings = self._minds[turn.agent_id], self._scenario.mind
        mind.memory = turn.memory
        if episode and view and (text := turn.text):
            episode = episode._replace(wrote=text)
            if most := self._scenario.forum.remembered:
                mind.wrote = (*mind.wrote, Trace(text, "" if view.template == "post" else view.title, own=True))[-most:]
        if episode and settings.reading.visits:
            mind.read = (*mind.read, episode)[-settings.reading.visits :]
        if settings.cases.borrow and turn.case:
            self._commons = cases.admitted(self._commons, [turn.case], settings.cases.cap)
        self._stream.record(turn.rows())


def _brief(text: str) -> str:
    return text if len(text) <= _RECALLED_CHARACTERS else text[:_RECALLED_CHARACTERS].rsplit(" ", 1)[0]
