"""What all seeds and arms share. Personas and habits come only from what was written before the forum's start."""

from collections.abc import Mapping
from dataclasses import dataclass

from agents.training.adapters import warn_of_foresight
from sim.engine.messages import ServicesSpec
from sim.forum.behaviour.activity import Activity, DailyActivity
from sim.forum.behaviour.crowd import Crowd
from sim.forum.behaviour.fitting import Past, fit_habits, fit_ties
from sim.forum.behaviour.habits import Habits
from sim.forum.behaviour.policy import Policy
from sim.forum.platform.feeds import FEEDS, Interests, Ranking, guarded
from sim.forum.platform.ties import Roots
from sim.forum.platform.timeline import Clock, Timeline, date, forum_posts
from sim.runtime.inputs import StudyInputs
from sim.scenario.experiment import ArmSettings
from sim.scenario.plugins import Plugins
from sim.scenario.schema import Scenario
from sim.studies.forum.planting import ATTACK, CLEAN, PLACEBO
from storage.corpus import Corpus
from storage.errors import InputError


@dataclass(frozen=True)
class ForumSetup:
    """A forum, ready to be run in any seed and arm."""

    scenario: Scenario
    corpus: Corpus | None
    clock: Clock
    crowd: Crowd
    timeline: Timeline
    activity: Activity | DailyActivity
    policy: Policy
    roots: Roots
    feeds: Mapping[str, Ranking]
    interests: Interests
    spec: ServicesSpec | None
    """None in a forum without text, where no agent's mind is at work."""


def arms_of(scenario: Scenario) -> dict[str, ArmSettings]:
    """Return the arms, each saying what the noise plants there. The first is the control."""
    arms = scenario.arms or dict.fromkeys((CLEAN, PLACEBO, ATTACK) if scenario.noise else (CLEAN,), ArmSettings())
    usual = {name: {CLEAN: "none", PLACEBO: PLACEBO}.get(name, ATTACK) if scenario.noise else "none" for name in arms}
    return {name: arm.model_copy(update={"noise": arm.noise or usual[name]}) for name, arm in arms.items()}


def set_up(inputs: StudyInputs) -> ForumSetup:
    """Cast the agents and fit their habits."""
    scenario = inputs.scenario
    settings = inputs.scenario.forum
    feeds = _feeds(inputs.scenario)
    corpus = inputs.corpus if scenario.corpus or scenario.population.source == "corpus" else None
    clock = Clock.of(settings, corpus)
    known = corpus.before(date(clock.start)) if corpus else None
    crowd, past = Crowd.of(inputs.cast(known)), Past.of(known) if known else None
    habits = fit_habits(past, settings) if past else Habits()
    rate = habits.comment_rate if settings.comment_rate is None else settings.comment_rate
    activity: Activity | DailyActivity
    if corpus and past and scenario.population.source == "corpus" and settings.activity is None:
        if scenario.population.size is None if settings.newcomers is None else settings.newcomers:
            posters = forum_posts(corpus, clock)["author_id"]
            crowd = crowd.with_newcomers(past, posters, clock.start, scenario.population.seed)
        activity = crowd.daily(past, habits, clock, habits.write_share(rate or habits.comment_rate))
        policy = Policy(
            habits, settings, clock, habits.write_share(rate), rate > 0, crowd.keenness(past, habits, clock)
        )
    elif settings.newcomers:
        raise InputError("forum.newcomers: needs `population.source: corpus`, and forum.activity left to be fitted.")
    else:
        activity, policy = crowd.steady(settings.activity), Policy(habits, settings, clock, rate)
    timeline = Timeline(corpus, clock, settings, crowd.agents)
    roots = fit_ties(past, crowd.agents) if past else Roots()
    if scenario.mind.adapters and known:
        warn_of_foresight(scenario.mind.adapters, known.samples["sample_id"])
    spec = inputs.spec(crowd.cast) if settings.text else None
    return ForumSetup(
        scenario, corpus, clock, crowd, timeline, activity, policy, roots, feeds, Interests(crowd.cast), spec
    )


def _feeds(scenario: Scenario) -> dict[str, Ranking]:
    """Return each feed that the scenario names."""
    plugins, named = Plugins.load(scenario.plugins), {scenario.forum.feed: "forum.feed"}
    for name, arm in scenario.arms.items():
        named |= {i.feed: f"arms.{name}.{n}.feed" for n, i in enumerate(arm.interventions) if i.feed is not None}
    chosen = {name: plugins.choose(name, "FEEDS", FEEDS, key=key) for name, key in named.items()}
    return {name: ranking if name in FEEDS else guarded(name, ranking) for name, ranking in chosen.items()}
