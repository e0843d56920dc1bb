"""The forum's crowd, and who of it comes in a tick. A draw costs in proportion to those who come."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl
from scipy.optimize import brentq
from scipy.special import softmax

from agents.draws import digest
from agents.persona.cast import Cast, agent_id
from sim.forum.people.fitting import Past
from sim.forum.people.habits import Habits, Numbers, Pull
from sim.forum.settings import ForumSettings
from sim.forum.site.timeline import Clock
from sim.forum.site.world import DAY, HOUR

ASSUMED_ACTIVITY = 0.05
_LURKING = 1e-4
"""A lurker's talk. It is above 0, so that a forum in which all are told to write can have that."""
_PRIOR_COMMENTS = 6
_RATES = 40
_RAREST = 0.1
"""The lowest rate that is fitted, in comments over the whole past. Counts cannot tell lower ones apart."""


class Activity:
    """A constant share of the agents comes, each in proportion to its rate, and a constant share of visits writes.

    `talk` is how much each agent writes beside the others. Talkers also come more often, and lurkers still read.
    """

    prompted = False
    """Whether replies bring agents back. Here they wait for their next turn."""
    keenness: Numbers | None = None

    def __init__(self, rates: Numbers, talk: Numbers, share: float, write_share: float) -> None:
        talk = np.maximum(talk / (talk.mean() or 1), _LURKING)
        self._rates = rates * (1 + write_share * (talk - 1))
        self._cumulative = np.cumsum(self._rates)
        self._share = share
        self._write_chances = _chances(talk, write_share, _chances(self._rates, share) if share else None)
        self.mean_visits = share * len(rates)

    def write_chance(self, agent: str) -> float:
        """Return the chance that an agent writes in a visit."""
        return float(self._write_chances[int(agent[1:])])

    def active(self, seed: int, tick: int, front_appeal: Callable[[], float]) -> list[int]:
        """Return the positions in the cast of the agents that take a turn, in order."""
        rng, size = np.random.default_rng(digest(seed, "forum", tick, "activity")), len(self._rates)
        wanted = int(rng.binomial(size, self._share))
        if wanted > size // 20:
            waits = rng.exponential(size=size) / self._rates
            return sorted(np.argsort(waits, kind="stable")[:wanted].tolist())
        chosen: set[int] = set()
        while len(chosen) < wanted:
            chosen.update(_by_rate(self._cumulative, rng.random(wanted - len(chosen))).tolist())
        return sorted(chosen)


def _chances(rates: Numbers, mean: float, weights: Numbers | None = None) -> Numbers:
    """Return the chances that events of these relative rates happen, in the span that gives the chances a mean."""
    if mean in (0, 1):
        return np.full(len(rates), mean)

    def within(log_span: float) -> Numbers:
        return np.asarray(-np.expm1(-np.exp(log_span) * rates))

    # Rounded, so that the last bits of a machine's arithmetic decide no draw.
    return within(brentq(lambda log_span: np.average(within(log_span), weights=weights) - mean, -700, 60)).round(9)


def drawn_talk(size: int, lurkers: float, seed: int) -> Numbers:
    """Return how much each of some people writes: nothing for a share, and by an exponential distribution for the rest.

    They take evenly spaced places in that distribution by lot, so that a small group has its share of lurkers too.
    """
    places = (np.random.default_rng(digest(seed, "talk")).permutation(size) + 0.5) / size
    return np.maximum(0, np.log((1 - lurkers) / places)) / (1 - lurkers)


class DailyActivity:
    """Each agent comes at a rate of its own, which rises and falls with its hours of the day.

    `rates` are mean visits a tick. `hours` are 24 factors with a mean of 1 for each original persona, and agents that
    reuse one keep its hours. `pull` is how the front page's appeal moves all rates. `keenness` is each agent's factor
    on the chance that it answers a reply.
    """

    def __init__(
        self, rates: Numbers, hours: Numbers, clock: Clock, pull: Pull | None, write_share: float, keenness: Numbers
    ) -> None:
        self.prompted = write_share > 0
        self.keenness = keenness
        self._write_share = write_share
        self._cumulative = np.cumsum(rates)
        self.mean_visits = float(rates.sum())
        self._hours = hours
        self._peaks = hours.max(axis=0)
        self._clock = clock
        self._pull = pull

    def write_chance(self, agent: str) -> float:
        """Return the chance that an agent writes in an unprompted visit."""
        return self._write_share

    def active(self, seed: int, tick: int, front_appeal: Callable[[], float]) -> list[int]:
        """Return the positions in the cast of the agents that come, in order.

        It thins a Poisson process. The candidates are the first of one seeded list, so arms share most of them.
        """
        begins, step = self._clock.time(tick), self._clock.step
        peak = self._peaks[np.arange(begins // HOUR, (begins + step) // HOUR + 1) % 24].max()
        mean = self._cumulative[-1] * peak * (self._pull.factor(front_appeal(), begins) if self._pull else 1)
        count = np.random.default_rng(digest(seed, "forum", tick, "visitors")).poisson(mean)
        who, when, keep = np.random.default_rng(digest(seed, "forum", tick, "activity")).random((count, 3)).T
        agents, hour = _by_rate(self._cumulative, who), (begins + (when * step).astype(int)) // HOUR % 24
        return sorted(set(agents[keep * peak < self._hours[agents % len(self._hours), hour]].tolist()))


def _by_rate(cumulative: Numbers, chances: Numbers) -> Numbers:
    return np.asarray(np.searchsorted(cumulative, chances * cumulative[-1]))


def _fit_hours(comments: pl.DataFrame, authors: Sequence[str | None]) -> Numbers:
    """Return each author's 24 factors. Those of an author with few comments stay near the community's."""
    hour = (comments["created_at"] // HOUR % 24).to_numpy()
    community = (np.bincount(hour, minlength=24) + 1) / (len(hour) + 24)
    rows = {author: row for row, author in enumerate(authors)}
    row = np.array([rows.get(author, len(authors)) for author in comments["author_id"]], dtype=int)
    own = np.bincount(24 * row + hour, minlength=24 * (len(authors) + 1)).reshape(-1, 24)
    counts = (np.roll(own, -1, axis=1) + 2 * own + np.roll(own, 1, axis=1))[:-1] / 4 + _PRIOR_COMMENTS * community
    return np.asarray(24 * counts / counts.sum(axis=1, keepdims=True))


def fit_rates(counts: Numbers, rng: np.random.Generator) -> tuple[Numbers, Numbers]:
    """Return a rate for each author with a count of comments, and one for each person who has not written yet.

    Counts are taken as Poisson draws from a mixture of rates, with the zeros unseen. EM fits the mixture, which
    says how many people are unseen; each rate is then a draw from its posterior. A count itself would be a poor
    rate: most who wrote once last week will not write this week.
    """
    grid = np.geomspace(_RAREST, counts.max() + 1, _RATES)
    values, people = np.unique(np.append(counts, 0), return_counts=True)
    log_likelihood = values[:, None] * np.log(grid) - grid
    mixture = np.full(_RATES, 1 / _RATES)
    seen = np.count_nonzero(counts)
    weights = people.astype(float)
    for _ in range(500):
        silent = mixture @ np.exp(-grid)
        weights[0] = seen * silent / (1 - silent)
        posterior = softmax(log_likelihood + np.log(mixture + 1e-300), axis=1)
        mixture = weights @ posterior / weights.sum()
    everyone = np.append(counts, np.zeros(max(0, round(weights[0]) - (len(counts) - seen)), dtype=int))
    below = posterior.cumsum(axis=1)[np.searchsorted(values, everyone), :-1]
    rates = grid[(below < rng.random((len(everyone), 1))).sum(axis=1)]
    return rates[: len(counts)], rates[len(counts) :]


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

    def with_newcomers(self, past: Past, posters: pl.Series, seed: int) -> "Crowd":
        """Add the authors who wrote too little to be cast, and the people who have not written yet.

        `posters` are the authors of the forum's posts, in order. Each becomes an agent, so as to answer replies.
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

    def steady(self, settings: ForumSettings, comment_rate: float, seed: int) -> Activity:
        """Return an activity in which a constant share comes. Talk is drawn where a person's source is silent on it."""
        stated = [p.talk if p.source in ("table", "big_five") else 1 for p in self.cast.originals]
        talk = np.resize(np.array(stated, dtype=float), len(self.cast))
        unknown = np.isnan(talk)
        if not unknown.all():
            talk /= np.nanmean(talk) or 1
        talk[unknown] = drawn_talk(int(unknown.sum()), settings.lurkers, seed)
        share = ASSUMED_ACTIVITY if settings.activity is None else settings.activity
        return Activity(self.cast.activity, talk, share, comment_rate)

    def daily(self, past: Past, habits: Habits, clock: Clock, comment_rate: float, seed: int) -> DailyActivity:
        """Return the activity that the past shows, where a share of the turns write."""
        hours = _fit_hours(past.unprompted, [p.source_author_id or p.agent_id for p in self.cast.originals])
        visits = self._rates(habits) * clock.step / DAY / habits.write_share(comment_rate or habits.comment_rate)
        # The pull was fitted at the real community's size. In a crowd of another, it would feed on the difference.
        whole = self.regulars is not None and len(self.regulars) == len(self.cast.originals)
        pull, keenness = habits.pull if whole else None, self._keenness(past, habits, seed)
        return DailyActivity(visits, hours, clock, pull, habits.write_share(comment_rate), keenness)

    def _keenness(self, past: Past, habits: Habits, seed: int) -> Numbers:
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
