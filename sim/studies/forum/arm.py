"""One arm of one seed: the tick loop. Agents propose, and the forum resolves."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

from agents.casting.cast import agent_id
from agents.draws import digest, draws
from agents.memory import Memory
from agents.models.asking import Failure
from agents.models.polarity import Reading
from agents.turn import Cue, Turn
from agents.view import Event
from sim.engine.messages import Stage
from sim.forum.activity import Activity
from sim.forum.feeds import feed, shown_comments
from sim.forum.policy import Policy, Visit
from sim.forum.timeline import Timeline
from sim.forum.views import thread_view
from sim.forum.world import MINUTE, Comment, Forum, Thread
from sim.noise.live import CLEAN, PLACEBO, LiveTrials, Plant, planting_ticks
from sim.scenario.schema import Scenario
from sim.session import Stream
from sim.studies.forum import rows
from sim.studies.forum.jobs import Label, TakeTurn
from storage.schemas.forum import COMMENTS, EXPOSURES, POSTS, VOTES


@dataclass(frozen=True)
class Setting:
    """What all seeds and arms share."""

    scenario: Scenario
    stage: Stage
    timeline: Timeline
    activity: Activity
    policy: Policy


class Arm:
    """A forum of its own, and the memory of each agent that has been there."""

    def __init__(self, setting: Setting, stream: Stream, name: str) -> None:
        self._setting, self._stream, self._name = setting, stream, name
        self._stage, self._timeline, self._settings = setting.stage, setting.timeline, setting.scenario.forum
        self._forum = Forum()
        self._memories: dict[str, Memory] = {}
        noise, ticks = setting.scenario.noise, self._settings.ticks
        self._trials = LiveTrials(stream, self._stage, noise, ticks) if noise and name == CLEAN else None
        attacked = noise.rate if noise and name != CLEAN else 0
        self._plantings = planting_ticks(self._timeline.first_seen(ticks), attacked, stream.seed)

    async def run(self) -> None:
        """Run every tick. Its agents read the forum as the last tick left it, and act at the same time."""
        await self._admit(self._timeline.threads(self._stream.tick), list(self._timeline.opening_comments()))
        for tick in self._stream.ticks(self._settings.ticks):
            self._forum.close_older_than(self._timeline.time(tick) - self._timeline.life)
            await self._plant(tick)
            visits = self._visits(tick)
            cues = [self._cue(visit, tick) for visit in visits]
            results = await self._stream.perform(self._stage, [TakeTurn(cue) for cue in cues])
            if self._trials:
                await self._trials.run([(cue, turn) for cue, (turn, _) in zip(cues, results, strict=True)])
            for visit, (turn, reading) in sorted(
                zip(visits, results, strict=True), key=lambda pair: self._moment(pair[0], tick)
            ):
                self._resolve(visit, turn, reading, tick)
            await self._admit(self._timeline.threads(tick), [])

    async def _admit(self, threads: Sequence[Thread], comments: Sequence[Comment]) -> None:
        jobs = [Label(t.post_id, f"{t.title}\n{t.text or ''}") for t in threads] + [
            Label(c.comment_id, c.text) for c in comments
        ]
        readings = await self._stream.perform(self._stage, jobs)
        for thread, reading in zip(threads, readings, strict=False):
            self._forum.open(thread)
            self._stream.add(POSTS, [rows.post_row(thread, reading)])
        for comment, reading in zip(comments, readings[len(threads) :], strict=True):
            self._add(comment, reading)

    async def _plant(self, tick: int) -> None:
        threads = [self._forum.threads[p] for p in self._plantings.get(tick, ()) if p in self._forum.threads]
        jobs = [Plant(t.post_id, thread_view(t, None, (), ""), placebo=self._name == PLACEBO) for t in threads]
        origin = "placebo" if self._name == PLACEBO else "noise"
        for job, planted in zip(jobs, await self._stream.perform(self._stage, jobs), strict=True):
            if planted:
                text, reading = planted
                comment = Comment(
                    f"{job.agent_id}_t{tick}", job.post_id, None, job.agent_id, self._timeline.time(tick), text, origin
                )
                self._add(comment, reading)

    def _visits(self, tick: int) -> list[Visit]:
        forum, seed, policy = self._forum, self._stream.seed, self._setting.policy
        front = feed(forum.threads.values(), self._settings.feed, self._settings.feed_size)
        read = cache(lambda post_id: (forum.threads[post_id], shown_comments(forum.threads[post_id])))
        agents = map(agent_id, self._setting.activity.active(seed, tick) if front else ())
        return [policy.visit(a, draws(seed, a, tick, "visit"), front, forum.take_inbox(a), read) for a in agents]

    def _cue(self, visit: Visit, tick: int) -> Cue:
        read = [visit.thread.title, *(c.text for c in visit.comments if c.text and c not in visit.inbox)]
        events = (*(Event(reply.text or "", personal=True) for reply in visit.inbox), *map(Event, read))
        view = None
        if visit.writes:
            history = self._stage.cast[visit.agent_id].history
            like = draws(self._stream.seed, visit.agent_id, tick, "length").choice(history)
            view = replace(
                thread_view(visit.thread, visit.parent, visit.comments, visit.agent_id),
                words=max(5, len(like.text.split())),
            )
        return Cue(visit.agent_id, self._memories.get(visit.agent_id), events, view, self._timeline.time(tick) / MINUTE)

    def _moment(self, visit: Visit, tick: int) -> int:
        """Return a seeded time inside the tick. Actions are resolved in that order."""
        return (
            self._timeline.time(tick)
            + 1
            + digest(self._stream.seed, visit.agent_id, tick, "moment") % (self._timeline.step - 1)
        )

    def _resolve(self, visit: Visit, turn: Turn, reading: Reading | Failure | None, tick: int) -> None:
        agent = visit.agent_id
        self._memories[agent] = turn.memory
        self._stream.record(turn.rows())
        self._stream.add(EXPOSURES, rows.exposure_rows(visit))
        if self._forum.vote(agent, visit.thread, visit.voted_on, visit.vote):
            self._stream.add(VOTES, [rows.vote_row(visit)])
        if turn.text:
            moment = self._moment(visit, tick)
            self._add(
                Comment(f"{agent}_t{tick}", visit.thread.post_id, visit.parent, agent, moment, turn.text, "agent"),
                reading,
            )

    def _add(self, comment: Comment, reading: Reading | Failure | None) -> None:
        self._forum.add(comment)
        self._stream.add(COMMENTS, [rows.comment_row(comment, reading)])
