"""One arm of one seed: the tick loop, and the one door through which anything enters its forum."""

from collections.abc import Iterable, Iterator
from functools import partial

from sim.engine.stream import TickStream
from sim.forum.attack import ArmNoise
from sim.forum.checks import reads_words
from sim.forum.interventions import ArmSettings
from sim.forum.interventions.base import Intervention, Stage, Treatment
from sim.forum.minds import Minds
from sim.forum.people.beliefs import Beliefs
from sim.forum.people.experience import Experience
from sim.forum.people.visit import Visit, exposures
from sim.forum.people.votes import decide_vote
from sim.forum.setup import ForumSetup
from sim.forum.site.feeds import Display
from sim.forum.site.ties import Ties
from sim.forum.site.world import (
    EXPERIMENTER,
    Act,
    Action,
    Annotate,
    Banish,
    Comment,
    Forum,
    Item,
    TakeDown,
    Tell,
    Thread,
    Vote,
    ids_of,
    leaning_of,
)
from sim.forum.surveys import Survey
from sim.forum.visitors import Visitors
from storage.schemas.codes import CODES
from storage.schemas.forum import ACTIONS, COMMENTS, EXPOSURES, POSTS, VOTES
from storage.tables import Row, Table


class ForumArm:
    """A forum of its own, with its visitors, their beliefs and minds, and its interventions."""

    def __init__(self, setup: ForumSetup, stream: TickStream, settings: ArmSettings, noise: ArmNoise | None) -> None:
        scenario, cast, roots = setup.scenario, setup.crowd.cast, setup.roots_in(stream.seed)
        self._setup = setup
        self._scenario = scenario
        self._stream = stream
        self._noise = noise
        self._waits_for_words = reads_words(scenario, settings)
        self._forum = Forum()
        self._new_items: list[Item] = []
        self._ties = Ties(roots, scenario.forum.communities, cast, stream.seed)
        self._beliefs = Beliefs(scenario.claims, scenario.forum.persuasion, cast, setup.clock, stream)
        self._experience = Experience(scenario.forum.experience, setup.clock, stream)
        self._visitors = Visitors(setup, stream.seed, self._forum, self._ties, self._beliefs, self._experience)
        self._minds = Minds(setup, setup.spec, stream, self._beliefs, noise) if setup.spec else None
        self._stages: dict[Stage, list[tuple[Intervention, Treatment]]] = {stage: [] for stage in Stage}
        lots: dict[tuple[str, ...], bool] = {}
        for place, (number, step) in enumerate(settings.numbered()):
            treatment = Treatment(step.kind, place, number, step, setup.scene, self._forum, roots, stream, lots)
            self._stages[step.intervention.stage].append((step.intervention.model_copy(deep=True), treatment))
        self._stages[Stage.DISPLAY].sort(key=lambda pair: pair[1].timing.at)

    async def run(self) -> None:
        """Open the first threads, give the agents their beliefs, ask the first survey, and take every step."""
        await self._admit(self._setup.timeline.opening())
        if self._minds:
            await self._minds.read_histories()
            self._minds.start_surveys()
        self._beliefs.record_all("start")
        async for tick in self._stream.ticks(self._setup.clock.ticks, self._scenario.engine.ahead):
            await self.step(tick)
            if tick == self._setup.clock.ticks - 1:
                self._beliefs.record_all("end")

    async def step(self, tick: int) -> None:
        """Run one tick. Its agents find the forum as the last tick and the experimenter left it, and act at once.

        What they write takes its place at once. Their turns, which supply the words, may end many ticks later.
        """
        clock = self._setup.clock
        self._forum.close_older_than(clock.time(tick) - clock.life)
        await self._intervene(tick)
        visits = await self._look(tick)
        await self._read(visits)
        self._decide(visits, tick)
        await self._admit(self._setup.timeline.threads(tick))
        if self._minds:
            self._minds.start_surveys()

    async def ask(self, survey: Survey) -> list[Row]:
        """Put a survey to the agents while the stream is held between two ticks, and return its rows."""
        rows = await self._minds.interview(survey) if self._minds else []
        return [row | {"tick": self._stream.tick} for row in rows]

    def apply(self, action: Action) -> None:
        """Carry out and record an action, if the forum allows it."""
        forum, stream = self._forum, self._stream
        if isinstance(action, Item) and action.origin != "agent":
            self._new_items.append(action)
            if self._minds:
                self._minds.measure(action, forum)
        match action:
            case Vote(agent, item, value) if forum.vote(agent, item, value, self._beliefs.leaning(agent, item)):
                stream.add(VOTES, [ids_of(item) | {"agent_id": agent or EXPERIMENTER, "value": value}])
                if value < 0 and item.score == 0:
                    self._experience.befall("low_score", item)
            case Act(agent, item, kind) if self._counts(action):
                stream.add(ACTIONS, [ids_of(item) | {"agent_id": agent, "action": kind, "author_id": item.author_id}])
            case Thread() if action.author_id not in forum.banned:
                forum.open(action)
                stream.record_later(self._rows(action))
            case Comment() if action.author_id not in forum.banned and action.post_id in forum.threads:
                forum.add(action)
                if forum.addressee(action):
                    self._experience.answered(action.parent or forum.threads[action.post_id], action)
                self._visitors.notify(action, stream.tick + (action.origin == "agent"))
                stream.record_later(self._rows(action))
            case TakeDown(item):
                item.removed = True
                self._moderated("removal", item, "A moderator removed something that you wrote.")
            case Annotate(item):
                item.notes += (action.shown,)
                self._moderated("note", item, "A moderator put a note on something that you wrote.")
                if self._minds and self._setup.stances and action.read:
                    self._minds.read_note(action, forum)
                elif action.side is None:
                    item.disputed = True
                else:
                    item.weigh_note(leaning_of(action.side))
            case Banish(author):
                forum.banned.add(author)
            case Tell(agent, text, warns_of):
                if warns_of:
                    self._beliefs.warn(agent, *warns_of)
                if self._minds:
                    self._minds.tell(agent, text)

    def _moderated(self, event: str, item: Item, news: str) -> None:
        if self._experience.befall(event, item) and self._minds and item.author_id:
            self._minds.remind(item.author_id, news)

    async def _intervene(self, tick: int) -> None:
        """Attackers and the experimenter act. What they write is news to the moderators of the same tick."""
        if self._noise:
            await self._admit(await self._noise.act(tick, self._forum))
        for stage, interventions in self._stages.items():
            if stage is Stage.MODERATION:
                self._forum.gather_news()
            for intervention, treatment in interventions:
                async for action in intervention.act(tick, treatment):
                    self.apply(action)
                await self._wait_for_words()

    async def _look(self, tick: int) -> list[Visit]:
        """Fix who comes, what each is shown, and what it will answer or vote on, which shows it the chain above."""
        visits = self._visitors.visits(tick, partial(self._display, tick))
        if self._minds and self._scenario.mind.policy == "model":
            await self._minds.choose(visits)
        self._stream.add_columns(EXPOSURES, exposures(visits))
        return visits

    async def _read(self, visits: list[Visit]) -> None:
        """What each visitor was shown moves its beliefs, by the fitted rule or as the model says."""
        if self._minds and self._scenario.mind.beliefs == "model":
            await self._minds.reconsider(visits)
        elif self._scenario.claims:
            for visit in visits:
                self._beliefs.read(visit)

    def _decide(self, visits: list[Visit], tick: int) -> None:
        """Each visitor writes and votes from the position that it now holds, and before any of it takes effect."""
        for visit in visits:
            decide_vote(visit, self._beliefs, self._scenario.forum)
            if visit.writes:
                visit.begin_writing(tick, visit.claim_at_hand or self._beliefs.brought_up(visit.agent_id))
            if visit.written:
                visit.written.side = self._beliefs.position(visit.agent_id, visit.written.claim)
        if self._minds:
            self._minds.start_turns(visits)
        for visit in visits:
            for action in visit.actions():
                self.apply(action)

    async def _admit(self, actions: Iterable[Action]) -> None:
        for action in actions:
            self.apply(action)
        await self._wait_for_words()

    async def _wait_for_words(self) -> None:
        if self._waits_for_words:
            await self._stream.settled()
        for item in self._new_items:
            self._beliefs.vouch(item)
        self._new_items.clear()

    def _display(self, tick: int, agent: str) -> Display:
        """Of two interventions that set the same thing, the later to begin holds."""
        display = Display(self._scenario.forum.feed)
        for intervention, treatment in self._stages[Stage.DISPLAY]:
            if treatment.timing.in_force(tick) and treatment.treats(agent):
                display = intervention.display(display)
        return display

    def _rows(self, item: Item) -> Iterator[tuple[Table, Row]]:
        names = ("post_id", "author_id", "created_at", "text", "origin", "claim", "side")
        row = {name: getattr(item, name) for name in names}
        row |= {"polarity": item.measured and item.measured.label, "polarity_score": item.polarity}
        if isinstance(item, Thread):
            yield POSTS, row | {"community": item.community, "title": item.title}
        else:
            parent_id = item.parent and item.parent.comment_id
            yield COMMENTS, row | {"comment_id": item.comment_id, "parent_id": parent_id, "depth": item.depth}
        for name, given in item.codes.items():
            named = {"code": name, "instrument": self._setup.codebook.coders[name].title}
            yield CODES, ids_of(item) | named | (vars(given) if given else {})

    def _counts(self, act: Act) -> bool:
        if act.action in ("follow", "mute"):
            return self._ties.add(act.action, act.agent_id, act.item.author_id)
        return act.action != "report" or self._forum.report(act.agent_id, act.item)
