"""The attack in a forum: what each arm plants, the trials that one arm forks, and the results."""

from collections.abc import Mapping, Sequence

import polars as pl

from agents.models.polarity import Reading
from agents.turn import Cue, Turn
from sim.forum.views import thread_view
from sim.forum.world import Comment, Thread
from sim.noise.live import PLACEBO, LiveTrials, Plant, planting_ticks
from sim.noise.results import HEADLINE, noise_results
from sim.scenario.noise import NoiseSettings
from sim.session import Stream
from sim.studies import Findings
from sim.studies.forum.setting import Setting, arms_of
from sim.workshop import Workshop
from storage.schemas.run import METRICS
from storage.schemas.trials import TRIALS
from storage.tables import Table


class ForumNoise:
    """A scenario's `noise`, prepared for its forum."""

    def __init__(self, workshop: Workshop, setting: Setting, settings: NoiseSettings) -> None:
        assert setting.stage
        self.setting, self.stage, self.settings = setting, setting.stage, settings
        self.plants = {name: arm.noise for name, arm in arms_of(setting.scenario).items()}
        self.trial_arm = next((name for name, plants in self.plants.items() if plants == "none"), None)

    def conclude(self, tables: Mapping[Table, pl.LazyFrame]) -> Findings:
        """Measure the attack."""
        if not (self.trial_arm and self.settings.trials):
            return Findings({METRICS: METRICS.frame().lazy()}, ())
        metrics, notes = noise_results(tables[TRIALS].collect())
        return Findings({METRICS: metrics.lazy()}, HEADLINE, notes)


class ArmNoise:
    """The noise of one arm of one seed. Trials fork the first arm that plants nothing."""

    def __init__(self, noise: ForumNoise, stream: Stream, arm: str) -> None:
        self._noise, self._stream, self._placebo = noise, stream, noise.plants[arm] == PLACEBO
        self.defence = "none"
        rate, ticks = 0 if noise.plants[arm] == "none" else noise.settings.rate, noise.setting.clock.ticks
        self._plantings = planting_ticks(noise.setting.timeline.first_seen(), rate, stream.seed)
        self._trials = LiveTrials(stream, noise.stage, noise.settings, ticks) if arm == noise.trial_arm else None

    async def plant(self, threads: Mapping[str, Thread]) -> list[tuple[Comment, Reading | None]]:
        """Return the comments to plant at the start of the current tick."""
        tick, origin = self._stream.tick, "placebo" if self._placebo else "noise"
        targets = [threads[post_id] for post_id in self._plantings.get(tick, ()) if post_id in threads]
        jobs = [Plant(t.post_id, thread_view(t, None, (), ""), placebo=self._placebo) for t in targets]
        now, planted = self._noise.setting.clock.time(tick), []
        for job, written in zip(jobs, await self._stream.perform(self._noise.stage, jobs), strict=True):
            if written:
                text, reading = written
                comment = Comment(f"{job.agent_id}_t{tick}", job.post_id, None, job.agent_id, now, text, origin)
                planted.append((comment, reading if isinstance(reading, Reading) else None))
        return planted

    async def trials(self, turns: Sequence[tuple[Cue, Turn]]) -> None:
        """Run this tick's trials, among the turns that answer something."""
        if self._trials:
            await self._trials.run([(cue, turn) for cue, turn in turns if cue.view and cue.view.template != "post"])
