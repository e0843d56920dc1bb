"""One arm of one seed: the tick loop. Agents propose, and the forum resolves."""

import asyncio
from collections.abc import Sequence

from agents.models.polarity import Reading
from sim.forum.policy import Visit
from sim.forum.screens import Layout, Screens
from sim.forum.ties import Ties
from sim.forum.treatment import Treatment
from sim.forum.views import as_post
from sim.forum.visitors import Visitors
from sim.forum.world import Comment, Forum, Item, Thread
from sim.scenario.experiment import ArmSettings
from sim.session import Stream
from sim.studies.forum import rows
from sim.studies.forum.minds import Mindless, Minds, Said
from sim.studies.forum.noise import ArmNoise
from sim.studies.forum.setting import Setting
from storage.schemas.forum import ACTIONS, COMMENTS, EXPOSURES, POSTS, VOTES


class Arm:
    """A forum of its own, with its visitors, their minds, and its treatment."""

    def __init__(self, setting: Setting, stream: Stream, settings: ArmSettings, noise: ArmNoise | None) -> None:
        self._setting, self._stream, self._noise = setting, stream, noise
        self._clock, self._timeline, cast, seed = setting.clock, setting.timeline, setting.crowd.cast, stream.seed
        self._forum = Forum()
        self._ties = Ties(setting.roots, setting.scenario.forum.communities, cast, seed)
        self._visitors = Visitors(setting.activity, setting.policy, cast, self._forum, seed)
        self._treatment = Treatment(settings.interventions, self._forum, setting.clock, cast, seed)
        self._minds = Minds(setting, setting.stage, stream, noise) if setting.stage else Mindless()

    async def run(self) -> None:
        """Run every tick. Its agents read the forum as the last tick left it, and act at the same time."""
        forum, treatment, minds = self._forum, self._treatment, self._minds
        await self._admit(self._timeline.opening())
        await minds.survey()
        for tick in self._stream.ticks(self._clock.ticks):
            forum.close_older_than(self._clock.time(tick) - self._clock.life)
            for comment, reading in await self._noise.plant(forum.threads) if self._noise else ():
                self._add(comment, reading)
            await self._admit(treatment.plantings(tick))
            treatment.enforce(tick)
            screens = self._screens(tick)
            visits = await minds.decide(self._visitors.visits(tick, screens), screens.layout)
            for visit, said in zip(visits, await minds.take_turns(visits, treatment.life_events(tick)), strict=True):
                self._resolve(visit, said)
            await self._admit(self._timeline.threads(tick))
            await minds.survey()
            self._stream.record(treatment.take_rows())
            await asyncio.sleep(0)  # Without text nothing else waits, and Ctrl-C must still be heard.

    def _screens(self, tick: int) -> Screens:
        setting, settings = self._setting, self._setting.scenario.forum
        feed = self._treatment.feed(tick) or settings.feed
        layout = Layout(feed, setting.feeds[feed], settings.feed_size, self._treatment.scores_shown(tick))
        return Screens(
            self._forum, self._ties, setting.policy.habits, setting.interests, layout, self._clock.time(tick)
        )

    def _resolve(self, visit: Visit, said: Said | None) -> None:
        agent, thread, name = visit.agent_id, visit.thread, f"{visit.agent_id}_t{self._stream.tick}"
        self._stream.add(EXPOSURES, rows.exposure_rows(visit))
        if item := visit.target or thread:
            if visit.vote and self._forum.vote(agent, item, visit.vote):
                self._stream.add(VOTES, [rows.vote_row(visit, item)])
            if visit.action and self._counts(visit.action, agent, item):
                self._stream.add(ACTIONS, [rows.action_row(visit, item)])
        if said and visit.writes == "post":
            community = thread.community if thread else None
            self._add(Thread(name, community, agent, visit.moment, *as_post(said.text), "agent"), said.reading)
        elif said and thread:
            self._add(
                Comment(name, thread.post_id, visit.parent, agent, visit.moment, said.text, "agent"), said.reading
            )

    def _counts(self, action: str, agent: str, item: Item) -> bool:
        if action in ("follow", "mute"):
            return self._ties.add(action, agent, item.author_id)
        return action != "report" or self._forum.report(agent, item)

    async def _admit(self, items: Sequence[Item]) -> None:
        for item, reading in zip(items, await self._minds.label(items, self._forum.threads), strict=True):
            self._add(item, reading)

    def _add(self, item: Item, reading: Reading | None) -> None:
        if item.author_id in self._forum.banned or not (
            isinstance(item, Thread) or item.post_id in self._forum.threads
        ):
            return
        item.polarity = reading.score if reading else None
        if isinstance(item, Thread):
            self._forum.open(item)
            self._stream.add(POSTS, [rows.post_row(item, reading)])
        else:
            self._forum.add(item)
            self._visitors.notify(item, self._stream.tick + (item.origin == "agent"))
            self._stream.add(COMMENTS, [rows.comment_row(item, reading)])
