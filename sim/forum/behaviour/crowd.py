"""The forum's people: the cast, the newcomers beside it, and when each of them comes."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from agents.draws import digest
from agents.persona.cast import Cast, agent_id
from sim.forum.behaviour.activity import Activity, DailyActivity, fit_hours, fit_rates
from sim.forum.behaviour.habits import Habits, Numbers
from sim.forum.behaviour.past import Past
from sim.forum.platform.timeline import Clock
from sim.forum.platform.world import HOUR

ASSUMED_ACTIVITY = 0.05
_DAY = 24 * HOUR


@dataclass(frozen=True, eq=False)
class Crowd:
    """Everybody who can take a turn."""

    cast: Cast
    agents: dict[str, str]
    """The agent that stands for each real author who has one."""
    newcomers: Numbers = field(default_factory=lambda: np.zeros(0))
    """The unprompted comments a day of the agents at the cast's end, which no persona of their own was cast for."""
    regulars: Numbers | None = None
    """The same for the others, where it was fitted together with the newcomers'."""

    @classmethod
    def of(cls, cast: Cast) -> "Crowd":
        """Return the cast alone."""
        return cls(
            cast, {p.source_author_id: p.agent_id for p in cast.originals if p.source_author_id and not p.reuses}
        )

    def with_newcomers(self, past: Past, posters: pl.Series, seed: int) -> "Crowd":
        """Add the authors who wrote too little to be cast, and the people who have not written yet.

        Args:
            past: What was written before the start.
            posters: The authors of the forum's posts, in order. Each becomes an agent, so as to answer replies.
            seed: The population's seed.
        """
        written = past.unprompted["author_id"].drop_nulls()
        authors = pl.concat([pl.Series(list(self.agents), dtype=pl.String), written, posters.drop_nulls()])
        authors = authors.unique(maintain_order=True)
        counts = authors.replace_strict(*written.value_counts(), default=0, return_dtype=pl.Int64).to_numpy()
        if not counts.any():
            return self
        rng = np.random.default_rng(digest(seed, "rates"))
        rates = np.append(*fit_rates(counts, rng))
        # What deleted accounts wrote was the work of further people like these, and not more work by the same.
        rates = np.append(rates, rng.choice(rates, round(len(rates) * (len(past.unprompted) / len(written) - 1))))
        rates *= len(past.unprompted) / rates.sum() / past.days()
        originals, size, activity = len(self.agents), len(self.cast), self.cast.activity
        # In a mix the corpus's authors come first, and the other personas are as active as those are on the whole.
        others = np.full(len(self.cast.originals) - originals, rates[:originals].sum() / activity[:originals].sum())
        regulars = np.resize(np.append(rates[:originals] / activity[:originals], others), size) * activity
        agents = self.agents | {author: agent_id(size + place) for place, author in enumerate(authors[originals:])}
        cast = Cast(self.cast.originals, size + len(rates) - originals, seed, len(rates) - originals)
        return Crowd(cast, agents, rates[originals:], regulars)

    def steady(self, share: float | None) -> Activity:
        """Return an activity in which a constant share comes."""
        return Activity(self.cast.activity, ASSUMED_ACTIVITY if share is None else share)

    def daily(self, past: Past, habits: Habits, clock: Clock, write_share: float) -> DailyActivity:
        """Return the activity that the past shows, where a share of the unprompted visits write."""
        hours = fit_hours(past.unprompted, [p.source_author_id or p.agent_id for p in self.cast.originals])
        visits = self._rates(habits) * clock.step / _DAY / write_share
        # The pull was fitted at the real community's size. In a crowd of another, it would feed on the difference.
        whole = self.regulars is not None and len(self.regulars) == len(self.cast.originals)
        return DailyActivity(visits, hours, clock.start, clock.step, habits.pull if whole else None)

    def keenness(self, past: Past, habits: Habits, seed: int) -> Numbers:
        """Return each agent's factor on the chance that it answers a reply."""
        level, slope = habits.keenness
        usual = level + slope * np.log1p(self._rates(habits) * past.days())
        # Of two values, nothing or more than usual, which have the fitted variance and a mean of 1.
        keen = 1 + habits.keenness_spread
        chances = np.random.default_rng(digest(seed, "keenness")).random(len(usual))
        return np.asarray(usual * keen * (chances < 1 / keen))

    def table(self) -> pl.DataFrame:
        """Return the `agents` table."""
        table, first = self.cast.table(), len(self.cast) - len(self.newcomers)
        newcomers = table[first:].with_columns(source=pl.lit("newcomer"), activity=pl.Series(self.newcomers))
        return pl.concat([table[:first], newcomers])

    def _rates(self, habits: Habits) -> Numbers:
        regulars = self.cast.activity * (1 - habits.answer_share) if self.regulars is None else self.regulars
        return np.append(regulars, self.newcomers)
