"""The part of an arm that needs words: agents' turns and memories, their private answers, and measuring texts."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from agents.draws import digest
from agents.instruments import Measurement
from agents.instruments.codes import any_of, thread_of
from agents.mind import cases
from agents.mind.memory import Episode, Memory, unforgotten
from agents.mind.private import PASSING_ON, Recollection, ask_position
from agents.models.asking import Failure
from agents.models.caller import Caller
from agents.persona import Persona
from agents.services import Services
from agents.settings.claims import Claim
from agents.turn import Turn, TurnInput
from agents.view import Event, WholeText
from sim.audit.defences import take_defended_turn
from sim.engine.jobs import ServicesSpec, Work
from sim.engine.schedule import Task
from sim.engine.stream import TickStream
from sim.forum.attack import ArmNoise
from sim.forum.people.beliefs import MIDDLE, Beliefs
from sim.forum.people.visit import Visit
from sim.forum.setup import ForumSetup
from sim.forum.site.ties import members
from sim.forum.site.views import as_post
from sim.forum.site.world import MINUTE, Comment, Forum, Item, Thread, wording
from sim.forum.surveys import Survey
from sim.forum.turns import Mind, PendingTurn, VisitSnapshot, choose_by_model
from storage.schemas.forum import SURVEYS
from storage.tables import Row, Table

_LEAST_WORDS = 5
_LIFE_EVENTS = 3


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
        """Have a post or a comment measured and coded that no agent wrote. An agent's is measured in its turn."""
        post = forum.threads.get(item.post_id) if isinstance(item, Comment) else None
        answered = item.parent or post if isinstance(item, Comment) else None

        async def run(services: Services, caller: Caller) -> tuple[()]:
            title = post.title if post else None
            await _measure(item, wording(item), title, wording(answered) if answered else None, services, caller)
            return ()

        task = Task(self._spec, lambda: Work(item.comment_id or item.post_id, run), iter, slow=False)
        self._stream.later(task, map(self._unwritten.get, (post, answered)))

    def tell(self, agent: str, event: str) -> None:
        """Take in a life event. The agent feels it in this tick, and keeps the latest few in mind."""
        mind, happened = self._minds[agent], self._happened.setdefault(agent, [])
        happened.append(event)
        mind.lived = (*mind.lived, WholeText(event))[-max(_LIFE_EVENTS, len(happened)) :]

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
        self._last_turns = [self._start_turn(v.agent_id, v) for v in visits] + [self._start_turn(a) for a in absent]
        self._happened = {}
        if self._noise:
            self._noise.start_trials([pending for pending in self._last_turns if isinstance(pending.item, Comment)])

    async def read_histories(self) -> None:
        """Have the model fill in the starting positions that come from agents' own comments."""
        originals = self._spec.cast.originals
        for name, claim in self._scenario.claims.items():
            if claim.start.history:
                asked = [p.agent_id for p in originals if name not in p.beliefs and _wrote_of(p, claim)]
                answers = await self._stream.perform(
                    self._spec, [self._ask_position(Recollection(a), name) for a in asked]
                )
                found = dict(zip(asked, answers, strict=True))
                starts = self._beliefs.starts[name]
                positions = np.resize(np.array([found.get(p.agent_id) for p in originals], dtype=float), len(starts))
                starts[:] = np.where(np.isnan(starts), positions, starts)

    async def reconsider(self, visits: Sequence[Visit]) -> None:
        """Ask each visitor, once its turn is done, where it now stands on the claims that it has read of."""
        asked = [(v.agent_id, claim, items) for v in visits for claim, items in v.read_by_claim().items()]
        await self._stream.settled()
        jobs = [
            self._ask_position(self._recollection(agent, self._stood(agent, claim))(), claim)
            for agent, claim, _ in asked
        ]
        for (agent, claim, items), position in zip(asked, await self._stream.perform(self._spec, jobs), strict=True):
            before = self._beliefs.position(agent, claim)
            if position is not None and position != before:
                cause = _likeliest_cause(items, position - (MIDDLE if before is None else before))
                self._beliefs.adopt(agent, claim, position, cause)

    def start_surveys(self) -> None:
        """Start the surveys that are due after the current tick. Nothing of them is remembered."""
        for survey in self._scenario.surveys:
            if survey.is_due(self._stream.tick, self._setup.clock.ticks):
                for agent, make in self._interviews(survey):
                    task = Task(self._spec, make, lambda rows: ((SURVEYS, row) for row in rows))
                    self._stream.later(task, [self._minds[agent].last])

    async def interview(self, survey: Survey) -> list[Row]:
        """Ask one survey between two ticks, and return its rows."""
        answers = await self._stream.perform(self._spec, [make() for _, make in self._interviews(survey)])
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

    def _interviews(self, survey: Survey) -> Iterator[tuple[str, Callable[[], Work[list[Row]]]]]:
        def interview(agent: str, recall: Callable[[], Recollection]) -> Work[list[Row]]:
            return Work(agent, partial(survey.put_to, recall()))

        for agent in members(survey.group, self._spec.cast, self._stream.seed, "survey"):
            yield agent, partial(interview, agent, self._recollection(agent, self._beliefs.in_words(agent)))

    def _ask_position(self, agent: Recollection, claim: str) -> Work[float | None]:
        statement = self._scenario.claims[claim].statement

        async def run(services: Services, caller: Caller) -> float | None:
            context = await agent.context(services, [statement])
            position = await ask_position(services, caller, f"belief {claim}", context, statement)
            return None if isinstance(position, Failure) else position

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

    def _start_turn(self, agent: str, visit: Visit | None = None) -> PendingTurn:
        mind, item = self._minds[agent], visit.written if visit else None
        snapshot = VisitSnapshot.of(visit, self._stance(visit)) if visit else None
        pending = PendingTurn(agent, self._stream.tick, snapshot, item, mind.lived, self._happened.get(agent, ()))
        needed = map(self._unwritten.get, visit.texts_shown) if visit and self._unwritten else ()
        slow = bool(item) or self._scenario.mind.appraiser == "model"
        task = Task(self._spec, partial(self._job, pending), partial(self._finish, pending), slow)
        pending.task = mind.last = self._stream.later(task, (mind.last, *needed))
        if item:
            self._unwritten[item] = task
        return pending

    def _job(self, pending: PendingTurn) -> Work[Turn]:
        agent, mind, snapshot = pending.agent_id, self._minds[pending.agent_id], pending.snapshot
        minute = self._setup.clock.time(pending.tick) / MINUTE
        pending.episode = snapshot.episode() if snapshot else None
        felt = _events(pending.episode) if pending.episode else ()
        if pending.happened:
            felt += tuple(Event(WholeText(text), personal=True) for text in pending.happened)
        if view := snapshot and snapshot.view(self._scenario.forum):
            notes = tuple(WholeText(f"Lately, in your own life: {event}") for event in pending.lived)
            view = replace(mind.with_own_words(view), words=self._length(agent, pending.tick), notes=notes)
            read = self._read(mind, minute)
            pending.given = TurnInput(agent, mind.memory, felt, view, minute, borrowed=self._commons, read=read)
        else:
            pending.given = TurnInput(agent, mind.memory, felt, None, minute)
        return Work(agent, partial(self._take_turn, pending))

    async def _take_turn(self, pending: PendingTurn, services: Services, caller: Caller) -> Turn:
        """After a failed call, an item stays without words, like one that was deleted."""
        assert pending.given
        item, view = pending.item, pending.given.view
        turn = await take_defended_turn(self._noise.defence if self._noise else "none", services, caller, pending.given)
        if item and view and turn.text:
            answering = pending.snapshot.answering if pending.snapshot else None
            await _measure(item, turn.text, view.title, answering.answered() if answering else None, services, caller)
            if isinstance(item, Thread):
                item.title, item.text = as_post(turn.text)
            else:
                item.text = turn.text
        return turn

    def _length(self, agent: str, tick: int) -> int:
        history, lengths = self._spec.cast[agent].history, self._setup.policy.habits.lengths
        pick = digest(self._stream.seed, agent, tick, "length")
        words = len(history[pick % len(history)].text.split()) if history else lengths[pick % len(lengths)]
        return max(_LEAST_WORDS, words)

    def _finish(self, pending: PendingTurn, turn: Turn) -> Iterator[tuple[Table, Row]]:
        assert pending.given
        pending.turn = turn
        mind = self._minds[pending.agent_id]
        mind.remember(pending.given, turn, pending.episode, self._scenario)
        if mind.last is pending.task:
            mind.last = None
        pending.task = None  # The two refer to each other, and would wait for the collector with all that they hold.
        if pending.item:
            del self._unwritten[pending.item]
        return turn.rows()


async def _measure(
    item: Item, text: str, title: str | None, answered: str | None, services: Services, caller: Caller
) -> None:
    """Give an item the polarity and the codes of its text. Nothing reads them until the item's task is done."""
    if text and not item.measured:
        measured = await services.polarity.measure(caller, text, answered)
        item.measured = measured if isinstance(measured, Measurement) else None
    thread = thread_of(title, answered) if title is not None and answered else None
    item.codes = await services.codebook.code(caller, text, thread)


def _events(episode: Episode) -> tuple[Event, ...]:
    """Return what an agent has read: replies to it first, then the post that it opened and the comments there."""
    read = filter(None, (episode.title, episode.body, *episode.comments))
    return (*[Event(reply, personal=True) for reply in episode.replies], *map(Event, read))


def _likeliest_cause(items: Sequence[Item], move: float) -> Item:
    """The model gives no reason, so credit the item whose side lies furthest in the direction of the move."""
    return max(items, key=lambda item: 0 if item.side is None else (item.side - MIDDLE) * move)


def _wrote_of(persona: Persona, claim: Claim) -> bool:
    return any(not claim.words or any_of(claim.words).search(f"{e.title}\n{e.text}") for e in persona.history)
