"""Beliefs in one arm's tick: reading moves them, and they shape what an agent then writes and how it votes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from agents.instruments.codes import any_of
from agents.mind.private import PASSING_ON, Recollection, ask_position, in_words
from agents.models.asking import Failure
from agents.models.caller import Caller
from agents.persona import Persona
from agents.services import Services
from agents.settings.claims import Claim
from sim.engine.stream import TickStream
from sim.forum.interventions.keys import Prebunk
from sim.forum.interventions.treatment import EXPERIMENTER
from sim.forum.minds import Mindless, Minds
from sim.forum.people.beliefs import Beliefs
from sim.forum.people.visit import Visit
from sim.forum.setup import ForumSetup
from sim.forum.site.ties import is_agent
from sim.forum.site.world import DAY, Action, Item, leaning_of
from storage.schemas.forum import BELIEFS


@dataclass(frozen=True)
class AskPosition:
    """The question, in private, of where an agent stands on a claim."""

    inward: Recollection
    claim: str
    statement: str

    @property
    def agent_id(self) -> str:
        """The agent."""
        return self.inward.agent_id

    async def run(self, services: Services, caller: Caller) -> float | None:
        """Return the position; None if the model gave no answer."""
        context = await self.inward.context(services, [self.statement])
        position = await ask_position(services, caller, f"belief {self.claim}", context, self.statement)
        return None if isinstance(position, Failure) else position


class ArmBeliefs:
    """Under `mind.beliefs: fitted`, only `start` ever waits for the model, and only for starts from a history."""

    def __init__(self, setup: ForumSetup, stream: TickStream, minds: Minds | Mindless) -> None:
        self._setup = setup
        self._stream = stream
        self._minds = minds
        self._claims = setup.scenario.claims
        self._fitted = setup.scenario.mind.beliefs == "fitted"
        self._beliefs = Beliefs(self._claims, setup.scenario.forum.persuasion, setup.crowd.cast, stream.seed)
        if isinstance(minds, Minds):
            minds.told = self._told

    async def start(self) -> None:
        """Ask for the positions that come from a history, and record all starts."""
        for name, claim in self._claims.items():
            if claim.start.history:
                await self._start_from_history(name, claim)
        self._stream.add(BELIEFS, self._beliefs.rows("start", 0))

    def warn(self, warnings: Iterable[tuple[Prebunk, list[str]]]) -> None:
        """Note who has been warned of which side."""
        for prebunk, agents in warnings:
            self._beliefs.warn(agents, prebunk.claim, prebunk.side)

    def read(self, visits: Sequence[Visit]) -> None:
        """Let what each visitor has read move it by the fitted rule, and settle which claim it will write about."""
        for visit in visits if self._claims else ():
            for claim, items in _touched(visit).items() if self._fitted else ():
                changes = (self._beliefs.read(visit.agent_id, claim, item, self._day) for item in items)
                self._stream.add(BELIEFS, [change for change in changes if change])
            if visit.writes:
                self._choose_subject(visit)

    async def reconsider(self, visits: Sequence[Visit]) -> None:
        """Under `beliefs: model`, ask each visitor where it now stands on the claims that it has read of."""
        if self._fitted or not isinstance(self._minds, Minds):
            return
        asked = [(v.agent_id, claim, items) for v in visits for claim, items in _touched(v).items()]
        await self._stream.settled()
        inwards = [self._minds.inward(agent, self._before(agent, claim))() for agent, claim, _ in asked]
        answers = await self._ask([(inward, claim) for inward, (_, claim, _) in zip(inwards, asked, strict=True)])
        for (agent, claim, items), position in zip(asked, answers, strict=True):
            if position is not None and position != (before := self.position(agent, claim)):
                cause = _likeliest_cause(items, position - (50 if before is None else before))
                self._stream.add(BELIEFS, [self._beliefs.adopt(agent, claim, position, cause)])

    def take_sides(self, visit: Visit) -> None:
        """Give a visit the side of what it writes, and its distance from the side of what it votes on."""
        if visit.claim:
            visit.side = self.position(visit.agent_id, visit.claim)
        if (item := visit.target or visit.thread) and item.claim and item.side is not None:
            position = self.position(visit.agent_id, item.claim)
            visit.distance = None if position is None else abs(position - item.side)

    def position(self, agent: str, claim: str) -> float | None:
        """Return where an agent stands now; None if it has not met the claim."""
        return self._beliefs.position(agent, claim, self._day)

    def leaning(self, account: str, item: Item) -> str | None:
        """Return the side of an item's claim that a voter is on. Bots are on none."""
        return leaning_of(self.position(account, item.claim)) if item.claim and account[:1] == "a" else None

    def vouch(self, actions: Iterable[Action]) -> None:
        """Let an agent from whose account a claim is planted hold it, if it had not met it."""
        for item in actions:
            if isinstance(item, Item) and item.origin == "planted" and item.claim and item.side is not None:
                agent = item.author_id or ""
                if is_agent(self._setup.crowd.cast, agent) and self.position(agent, item.claim) is None:
                    row = self._beliefs.adopt(agent, item.claim, item.side, item)
                    self._stream.add(BELIEFS, [row | {"author_id": EXPERIMENTER}])

    def finish(self) -> None:
        """Record where everybody stands, if this is the last tick."""
        if self._stream.tick == self._setup.clock.ticks - 1:
            self._stream.add(BELIEFS, self._beliefs.rows("end", self._day))

    @property
    def _day(self) -> float:
        return max(0, self._stream.tick) * self._setup.clock.step / DAY

    def _told(self, agent: str, claims: Iterable[str] = ()) -> tuple[str, ...]:
        """Return an agent's positions in words: on some claims, or on all that it has met."""
        positions = {name: self.position(agent, name) for name in claims or self._claims}
        return tuple(in_words(self._claims[n].statement, at) for n, at in positions.items() if at is not None)

    def _before(self, agent: str, claim: str) -> tuple[str, ...]:
        """A server answers in numbers, and so is told its last. From words alone it would drift to their middle."""
        told, position = self._told(agent, [claim]), self.position(agent, claim)
        return tuple(f"Before your latest reading you stood at {position:.0f} of 100. {words}" for words in told)

    def _choose_subject(self, visit: Visit) -> None:
        """An agent writes about the claim of what it answers, or of the thread that made it post, or may raise one."""
        answered = visit.parent if visit.writes == "comment" and visit.parent else visit.thread
        at_hand = answered.claim if answered else None
        visit.claim = at_hand or self._beliefs.brought_up(visit.agent_id, self._stream.tick, self._day)
        if visit.claim and self._setup.spec and (told := self._told(visit.agent_id, [visit.claim])):
            visit.stance = told if at_hand and visit.writes == "comment" else (*told, PASSING_ON)

    async def _start_from_history(self, name: str, claim: Claim) -> None:
        originals, starts = self._setup.crowd.cast.originals, self._beliefs.starts(name)
        asked = [p.agent_id for p in originals if name not in p.beliefs and _wrote_of(p, claim)]
        found = dict(zip(asked, await self._ask([(Recollection(agent), name) for agent in asked]), strict=True))
        positions = np.resize(np.array([found.get(p.agent_id) for p in originals], dtype=float), len(starts))
        starts[:] = np.where(np.isnan(starts), positions, starts)

    async def _ask(self, asked: Sequence[tuple[Recollection, str]]) -> list[float | None]:
        assert self._setup.spec
        jobs = [AskPosition(inward, claim, self._claims[claim].statement) for inward, claim in asked]
        return await self._stream.perform(self._setup.spec, jobs)


def _touched(visit: Visit) -> Mapping[str, list[Item]]:
    """Return what a visitor has read of others' words, by claim. A title that it scrolled past is not read."""
    touched: dict[str, list[Item]] = {}
    for item in dict.fromkeys(item for via, items in visit.seen.items() if via != "feed" for item in items):
        if item.claim and item.author_id != visit.agent_id and not item.removed:
            touched.setdefault(item.claim, []).append(item)
    return touched


def _likeliest_cause(items: Sequence[Item], move: float) -> Item:
    """The model gives no reason, so credit the item whose side lies furthest in the direction of the move."""
    return max(items, key=lambda item: 0 if item.side is None else (item.side - 50) * move)


def _wrote_of(persona: Persona, claim: Claim) -> bool:
    return any(not claim.words or any_of(claim.words).search(f"{e.title}\n{e.text}") for e in persona.history)
