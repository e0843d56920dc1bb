"""What all seeds and arms share. Personas and habits come only from what was written before the forum's start."""

from dataclasses import replace

import polars as pl

from agents.instruments.codes import Codebook
from agents.persona.adapters import warn_of_foresight
from sim.audit.settings import ATTACK, CLEAN, PLACEBO
from sim.engine.inputs import StudyInputs
from sim.engine.plugins import Plugins
from sim.forum.interventions import ArmSettings
from sim.forum.interventions.base import Scene
from sim.forum.people.activity import Activity, Crowd, DailyActivity
from sim.forum.people.fitting import Past, fit_habits, fit_ties
from sim.forum.people.habits import Habits
from sim.forum.people.network import networks_of
from sim.forum.scenario import ForumScenario
from sim.forum.site.feeds import FEEDS, Interests, Ranking, by_code, code_of_feed, guarded
from sim.forum.site.ties import Roots
from sim.forum.site.timeline import Clock, Timeline, date
from sim.forum.stances import Stances
from storage.corpus import Corpus
from storage.errors import InputError


class ForumSetup:
    """A forum, with its agents cast and their habits fitted, ready to be run in any seed and arm."""

    def __init__(self, inputs: StudyInputs[ForumScenario], codebook: Codebook) -> None:
        self.scenario = scenario = inputs.scenario
        self.codebook = codebook
        settings, population = scenario.forum, scenario.population
        plugins = Plugins.load(scenario.plugins)
        self.feeds = _feeds(scenario, plugins)
        self.corpus = inputs.corpus if scenario.corpus or "corpus" in population.sources else None
        self.clock = clock = Clock.of(settings, self.corpus)
        known = self.corpus.before(date(clock.start)) if self.corpus else None
        past = inputs.once(lambda: Past(known, clock.start), "past", clock.start) if known else None
        self.habits = _habits(inputs, past, clock) if past else Habits()

        starts = [claim.start for claim in scenario.claims.values() if claim.start.column]
        people = (clock.start, clock.life, population, starts, settings.activity is None, settings.newcomers)
        self.crowd = crowd = inputs.once(lambda: _crowd(inputs, known, past, clock), "crowd", people)
        self.roots = inputs.once(lambda: fit_ties(past, crowd.agents) if past else Roots(), "roots", people)
        self.interests = inputs.once(lambda: Interests(crowd.cast), "interests", people)
        self._comment_rate = self.habits.comment_rate if settings.comment_rate is None else settings.comment_rate
        self._fitted_activity = None
        if past and _activity_is_fitted(scenario):
            self._fitted_activity = crowd.daily(past, self.habits, clock, self._comment_rate, population.seed)

        self.timeline = Timeline(self.corpus, clock, settings, crowd.agents, scenario.claims)
        if scenario.mind.adapters and known:
            warn_of_foresight(scenario.mind.adapters, known.samples["sample_id"])
        self.networks = networks_of(population, crowd.cast, scenario.claims, scenario.seeds)
        self.spec = inputs.spec(crowd.cast, codebook=codebook) if settings.text else None
        """None in a forum without text, where no agent's mind is at work."""
        self.stances = None if scenario.stance == "declared" else Stances(scenario, inputs.prompts)
        threads = self.timeline.all_threads()
        communities = {thread.community for thread in threads if thread.community} | set(settings.communities)
        followed = bool(self.networks or self.roots.follows)
        self.scene = Scene(clock, crowd.cast, scenario.claims, communities, threads, followed, plugins, self.spec)

    def activity_in(self, seed: int) -> Activity | DailyActivity:
        """Return when the agents come in a seed."""
        return self._fitted_activity or self.crowd.steady(self.scenario.forum, self._comment_rate, seed)

    def roots_in(self, seed: int) -> Roots:
        """Return the ties that agents start with in a seed."""
        return replace(self.roots, network=self.networks.get(seed))


def arms_of(scenario: ForumScenario) -> dict[str, ArmSettings]:
    """Return the arms, each saying what the noise plants there. The first is the control."""
    arms = scenario.arms or dict.fromkeys((CLEAN, PLACEBO, ATTACK) if scenario.noise else (CLEAN,), ArmSettings())
    usual = {name: {CLEAN: "none", PLACEBO: PLACEBO}.get(name, ATTACK) if scenario.noise else "none" for name in arms}
    return {name: arm.model_copy(update={"noise": arm.noise or usual[name]}) for name, arm in arms.items()}


def _habits(inputs: StudyInputs[ForumScenario], past: Past, clock: Clock) -> Habits:
    settings, seed = inputs.scenario.forum, inputs.scenario.population.seed
    fitted = (clock.start, clock.step, clock.life, settings.feed_size, settings.comment_rate, seed)
    later = _posts_from(inputs.corpus, clock.start)
    return inputs.once(lambda: fit_habits(past, later, settings, seed), "habits", fitted)


def _activity_is_fitted(scenario: ForumScenario) -> bool:
    return "corpus" in scenario.population.sources and scenario.forum.activity is None


def _crowd(inputs: StudyInputs[ForumScenario], known: Corpus | None, past: Past | None, clock: Clock) -> Crowd:
    population, newcomers = inputs.scenario.population, inputs.scenario.forum.newcomers
    cast = inputs.cast(known)
    crowd = Crowd(cast, {p.source_author_id: p.agent_id for p in cast.originals if p.source_author_id and not p.reuses})
    if past and _activity_is_fitted(inputs.scenario):
        if population.size is None if newcomers is None else newcomers:
            posters = _posts_from(inputs.corpus, clock.start - clock.life)["author_id"]
            return crowd.with_newcomers(past, posters, population.seed)
    elif newcomers:
        raise InputError("forum.newcomers: needs `population.source: corpus`, and forum.activity left to be fitted.")
    return crowd


def _feeds(scenario: ForumScenario, plugins: Plugins) -> dict[str, Ranking]:
    named = {feed: key for key, feed in scenario.feeds().items()}
    shipped = FEEDS | {name: by_code(name) for name in named if code_of_feed(name)}
    chosen = {name: plugins.choose(name, "FEEDS", shipped, key=key) for name, key in named.items()}
    return {name: ranking if name in shipped else guarded(name, ranking) for name, ranking in chosen.items()}


def _posts_from(corpus: Corpus, moment: int) -> pl.DataFrame:
    """Return all later posts, those after the run's end too, so that its length changes nothing before that."""
    return corpus.posts.filter(pl.col("created_at") >= date(moment))
