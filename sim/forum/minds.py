"""The part of an arm that needs words: what each agent remembers, and its turns, decisions and surveys."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from agents.draws import digest
from agents.instruments import Measurement
from agents.instruments.codes import Coded
from agents.mind import cases
from agents.mind.memory import Episode, Memory, unforgotten
from agents.mind.private import Recollection
from agents.models.asking import Failure
from agents.turn import Turn, TurnInput
from agents.view import Event, WholeText
from sim.engine.jobs import ServicesSpec
from sim.engine.schedule import Task
from sim.engine.stream import TickStream
from sim.forum import surveys
from sim.forum.attack import ArmNoise
from sim.forum.interventions.keys import Survey
from sim.forum.people.visit import Said, Visit
from sim.forum.setup import ForumSetup
from sim.forum.site.ties import members
from sim.forum.site.world import MINUTE, Action, Comment, Forum, Item, Thread
from sim.forum.turns import Decide, Interview, MeasureItem, Mind, Sight, Taken, TakeTurn, adopt, events, shown
from storage.schemas.forum import SURVEYS
from storage.tables import Row, Table

_LEAST_WORDS = 5
_LIFE_EVENTS = 3


class Mindless:
    """Stands for the minds in a forum without text. Whoever is to write does so, and says nothing."""

    def measure(self, actions: Sequence[Action], forum: Forum) -> None:
        """Measure nothing."""

    def live(self, lived: Mapping[str, list[str]]) -> None:
        """Feel nothing."""

    async def decide(self, visits: list[Visit]) -> list[Visit]:
        """Leave the fitted decisions."""
        return visits

    def start_turns(self, visits: Sequence[Visit]) -> None:
        """Take no turn."""

    def survey(self) -> None:
        """Ask nothing."""

    async def interview(self, survey: Survey) -> list[Row]:
        """Return no answers."""
        return []


class Minds:
    """One arm's agents, as far as they have been there.

    Whatever needs words is a task. It holds the forum's facts as they were when it was given, and reads the texts and
    the agent's memories only once the tasks that write those are done.
    """

    def __init__(self, setup: ForumSetup, spec: ServicesSpec, stream: TickStream, noise: ArmNoise | None) -> None:
        self._setup = setup
        self._scenario = setup.scenario
        self._spec = spec
        self._stream = stream
        self._noise = noise
        self._minds: defaultdict[str, Mind] = defaultdict(Mind)
        self._unwritten: dict[Item | None, Task] = {}
        self._commons: tuple[cases.Case, ...] = ()
        self._last_turns: list[Taken] = []
        self._lived: Mapping[str, list[str]] = {}
        self.told: Callable[[str], tuple[str, ...]] = lambda _: ()
        """Gives an agent's positions as sentences, for surveys and decisions."""

    def measure(self, actions: Sequence[Action], forum: Forum) -> None:
        """Have the posts and comments measured that no agent wrote. An agent's are measured in its turn."""
        items = [item for item in actions if isinstance(item, Item)]
        posts = {**forum.threads, **{i.post_id: i for i in items if isinstance(i, Thread)}} if items else {}
        for item in items:
            post = posts.get(item.post_id) if isinstance(item, Comment) else None
            answered = item.parent or post if isinstance(item, Comment) else None
            task = Task(self._spec, partial(MeasureItem.of, item, post, answered), partial(_measured, item), slow=False)
            self._stream.later(task, map(self._unwritten.get, (post, answered)))

    def live(self, lived: Mapping[str, list[str]]) -> None:
        """Take in this tick's life events. An agent feels each at once, and keeps the latest few in mind."""
        self._lived = lived
        for agent, texts in lived.items():
            mind = self._minds[agent]
            mind.lived = (*mind.lived, *map(WholeText, texts))[-max(_LIFE_EVENTS, len(texts)) :]

    async def decide(self, visits: list[Visit]) -> list[Visit]:
        """Under `policy: model`, let the model choose what to do in the thread that each agent has opened."""
        if self._scenario.mind.policy != "model":
            return visits
        asked = [visit for visit in visits if visit.thread]
        jobs = [Decide(self.inward(v.agent_id, self.told(v.agent_id))(), shown(v)) for v in asked]
        for visit, choice in zip(asked, await self._stream.perform(self._spec, jobs), strict=True):
            adopt(visit, choice)
        return visits

    def start_turns(self, visits: Sequence[Visit]) -> None:
        """Start the turns that fill in what visitors write. Others who have a life event take one to feel it."""
        if self._scenario.mind.cases.borrow:
            new = [taken.turn.case for taken in self._last_turns if taken.turn and taken.turn.case]
            self._commons = cases.admitted(self._commons, new, self._scenario.mind.cases.cap)
        absent = sorted(self._lived.keys() - {visit.agent_id for visit in visits}) if self._lived else []
        self._last_turns = [self._start_turn(v.agent_id, v) for v in visits] + [self._start_turn(a) for a in absent]
        if self._noise:
            self._noise.start_trials([taken for taken in self._last_turns if isinstance(taken.item, Comment)])

    def survey(self) -> None:
        """Start the surveys that are due after the current tick. Nothing of them is remembered."""
        for survey in surveys.due(self._scenario.surveys, self._stream.tick, self._setup.clock.ticks):
            for agent, make in self._interviews(survey):
                rows = partial(_answered, survey, agent)
                self._stream.later(Task(self._spec, make, rows), [self._minds[agent].last])

    async def interview(self, survey: Survey) -> list[Row]:
        """Ask one survey between two ticks, and return its rows."""
        jobs = [make() for _, make in self._interviews(survey)]
        answered = zip(jobs, await self._stream.perform(self._spec, jobs), strict=True)
        return [row for job, answers in answered for row in surveys.answer_rows(survey, job.agent_id, answers)]

    def inward(self, agent: str, stance: tuple[str, ...] = ()) -> Callable[[], Recollection]:
        """Return what gives an agent as it is now, for a question in private, once its last turn is done."""
        mind, minute = self._minds[agent], self._minute
        lived = mind.lived

        def inward() -> Recollection:
            memory = mind.memory and Memory(mind.memory.state, (), mind.memory.minute)
            return Recollection(agent, memory, minute, lived, mind.wrote, self._read(mind, minute), stance)

        return inward

    @property
    def _minute(self) -> float:
        return self._setup.clock.time(self._stream.tick) / MINUTE

    def _read(self, mind: Mind, minute: float) -> tuple[Episode, ...]:
        return unforgotten(mind.read, minute, self._scenario.mind.reading)

    def _interviews(self, survey: Survey) -> Iterator[tuple[str, Callable[[], Interview]]]:
        questions = surveys.worded(survey)
        about = [q.choice or q.open or q.likert or "" for q in survey.questions.values()]

        def interview(inward: Callable[[], Recollection]) -> Interview:
            return Interview(inward(), questions, about)

        for agent in members(survey.group, self._spec.cast, self._stream.seed, "survey"):
            yield agent, partial(interview, self.inward(agent, self.told(agent)))

    def _start_turn(self, agent: str, visit: Visit | None = None) -> Taken:
        mind, item = self._minds[agent], visit.written if visit else None
        sight = Sight.of(visit, scores_shown=visit.scores_shown) if visit else None
        taken = Taken(agent, self._stream.tick, sight, item, mind.lived, self._lived.get(agent, ()))
        needed = map(self._unwritten.get, visit.texts_shown) if visit and self._unwritten else ()
        slow = bool(item) or self._scenario.mind.appraiser == "model"
        task = Task(self._spec, partial(self._job, taken), partial(self._finish, taken), slow)
        taken.task = mind.last = self._stream.later(task, (mind.last, *needed))
        if item:
            self._unwritten[item] = task
        return taken

    def _job(self, taken: Taken) -> TakeTurn:
        agent, mind, sight = taken.agent_id, self._minds[taken.agent_id], taken.sight
        minute = self._setup.clock.time(taken.tick) / MINUTE
        taken.episode = sight.episode() if sight else None
        felt = events(taken.episode) if taken.episode else ()
        if taken.happened:
            felt += tuple(Event(WholeText(text), personal=True) for text in taken.happened)
        if view := sight and sight.view(self._scenario.forum):
            notes = tuple(WholeText(f"Lately, in your own life: {event}") for event in taken.lived)
            view = replace(mind.with_own_words(view), words=self._length(agent, taken.tick), notes=notes)
            read = self._read(mind, minute)
            taken.given = TurnInput(agent, mind.memory, felt, view, minute, borrowed=self._commons, read=read)
        else:
            taken.given = TurnInput(agent, mind.memory, felt, None, minute)
        answered = sight.answering.answered() if sight and sight.answering else None
        return TakeTurn(taken.given, self._noise.defence if self._noise else "none", answered)

    def _length(self, agent: str, tick: int) -> int:
        history, lengths = self._spec.cast[agent].history, self._setup.policy.habits.lengths
        pick = digest(self._stream.seed, agent, tick, "length")
        return max(
            _LEAST_WORDS, len(history[pick % len(history)].text.split()) if history else lengths[pick % len(lengths)]
        )

    def _finish(self, taken: Taken, result: tuple[Turn, Said | None]) -> Iterator[tuple[Table, Row]]:
        assert taken.given
        taken.turn, said = result
        mind = self._minds[taken.agent_id]
        mind.remember(taken.given, taken.turn, taken.episode, self._scenario)
        if mind.last is taken.task:
            mind.last = None
        taken.task = None  # The two refer to each other, and would wait for the collector with all that they hold.
        if taken.item:
            del self._unwritten[taken.item]
            (said or Said()).fill(taken.item)
        return taken.turn.rows()


def _measured(item: Item, result: tuple[Measurement | None, Coded]) -> tuple[()]:
    item.measured, item.codes = result
    return ()


def _answered(survey: Survey, agent: str, answers: Mapping[str, str | Failure]) -> Iterator[tuple[Table, Row]]:
    return ((SURVEYS, row) for row in surveys.answer_rows(survey, agent, answers))
