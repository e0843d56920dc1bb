"""Sets the forum up from the corpus's past, runs its arms, and measures them."""

from collections.abc import Mapping

import polars as pl

from sim.engine.tasks import together
from sim.forum.activity import Activity
from sim.forum.policy import Policy
from sim.forum.timeline import Timeline
from sim.metrics.forum import arm_metrics, with_scores
from sim.noise import results as noise
from sim.noise.live import ATTACK, CLEAN, PLACEBO
from sim.session import Session
from sim.studies import Findings
from sim.studies.forum.arm import Arm, Setting
from sim.workshop import Workshop
from storage.schemas.forum import COMMENTS, FORUM_TABLES, POSTS, VOTES
from storage.schemas.mind import MIND_TABLES
from storage.schemas.run import AGENTS, METRICS
from storage.schemas.trials import TRIALS
from storage.tables import Table

_MINUTES_A_DAY = 1440


class ForumStudy:
    """Personas and rates come only from what was written before the forum's start."""

    tables = (*FORUM_TABLES, *MIND_TABLES, TRIALS)

    def __init__(self, workshop: Workshop) -> None:
        scenario, corpus, settings = workshop.scenario, workshop.corpus, workshop.scenario.forum
        first, last = corpus.span()
        start = settings.start or first + (last - first) / 2
        past = corpus.before(start)
        cast = workshop.cast(past)
        policy = Policy.fit(past.comments, settings.comment_rate)
        comments_a_tick = float(cast.activity.mean()) * settings.tick_minutes / _MINUTES_A_DAY
        fitted_share = min(1, comments_a_tick / (policy.comment_rate or 1))
        activity = Activity(cast.activity, fitted_share if settings.activity is None else settings.activity)
        agents = {persona.source_author_id or "": persona.agent_id for persona in cast.originals}
        self._scenario, self._cast = scenario, cast
        self._setting = Setting(
            scenario, workshop.stage(cast), Timeline(corpus, start, settings, agents), activity, policy
        )

    async def run(self, session: Session) -> None:
        """Run all seeds and arms at once, so that each fills the others' waits for the model."""
        arms = (CLEAN, PLACEBO, ATTACK) if self._scenario.noise else (CLEAN,)
        await together(
            Arm(self._setting, session.stream(seed, arm=arm), arm).run()
            for seed in self._scenario.seeds
            for arm in arms
        )

    def conclude(self, tables: Mapping[Table, pl.LazyFrame]) -> Findings:
        """Add up the votes, and measure the arms and the attack."""
        posts, comments = with_scores(tables[POSTS], tables[COMMENTS], tables[VOTES])
        attack, notes = noise.noise_results(tables[TRIALS].collect()) if self._scenario.noise else (METRICS.frame(), [])
        metrics = pl.concat([attack, arm_metrics(comments, self._scenario.polarity.instrument)])
        derived = {POSTS: posts, COMMENTS: comments, AGENTS: self._cast.table().lazy(), METRICS: metrics.lazy()}
        return Findings(derived, (*noise.HEADLINE, "comments", "mean_polarity"), notes)
