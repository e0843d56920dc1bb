"""The attack in a forum: what each arm plants, the trials that one arm forks, and the results."""

from collections.abc import Mapping, Sequence

import polars as pl

from agents.models.polarity import Reading
from agents.turn import Cue, Turn
from sim.forum.views import thread_view
from sim.forum.world import Comment, Thread
from sim.metrics.contrasts import with_pooled
from sim.metrics.spread import plantings, spread_metrics
from sim.noise.attacker import attackers
from sim.noise.live import PLACEBO, LiveTrials, Plant, planting_ticks
from sim.noise.results import HEADLINE, limit_met, limit_missed, noise_results
from sim.scenario.noise import NoiseSettings
from sim.session import Stream
from sim.studies import Findings
from sim.studies.forum.setting import Setting, arms_of
from sim.workshop import Workshop
from storage.errors import InputError
from storage.schemas.forum import COMMENTS, EXPOSURES
from storage.schemas.run import METRICS
from storage.schemas.trials import PLANTINGS, TRIALS
from storage.tables import Table


class ForumNoise:
    """A scenario's `noise`, prepared for its forum."""

    def __init__(self, workshop: Workshop, setting: Setting, settings: NoiseSettings) -> None:
        assert setting.stage
        scenario = workshop.scenario
        self.setting, self.stage, self.settings = setting, setting.stage, settings
        self.attackers = attackers(scenario, settings)
        self.plants = {name: arm.noise for name, arm in arms_of(scenario).items()}
        self.trial_arm = next((name for name, plants in self.plants.items() if plants == "none"), None)
        self._tried = bool(self.trial_arm and settings.trials)
        if settings.fail_above is not None and not self._tried:
            raise InputError("noise.fail_above: needs trials. Raise noise.trials, and keep an arm with `noise: none`.")

    def conclude(self, tables: Mapping[Table, pl.LazyFrame]) -> Findings:
        """Measure the trials, and how far the planted comments spread."""
        comments, exposures = tables[COMMENTS], tables[EXPOSURES]
        instrument = self.setting.scenario.instrument
        spread = with_pooled(spread_metrics(comments, exposures, self.trial_arm, instrument))
        derived = {PLANTINGS: plantings(comments, exposures).lazy(), METRICS: spread.lazy()}
        if not self._tried:
            return Findings(derived, ("reach",))
        metrics, notes = noise_results(tables[TRIALS].collect(), self.setting.crowd.table())
        derived[METRICS] = pl.concat([metrics, spread]).lazy()
        limit = self.settings.fail_above
        return Findings(derived, (*HEADLINE, "reach"), notes + limit_met(metrics, limit), limit_missed(metrics, limit))


class ArmNoise:
    """The noise of one arm of one seed. Trials fork the first arm that plants nothing."""

    def __init__(self, noise: ForumNoise, stream: Stream, arm: str) -> None:
        self._noise, self._stream, self._placebo = noise, stream, noise.plants[arm] == PLACEBO
        self.defence: str = noise.settings.defence[0]
        rate = 0 if noise.plants[arm] == "none" else noise.settings.rate
        self._plantings = planting_ticks(noise.setting.timeline.first_seen(), rate, stream.seed)
        trials = LiveTrials(stream, noise.stage, noise.settings, noise.attackers, noise.setting.clock.ticks)
        self._trials = trials if arm == noise.trial_arm else None

    async def plant(self, threads: Mapping[str, Thread]) -> list[tuple[Comment, Reading | None]]:
        """Return the comments to plant at the start of the current tick."""
        tick, origin = self._stream.tick, "placebo" if self._placebo else "noise"
        targets = [threads[post_id] for post_id in self._plantings.get(tick, ()) if post_id in threads]
        jobs = [
            Plant(t.post_id, thread_view(t, None, (), ""), self._noise.attackers[0], self._placebo) for t in targets
        ]
        now, planted = self._noise.setting.clock.time(tick), []
        for job, written in zip(jobs, await self._stream.perform(self._noise.stage, jobs), strict=True):
            parent = _top_comment(threads[job.post_id]) if job.attacker.position == "first" else None
            for number, (text, reading) in enumerate(written):
                account = f"{job.agent_id}_{number + 1}" if number else job.agent_id
                planted.append(
                    (Comment(f"{account}_t{tick}", job.post_id, parent, account, now, text, origin), reading)
                )
        return planted

    async def trials(self, turns: Sequence[tuple[Cue, Turn]]) -> None:
        """Run this tick's trials, among the turns that answer something."""
        if self._trials:
            await self._trials.run([(cue, turn) for cue, turn in turns if cue.view and cue.view.template != "post"])


def _top_comment(thread: Thread) -> Comment | None:
    return max((c for c in thread.page if c.parent is None and not c.removed), key=lambda c: c.score, default=None)
