"""What all seeds and arms share. Personas and habits come only from what was written before the forum's start."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

import polars as pl

from agents.instruments.codes import Codebook
from agents.persona.adapters import warn_of_foresight
from sim.audit.settings import ATTACK, CLEAN, PLACEBO
from sim.engine.inputs import StudyInputs
from sim.engine.jobs import ServicesSpec
from sim.engine.plugins import Plugins
from sim.forum.interventions import ArmSettings
from sim.forum.interventions.base import Scene
from sim.forum.people.activity import Activity, Crowd, DailyActivity
from sim.forum.people.fitting import fit_habits, fit_ties
from sim.forum.people.habits import Habits
from sim.forum.people.network import Network
from sim.forum.people.past import Past
from sim.forum.people.policy import Policy
from sim.forum.scenario import ForumScenario
from sim.forum.site.feeds import FEEDS, Interests, Ranking, by_code, code_of_feed, guarded
from sim.forum.site.ties import Roots
from sim.forum.site.timeline import Clock, Timeline, date
from sim.forum.stances import Stances
from storage.corpus import Corpus
from storage.errors import InputError

log = logging.getLogger("threadsim")


@dataclass(frozen=True)
class ForumSetup:
    """A forum, ready to be run in any seed and arm."""

    scenario: ForumScenario
    corpus: Corpus | None
    clock: Clock
    crowd: Crowd
    timeline: Timeline
    activity_in: Callable[[int], Activity | DailyActivity]
    """Gives the activity of a seed."""
    policy: Policy
    roots: Roots
    feeds: Mapping[str, Ranking]
    interests: Interests
    spec: ServicesSpec | None
    """None in a forum without text, where no agent's mind is at work."""
    network: Network | None
    scene: Scene
    stances: Stances | None
    """None where sides are declared."""

    def roots_in(self, seed: int) -> Roots:
        """Return the ties that agents start with in a seed."""
        return replace(self.roots, network=self.network.by_seed[seed]) if self.network else self.roots


def arms_of(scenario: ForumScenario) -> dict[str, ArmSettings]:
    """Return the arms, each saying what the noise plants there. The first is the control."""
    arms = scenario.arms or dict.fromkeys((CLEAN, PLACEBO, ATTACK) if scenario.noise else (CLEAN,), ArmSettings())
    usual = {name: {CLEAN: "none", PLACEBO: PLACEBO}.get(name, ATTACK) if scenario.noise else "none" for name in arms}
    return {name: arm.model_copy(update={"noise": arm.noise or usual[name]}) for name, arm in arms.items()}


def set_up(inputs: StudyInputs[ForumScenario], codebook: Codebook) -> ForumSetup:
    """Cast the agents and fit their habits."""
    scenario = inputs.scenario
    settings = inputs.scenario.forum
    plugins = Plugins.load(scenario.plugins)
    feeds = _feeds(scenario, plugins)
    corpus = inputs.corpus if scenario.corpus or "corpus" in scenario.population.sources else None
    clock = Clock.of(settings, corpus)
    known = corpus.before(date(clock.start)) if corpus else None
    past = inputs.once(lambda: _past(known, clock.start), "past", clock.start) if known else None
    fitted = (clock.start, clock.step, clock.life, settings.feed_size, settings.comment_rate, scenario.population.seed)
    habits = Habits()
    if corpus and past:
        later = _posts_from(corpus, clock.start)
        habits = inputs.once(lambda: fit_habits(past, later, settings, scenario.population.seed), "habits", fitted)
    starts = [claim.start for claim in scenario.claims.values() if claim.start.column]
    people = (clock.start, clock.life, scenario.population, starts, settings.activity is None, settings.newcomers)
    crowd = inputs.once(lambda: _crowd(inputs, known, past, clock), "crowd", people)
    roots = inputs.once(lambda: fit_ties(past, crowd.agents) if past else Roots(), "roots", people)
    activity, policy = _conduct(scenario, crowd, past, habits, clock)
    timeline = Timeline(corpus, clock, settings, crowd.agents, scenario.claims)
    if scenario.mind.adapters and known:
        warn_of_foresight(scenario.mind.adapters, known.samples["sample_id"])
    population = scenario.population
    network = Network(population, crowd.cast, scenario.claims, scenario.seeds) if population.network else None
    spec = inputs.spec(crowd.cast, codebook=codebook) if settings.text else None
    interests = inputs.once(lambda: Interests(crowd.cast), "interests", people)
    threads = timeline.all_threads()
    communities = {thread.community for thread in threads if thread.community} | set(settings.communities)
    followed = bool(network or roots.follows)
    scene = Scene(clock, crowd.cast, scenario.claims, communities, threads, followed, plugins, spec)
    stances = None if scenario.stance == "declared" else Stances(scenario, inputs.prompts)
    return ForumSetup(
        scenario,
        corpus,
        clock,
        crowd,
        timeline,
        activity,
        policy,
        roots,
        feeds,
        interests,
        spec,
        network,
        scene,
        stances,
    )


def _past(known: Corpus, start: int) -> Past:
    past = Past.of(known, start)
    for begins, ends in past.gaps:
        span = f"{date(begins):%F} to {date(ends):%F}"
        log.warning("The corpus has no comment from %s. That time is taken as missing data, and not as a lull.", span)
    return past


def _activity_is_fitted(scenario: ForumScenario) -> bool:
    return "corpus" in scenario.population.sources and scenario.forum.activity is None


def _crowd(inputs: StudyInputs[ForumScenario], known: Corpus | None, past: Past | None, clock: Clock) -> Crowd:
    population, newcomers = inputs.scenario.population, inputs.scenario.forum.newcomers
    crowd = Crowd.of(inputs.cast(known))
    if past and _activity_is_fitted(inputs.scenario):
        if population.size is None if newcomers is None else newcomers:
            posters = _posts_from(inputs.corpus, clock.start - clock.life)["author_id"]
            return crowd.with_newcomers(past, posters, population.seed)
    elif newcomers:
        raise InputError("forum.newcomers: needs `population.source: corpus`, and forum.activity left to be fitted.")
    return crowd


def _conduct(
    scenario: ForumScenario, crowd: Crowd, past: Past | None, habits: Habits, clock: Clock
) -> tuple[Callable[[int], Activity | DailyActivity], Policy]:
    """Return when the agents come, and what they then do."""
    settings = scenario.forum
    rate = habits.comment_rate if settings.comment_rate is None else settings.comment_rate
    if not (past and _activity_is_fitted(scenario)):
        return partial(crowd.steady, settings, rate), Policy(habits, settings, clock)
    activity = crowd.daily(past, habits, clock, rate)
    keenness = crowd.keenness(past, habits, scenario.population.seed)
    return lambda seed: activity, Policy(habits, settings, clock, rate > 0, keenness)


def _feeds(scenario: ForumScenario, plugins: Plugins) -> dict[str, Ranking]:
    named = {feed: key for key, feed in scenario.feeds().items()}
    shipped = FEEDS | {name: by_code(name) for name in named if code_of_feed(name)}
    chosen = {name: plugins.choose(name, "FEEDS", shipped, key=key) for name, key in named.items()}
    return {name: ranking if name in shipped else guarded(name, ranking) for name, ranking in chosen.items()}


def _posts_from(corpus: Corpus, moment: int) -> pl.DataFrame:
    """Return all later posts, those after the run's end too, so that its length changes nothing before that."""
    return corpus.posts.filter(pl.col("created_at") >= date(moment))
