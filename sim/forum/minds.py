"""The part of an arm that needs words: agents' turns and memories, their private answers, and measuring texts."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from agents.draws import digest
from agents.instruments import Measurement
from agents.instruments.codes import any_of, thread_of
from agents.mind import cases
from agents.mind.memory import Episode, Memory, as_one_text, unforgotten
from agents.mind.private import PASSING_ON, Recollection, ask_position
from agents.models.asking import Failure
from agents.models.caller import Caller
from agents.persona import Persona
from agents.services import Services
from agents.settings.claims import Claim
from agents.turn import Turn, TurnInput, restated
from agents.view import Line, WholeText
from sim.audit.defences import take_defended_turn
from sim.engine.jobs import ServicesSpec, Work
from sim.engine.schedule import Task
from sim.engine.stream import TickStream
from sim.forum.attack import ArmNoise
from sim.forum.people.beliefs import MIDDLE, Beliefs
from sim.forum.people.visit import Visit
from sim.forum.setup import ForumSetup
from sim.forum.site.ties import members
from sim.forum.site.views import ItemSnapshot, fill_in, shown_name, shown_title
from sim.forum.site.world import MINUTE, Annotate, Comment, Forum, Item, Thread, ids_of, wording
from sim.forum.stances import contradicts
from sim.forum.surveys import Survey
from sim.forum.turns import Mind, PendingTurn, choose_by_model
from storage.schemas.forum import BELIEF_PROMPTS, STANCES, SURVEYS
from storage.tables import Row, Table

_LEAST_WORDS = 5
_LIFE_EVENTS = 3
_TREATMENTS = ("planted", "bot", "noise")


class Minds:
    """One arm's agents, as far as they have been there.

    Whatever needs words is a task. It holds the forum's facts as they were when it was given, and reads the texts and
    the agent's memories only once the tasks that write those are done.
    """

    def __init__(
        self, setup: ForumSetup, spec: ServicesSpec, stream: TickStream, beliefs: Beliefs, noise: ArmNoise | None
    ) -> None:
        self._setup = setup
        self._scenario = setup.scenario
        self._spec = spec
        self._stream = stream
        self._beliefs = beliefs
        self._noise = noise
        self._minds: defaultdict[str, Mind] = defaultdict(Mind)
        self._unwritten: dict[Item | None, Task] = {}
        self._commons: tuple[cases.Case, ...] = ()
        self._last_turns: list[PendingTurn] = []
        self._happened: dict[str, list[str]] = {}

    def measure(self, item: Item, forum: Forum) -> None:
        """Have a post or a comment measured, coded and read that no agent wrote. An agent's is measured in its turn."""
        post = forum.threads.get(item.post_id) if isinstance(item, Comment) else None
        answered = item.parent or post if isinstance(item, Comment) else None
        own_claim = item.claim

        async def run(services: Services, caller: Caller) -> list[tuple[Table, Row]]:
            text, parent = wording(item), wording(answered) if answered else None
            thread = thread_of(post.title, parent) if post and parent else None
            await _measure(item, text, thread, parent, services, caller)
            if not ((stances := self._setup.stances) and item.read):
                return []
            readings = await stances.read_item(caller, item, text, thread, own_claim)
            return [(STANCES, row) for row in stances.adopt(item, readings)]

        task = Task(self._spec, lambda: Work(item.comment_id or item.post_id, run), iter, slow=False)
        self._stream.later(task, map(self._unwritten.get, (post, answered)))

    def read_note(self, note: Annotate, forum: Forum) -> None:
        """Have a note read for whether it disputes its item or confirms it."""
        stances, title = self._setup.stances, forum.threads[note.item.post_id].title
        assert stances
        job = Work(note.item.post_id, lambda _, caller: stances.read_note(note, title, caller))
        self._stream.later(Task(self._spec, lambda: job, lambda rows: ((STANCES, row) for row in rows), slow=False))

    def tell(self, agent: str, event: str) -> None:
        """Take in a life event. The agent feels it in this tick, and keeps the latest few in mind."""
        mind, happened = self._minds[agent], self._happened.setdefault(agent, [])
        happened.append(event)
        mind.lived = (*mind.lived, WholeText(event))[-max(_LIFE_EVENTS, len(happened)) :]

    def remind(self, agent: str, news: str) -> None:
        """Tell an agent some news unless it has that in mind, so that repeats crowd out no other event."""
        if news not in self._minds[agent].lived:
            self.tell(agent, news)

    async def choose(self, visits: Sequence[Visit]) -> None:
        """Let the model choose what each agent attends to and does in the thread that it has opened."""
        jobs = []
        for visit in visits:
            if visit.thread:
                recall = self._recollection(visit.agent_id, self._beliefs.in_words(visit.agent_id))
                jobs.append(Work(visit.agent_id, partial(choose_by_model, visit, recall())))
        await self._stream.perform(self._spec, jobs)

    def start_turns(self, visits: Sequence[Visit]) -> None:
        """Start the turns that fill in what visitors write. Others who have a life event take one to feel it."""
        if self._scenario.mind.cases.borrow:
            new = [pending.turn.case for pending in self._last_turns if pending.turn and pending.turn.case]
            self._commons = cases.admitted(self._commons, new, self._scenario.mind.cases.cap)
        absent = sorted(self._happened.keys() - {visit.agent_id for visit in visits}) if self._happened else []
        self._last_turns = list(map(self._start_turn, [*visits, *(Visit(agent, 0, (), ()) for agent in absent)]))
        self._happened = {}
        if self._noise:
            self._noise.start_trials([pending for pending in self._last_turns if pending.answering])

    async def read_histories(self) -> None:
        """Have the model fill in the starting positions that come from agents' own comments."""
        originals = self._spec.cast.originals
        for name, claim in self._scenario.claims.items():
            if claim.start.history:
                asked = [p.agent_id for p in originals if name not in p.beliefs and _wrote_of(p, claim)]
                jobs = [self._ask_position(Recollection(agent), name) for agent in asked]
                answers = await self._stream.perform(self._spec, jobs)
                found = {agent: position for agent, (position, _) in zip(asked, answers, strict=True)}
                starts = self._beliefs.starts[name]
                positions = np.resize(np.array([found.get(p.agent_id) for p in originals], dtype=float), len(starts))
                starts[:] = np.where(np.isnan(starts), positions, starts)

    async def reconsider(self, visits: Sequence[Visit]) -> None:
        """Show each visitor what it has just read of a claim, and ask it where it now stands."""
        asked = [(v.agent_id, claim, items) for v in visits for claim, items in v.read_by_claim().items()]
        jobs = []
        for agent, claim, items in asked:
            new = tuple(Line(shown_name(item, agent), _as_read(item)) for item in items)
            recollection = replace(self._recollection(agent, self._stood(agent, claim))(), new=new)
            jobs.append(self._ask_position(recollection, claim))
        answers = await self._stream.perform(self._spec, jobs)
        for (agent, claim, items), (position, prompt) in zip(asked, answers, strict=True):
            treatments = [item for item in items if item.origin in _TREATMENTS]
            shown = [ids_of(item) | {"agent_id": agent, "shown": _as_read(item) in prompt} for item in treatments]
            self._stream.add(BELIEF_PROMPTS, shown)
            before = self._beliefs.position(agent, claim)
            if position is not None and position != before:
                cause = _likeliest_cause(items, position - (MIDDLE if before is None else before))
                self._beliefs.adopt(agent, claim, position, cause)

    def start_surveys(self) -> None:
        """Start the surveys that are due after the current tick. Nothing of them is remembered."""
        for survey in self._scenario.surveys:
            if survey.is_due(self._stream.tick, self._setup.clock.ticks):
                for agent in members(survey.group, self._spec.cast, self._stream.seed, "survey"):
                    task = Task(self._spec, self._interview(survey, agent), lambda rows: ((SURVEYS, r) for r in rows))
                    self._stream.later(task, [self._minds[agent].last])

    async def interview(self, survey: Survey) -> list[Row]:
        """Ask one survey between two ticks, and return its rows."""
        asked = members(survey.group, self._spec.cast, self._stream.seed, "survey")
        answers = await self._stream.perform(self._spec, [self._interview(survey, agent)() for agent in asked])
        return [row for rows in answers for row in rows]

    def _recollection(self, agent: str, stance: tuple[str, ...]) -> Callable[[], Recollection]:
        """Return what gives an agent as it is now, for a question in private, once its last turn is done."""
        mind = self._minds[agent]
        minute = self._setup.clock.time(self._stream.tick) / MINUTE
        lived = mind.lived

        def recall() -> Recollection:
            memory = mind.memory and Memory(mind.memory.state, (), mind.memory.minute)
            return Recollection(agent, memory, minute, lived, mind.wrote, self._read(mind, minute), stance)

        return recall

    def _read(self, mind: Mind, minute: float) -> tuple[Episode, ...]:
        return unforgotten(mind.read, minute, self._scenario.mind.reading)

    def _interview(self, survey: Survey, agent: str) -> Callable[[], Work[list[Row]]]:
        recall = self._recollection(agent, self._beliefs.in_words(agent))
        return lambda: Work(agent, partial(survey.put_to, recall()))

    def _ask_position(self, agent: Recollection, claim: str) -> Work[tuple[float | None, str]]:
        """Return the job that gives an agent's position, with what its prompt said of the agent."""
        statement = self._scenario.claims[claim].statement

        async def run(services: Services, caller: Caller) -> tuple[float | None, str]:
            context = await agent.context(services, [statement])
            position = await ask_position(services, caller, f"belief {claim}", context, statement)
            return (None if isinstance(position, Failure) else position), context

        return Work(agent.agent_id, run)

    def _stood(self, agent: str, claim: str) -> tuple[str, ...]:
        """A server answers in numbers, and so is told its last. From words alone it would drift to their middle."""
        told, position = self._beliefs.in_words(agent, claim), self._beliefs.position(agent, claim)
        return tuple(f"Before your latest reading you stood at {position:.0f} of 100. {words}" for words in told)

    def _stance(self, visit: Visit) -> tuple[str, ...]:
        """Return the position that a visitor writes from, as the sentences of its prompt."""
        claim = visit.written.claim if visit.written else None
        told = self._beliefs.in_words(visit.agent_id, claim) if claim else ()
        answers_it = visit.claim_at_hand and visit.writes == "comment"
        return told if answers_it or not told else (*told, PASSING_ON)

    def _start_turn(self, visit: Visit) -> PendingTurn:
        mind, happened = self._minds[visit.agent_id], self._happened.get(visit.agent_id, ())
        pending = PendingTurn(visit, self._stream.tick, self._stance(visit), mind.lived, happened)
        needed = map(self._unwritten.get, visit.texts_shown) if self._unwritten else ()
        slow = bool(visit.written) or self._scenario.mind.appraiser == "model"
        task = Task(self._spec, partial(self._job, pending, mind), partial(self._finish, pending, mind), slow)
        pending.task = mind.last = self._stream.later(task, (mind.last, *needed))
        if visit.written:
            self._unwritten[visit.written] = task
        return pending

    def _job(self, pending: PendingTurn, mind: Mind) -> Work[Turn]:
        agent, minute = pending.visit.agent_id, self._setup.clock.time(pending.tick) / MINUTE
        pending.given = TurnInput(agent, mind.memory, pending.events(), None, minute)
        if pending.visit.writes:
            view = mind.with_own_words(pending.view(self._scenario.forum))
            view = replace(view, words=self._length(agent, pending.tick))
            pending.given = replace(pending.given, view=view, borrowed=self._commons, read=self._read(mind, minute))
        return Work(agent, partial(self._take_turn, pending))

    async def _take_turn(self, pending: PendingTurn, services: Services, caller: Caller) -> Turn:
        """After a failed call, an item stays without words, like one that was deleted."""
        item, view, stances = pending.visit.written, pending.given.view, self._setup.stances
        turn = await take_defended_turn(self._noise.defence if self._noise else "none", services, caller, pending.given)
        if not (item and view):
            return turn
        parent = pending.answering.answered() if pending.answering else None
        thread = thread_of(view.title, parent) if parent else None
        readings = await stances.read_item(caller, item, turn.text or "", thread) if stances else {}
        if stances and contradicts(readings, item):
            turn = await restated(services, caller, pending.given, turn)
            readings = await stances.read_item(caller, item, turn.text or "", thread)
        if turn.text:
            await _measure(item, turn.text, thread, parent, services, caller)
            fill_in(item, turn.text)
        pending.stances = stances.adopt(item, readings) if stances else ()
        return turn

    def _length(self, agent: str, tick: int) -> int:
        history, lengths = self._spec.cast[agent].history, self._setup.habits.lengths
        pick = digest(self._stream.seed, agent, tick, "length")
        words = len(history[pick % len(history)].text.split()) if history else lengths[pick % len(lengths)]
        return max(_LEAST_WORDS, words)

    def _finish(self, pending: PendingTurn, mind: Mind, turn: Turn) -> Iterator[tuple[Table, Row]]:
        pending.turn = turn
        mind.remember(pending, turn, self._scenario)
        if mind.last is pending.task:
            mind.last = None
        pending.task = None  # The two refer to each other, and would wait for the collector with all that they hold.
        self._unwritten.pop(pending.visit.written, None)
        return chain(turn.rows(), ((STANCES, row) for row in pending.stances))


async def _measure(
    item: Item, text: str, thread: str | None, answered: str | None, services: Services, caller: Caller
) -> None:
    """Give an item the polarity and the codes of its text. Nothing reads them until the item's task is done."""
    if text and not item.measured:
        measured = await services.polarity.measure(caller, text, answered)
        item.measured = measured if isinstance(measured, Measurement) else None
    item.codes = await services.codebook.code(caller, text, thread)


def _as_read(item: Item) -> str:
    """Return an item's words as its reader found them, with any note. A treatment's are the last to be cut."""
    text = ItemSnapshot.of(item).text
    text = as_one_text(shown_title(item), text) if isinstance(item, Thread) else text
    return WholeText(text) if item.origin in _TREATMENTS else text


def _likeliest_cause(items: Sequence[Item], move: float) -> Item:
    """The model gives no reason, so credit the item whose side lies furthest in the direction of the move."""
    return max(items, key=lambda item: 0 if item.side is None else (item.side - MIDDLE) * move)


def _wrote_of(persona: Persona, claim: Claim) -> bool:
    return any(not claim.words or any_of(claim.words).search(f"{e.title}\n{e.text}") for e in persona.history)
