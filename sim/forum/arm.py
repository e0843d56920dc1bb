"""One arm of one seed: the tick loop, and the one door through which anything enters its forum.

What in a scenario reads agents' words, and so keeps its forum from running ahead of them.
"""

from collections.abc import Iterable, Iterator, Sequence

from sim.engine.stream import TickStream
from sim.forum.attack import ArmNoise
from sim.forum.beliefs import ArmBeliefs
from sim.forum.bot_writers import campaigns
from sim.forum.interventions.bots import BOTS
from sim.forum.interventions.keys import ArmSettings, Survey
from sim.forum.interventions.treatment import EXPERIMENTER, Planter, Treatment
from sim.forum.metrics.codes import code_rows
from sim.forum.minds import Mindless, Minds
from sim.forum.people.policy import FeedDisplay, Screens, Visitors
from sim.forum.people.visit import begin_writing, exposures, react
from sim.forum.people.votes import vote
from sim.forum.scenario import ForumScenario
from sim.forum.setup import ForumSetup
from sim.forum.site.feeds import FEEDS
from sim.forum.site.ties import Ties
from sim.forum.site.world import Act, Action, Actor, Annotate, Banish, Comment, Forum, Item, Remove, Thread, Vote
from storage.schemas.codes import CODES
from storage.schemas.forum import ACTIONS, COMMENTS, EXPOSURES, POSTS, VOTES
from storage.tables import Row, Table


def holdbacks(scenario: ForumScenario, arm: ArmSettings) -> Iterator[str]:
    """Name all for which each of an arm's ticks must wait until the earlier ones are written."""
    mind = scenario.mind
    if mind.policy == "model":
        yield "`mind.policy: model`"
    if mind.beliefs == "model" and scenario.claims:
        yield "`mind.beliefs: model`"
    if mind.cases.borrow:
        yield "`mind.cases.borrow`"
    for feed in (scenario.forum.feed, *(step.feed for step in arm.interventions if step.feed)):
        if feed not in FEEDS or (feed == "interest" and scenario.forum.post_rate):
            yield f"the feed `{feed}`"
    for step in arm.interventions:
        if (rule := step.rule) and (rule.words or rule.code or rule.polarity_below is not None):
            yield f"the rule of `{step.kind}`"
        if step.bots and step.bots.kind not in BOTS:
            yield f"the bots `{step.bots.kind}`"


def holdback_notes(scenario: ForumScenario, arms: dict[str, ArmSettings]) -> Iterator[str]:
    """Say what has held the forum back, if anything has."""
    whole = [reason for arm in arms.values() for reason in holdbacks(scenario, arm)]
    writers = [step for arm in arms.values() for step in arm.interventions if step.bots and not step.bots.texts]
    brief = [name for name, writes in (("attackers", scenario.noise), ("bots", writers)) if writes]
    if scenario.forum.text and whole:
        yield f"Ticks waited for all earlier texts, which cost time and changed no result: {_listed(whole)} read them."
    elif scenario.forum.text and brief:
        yield f"Ticks in which {_listed(brief)} wrote waited for those texts, which cost time and changed no result."


def _listed(names: list[str]) -> str:
    return " and ".join(dict.fromkeys(names))


class ForumArm:
    """A forum of its own, with its visitors, their minds, and its treatment."""

    def __init__(self, setup: ForumSetup, stream: TickStream, settings: ArmSettings, noise: ArmNoise | None) -> None:
        cast = setup.crowd.cast
        self._setup = setup
        self._stream = stream
        self._held_back = any(holdbacks(setup.scenario, settings))
        self._forum = Forum()
        roots = setup.roots_in(stream.seed)
        self._ties = Ties(roots, setup.scenario.forum.communities, cast, stream.seed)
        self._visitors = Visitors(setup.activity, setup.policy, cast, self._forum, stream.seed)
        self._treatment = Treatment(settings.interventions, self._forum, cast, stream.seed)
        self._minds = Minds(setup, setup.spec, stream, noise) if setup.spec else Mindless()
        self._beliefs = ArmBeliefs(setup, stream, self._minds)
        ledger = self._treatment.ledger
        planter = Planter(settings.interventions, setup.clock, cast, roots, stream.seed, ledger)
        self._actors: list[Actor] = [*([noise] if noise else []), *campaigns(setup, stream, settings, ledger), planter]

    async def run(self) -> None:
        """Open the forum, and take every step."""
        await self.start()
        async for tick in self._stream.ticks(self._setup.clock.ticks, self._setup.scenario.engine.ahead):
            await self.step(tick)

    async def start(self) -> None:
        """Open the threads that are there at the start, give the agents their beliefs, and ask the first survey."""
        await self._admit(self._setup.timeline.opening())
        await self._beliefs.start()
        self._minds.survey()

    async def step(self, tick: int) -> None:
        """Run one tick. Its agents read the forum as the last tick left it, and act at the same time.

        What they write takes its place at once. Their turns, which supply the words, may end many ticks later.
        """
        clock = self._setup.clock
        self._forum.close_older_than(clock.time(tick) - clock.life)
        for actor in self._actors:
            await self._admit(await actor.act(tick, self._forum))
        self.apply(self._treatment.enforce(tick, *self._forum.take_news()))
        self._minds.live(self._treatment.life_events(tick))
        self._beliefs.warn(self._treatment.warnings(tick))
        visits = await self._minds.decide(self._visitors.visits(tick, self._screens(tick)))
        self._beliefs.read(visits)
        self._stream.add_columns(EXPOSURES, exposures(visits))
        begin_writing(visits, tick)
        self._minds.start_turns(visits)
        await self._beliefs.reconsider(visits)
        for visit in visits:
            self._beliefs.take_sides(visit)
            vote(visit, self._setup.scenario.forum)
            self.apply(react(visit))
        await self._admit(self._setup.timeline.threads(tick))
        self._minds.survey()
        self._beliefs.finish()
        self._stream.record(self._treatment.ledger.take_rows())

    async def ask(self, survey: Survey) -> list[Row]:
        """Put a survey to the agents while the stream is held between two ticks, and return its rows."""
        return [row | {"tick": self._stream.tick} for row in await self._minds.interview(survey)]

    def apply(self, actions: Iterable[Action]) -> None:
        """Carry out and record the actions that the forum allows."""
        for action in actions:
            match action:
                case Vote(agent, item, value) if self._forum.vote(
                    agent, item, value, self._beliefs.leaning(agent, item)
                ):
                    self._stream.add(VOTES, [_aimed(agent or EXPERIMENTER, item, value=value)])
                case Act(agent, item, kind) if self._counts(action):
                    self._stream.add(ACTIONS, [_aimed(agent, item, action=kind, author_id=item.author_id)])
                case Remove(item):
                    item.removed = True
                case Annotate(item, text):
                    item.notes += (text,)
                case Banish(author):
                    self._forum.banned.add(author)
                case Thread() if action.author_id not in self._forum.banned:
                    self._forum.open(action)
                    self._stream.record_later(self._rows(action))
                case Comment() if action.author_id not in self._forum.banned and action.post_id in self._forum.threads:
                    self._forum.add(action)
                    self._visitors.notify(action, self._stream.tick + (action.origin == "agent"))
                    self._stream.record_later(self._rows(action))

    async def _admit(self, actions: Sequence[Action]) -> None:
        self._minds.measure(actions, self._forum)
        self._beliefs.vouch(actions)
        self.apply(actions)
        if self._held_back:
            await self._stream.settled()

    def _rows(self, item: Item) -> Iterator[tuple[Table, Row]]:
        names = ("post_id", "author_id", "created_at", "text", "origin", "claim", "side")
        row = {name: getattr(item, name) for name in names}
        row |= {"polarity": item.measured and item.measured.label, "polarity_score": item.polarity}
        if isinstance(item, Thread):
            yield POSTS, row | {"community": item.community, "title": item.title}
        else:
            parent_id = item.parent and item.parent.comment_id
            yield COMMENTS, row | {"comment_id": item.comment_id, "parent_id": parent_id, "depth": item.depth}
        if item.codes and self._setup.spec:
            yield from ((CODES, row) for row in code_rows(item, self._setup.spec.codebook))

    def _counts(self, act: Act) -> bool:
        if act.action in ("follow", "mute"):
            return self._ties.add(act.action, act.agent_id, act.item.author_id)
        return act.action != "report" or self._forum.report(act.agent_id, act.item)

    def _screens(self, tick: int) -> Screens:
        setup = self._setup
        settings, habits, now = setup.scenario.forum, setup.policy.habits, setup.clock.time(tick)

        def display(agent: str) -> FeedDisplay:
            feed, scores_shown = self._treatment.display(tick, agent)
            return FeedDisplay(feed or settings.feed, setup.feeds[feed or settings.feed], scores_shown)

        personal = setup.interests, display, self._beliefs.position
        return Screens(self._forum, self._ties, habits, *personal, settings.feed_size, now)


def _aimed(agent_id: str, item: Item, **more: object) -> Row:
    return {"agent_id": agent_id, "post_id": item.post_id, "comment_id": item.comment_id, **more}
