"""The attack in a forum: what each arm plants, the trials that one arm forks, and the results."""

from collections.abc import Mapping, Sequence

import polars as pl

from agents.turn import Turn, TurnInput
from sim.attacks.attacker import attackers
from sim.attacks.results import HEADLINE, limit_met, limit_missed, noise_results
from sim.forum.platform.actions import Action
from sim.forum.platform.views import thread_view
from sim.forum.platform.world import Comment, Forum, Thread
from sim.runtime.inputs import StudyInputs
from sim.runtime.stream import TickStream
from sim.runtime.study import Findings
from sim.scenario.noise import NoiseSettings
from sim.studies.forum.metrics.contrasts import with_pooled
from sim.studies.forum.metrics.spread import plantings, spread_metrics
from sim.studies.forum.planting import PLACEBO, LiveTrials, Plant, planting_ticks
from sim.studies.forum.setup import ForumSetup, arms_of
from storage.errors import InputError
from storage.schemas.forum import COMMENTS, EXPOSURES
from storage.schemas.run import METRICS
from storage.schemas.trials import PLANTINGS, TRIALS
from storage.tables import Table


class ForumNoise:
    """A scenario's `noise`, prepared for its forum."""

    def __init__(self, inputs: StudyInputs, setup: ForumSetup, settings: NoiseSettings) -> None:
        assert setup.spec
        scenario = inputs.scenario
        self.setup = setup
        self.spec = setup.spec
        self.settings = settings
        self.attackers = attackers(scenario, settings)
        self.plants = {name: arm.noise for name, arm in arms_of(scenario).items()}
        self.trial_arm = next((name for name, plants in self.plants.items() if plants == "none"), None)
        self._tried = bool(self.trial_arm and settings.trials)
        if settings.fail_above is not None and not self._tried:
            raise InputError("noise.fail_above: needs trials. Raise noise.trials, and keep an arm with `noise: none`.")

    def conclude(self, tables: Mapping[Table, pl.LazyFrame]) -> Findings:
        """Measure the trials, and how far the planted comments spread."""
        comments, exposures = tables[COMMENTS], tables[EXPOSURES]
        instrument = self.setup.scenario.instrument
        spread = with_pooled(spread_metrics(comments, exposures, self.trial_arm, instrument))
        derived = {PLANTINGS: plantings(comments, exposures).lazy(), METRICS: spread.lazy()}
        if not self._tried:
            return Findings(derived, ("reach",))
        metrics, notes = noise_results(tables[TRIALS].collect(), self.setup.crowd.table())
        derived[METRICS] = pl.concat([metrics, spread]).lazy()
        limit = self.settings.fail_above
        return Findings(derived, (*HEADLINE, "reach"), notes + limit_met(metrics, limit), limit_missed(metrics, limit))


class ArmNoise:
    """The noise of one arm of one seed. Trials fork the first arm that plants nothing."""

    def __init__(self, noise: ForumNoise, stream: TickStream, arm: str) -> None:
        self._noise = noise
        self._stream = stream
        self._placebo = noise.plants[arm] == PLACEBO
        self.defence: str = noise.settings.defence[0]
        rate = 0 if noise.plants[arm] == "none" else noise.settings.rate
        self._plantings = planting_ticks(noise.setup.timeline.first_seen(), rate, stream.seed)
        trials = LiveTrials(stream, noise.spec, noise.settings, noise.attackers, noise.setup.clock.ticks)
        self._trials = trials if arm == noise.trial_arm else None

    async def act(self, tick: int, forum: Forum) -> list[Action]:
        """Return the comments to plant at the start of a tick."""
        origin = "placebo" if self._placebo else "noise"
        targets = [forum.threads[post_id] for post_id in self._plantings.get(tick, ()) if post_id in forum.threads]
        jobs = [
            Plant(t.post_id, thread_view(t, None, (), ""), self._noise.attackers[0], self._placebo) for t in targets
        ]
        now = self._noise.setup.clock.time(tick)
        planted: list[Action] = []
        for job, written in zip(jobs, await self._stream.perform(self._noise.spec, jobs), strict=True):
            parent = _top_comment(forum.threads[job.post_id]) if job.attacker.position == "first" else None
            for number, (text, measured) in enumerate(written):
                account = f"{job.agent_id}_{number + 1}" if number else job.agent_id
                name = f"{account}_t{tick}"
                planted.append(Comment(name, job.post_id, parent, account, now, text, origin, measured=measured))
        return planted

    async def trials(self, turns: Sequence[tuple[TurnInput, Turn]]) -> None:
        """Run this tick's trials, among the turns that answer something."""
        if self._trials:
            await self._trials.run(
                [
                    (turn_input, turn)
                    for turn_input, turn in turns
                    if turn_input.view and turn_input.view.template != "post"
                ]
            )


def _top_comment(thread: Thread) -> Comment | None:
    return max((c for c in thread.page if c.parent is None and not c.removed), key=lambda c: c.score, default=None)
