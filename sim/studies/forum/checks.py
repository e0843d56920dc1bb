"""Refuses an experiment that cannot do what it says, before it costs anything."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence

from sim.forum.platform.groups import check_group
from sim.forum.platform.plantings import planted_posts
from sim.forum.platform.timeline import Clock, date
from sim.forum.platform.world import Thread
from sim.scenario.experiment import Intervention
from sim.scenario.schema import Scenario
from sim.scenario.treatments import Authors
from sim.studies.forum.setup import ForumSetup
from storage.errors import InputError, suggest

log = logging.getLogger("threadsim")


def check_keys(scenario: Scenario) -> None:
    """Refuse keys that contradict each other."""
    forum = scenario.forum
    if forum.live_hours * 60 < forum.tick_minutes:
        raise InputError("forum.live_hours: is shorter than a tick, so threads would close unread. Raise it.")
    if not forum.text and (key := next(_needing_text(scenario), None)):
        raise InputError(f"{key}: needs text, but forum.text is false. Leave one of the two out.")
    for name, count in Counter(name for survey in scenario.surveys for name in survey.questions).items():
        if count > 1:
            raise InputError(f"surveys: two questions are named '{name}'. To ask one twice, give `at` two ticks.")
    for name, arm in scenario.arms.items():
        if arm.noise not in (None, "none") and not scenario.noise:
            raise InputError(f"arms.{name}.noise: there is no `noise` section to say what to plant. Add one.")
    for key, intervention in _interventions(scenario):
        if intervention.rule and intervention.rule.reports and scenario.mind.policy != "model":
            raise InputError(f"{key}: counts reports, which agents make only with `mind.policy: model`.")


def check_references(setup: ForumSetup) -> None:
    """Refuse ticks, agents, posts and communities that the forum will not have."""
    scenario = setup.scenario
    clock = setup.clock
    cast = setup.crowd.cast
    threads = setup.timeline.all_threads()
    for name, community in scenario.forum.communities.items():
        check_group(community.members, cast, f"forum.communities.{name}.members")
    for place, survey in enumerate(scenario.surveys):
        check_group(survey.group, cast, f"surveys.{place}.group")
        _check_tick(max((at for at in survey.at if isinstance(at, int)), default=0), clock, f"surveys.{place}.at")
    communities = {thread.community for thread in threads if thread.community} | set(scenario.forum.communities)
    for name, arm in scenario.arms.items():
        posts = [*threads, *planted_posts(arm.interventions, clock).values()]
        for place, step in enumerate(arm.interventions):
            key = f"arms.{name}.{place}"
            _check_tick(step.at, clock, f"{key}.at")
            _check_post(step, posts, clock, f"{key}.{step.kind}.post")
            told = step.life_event or step.prebunk
            if group := (told and told.group) or (step.ban and step.ban.group):
                check_group(group, cast, f"{key}.{step.kind}.group")
            if isinstance(authors := getattr(getattr(step, step.kind), "by", None), Authors):
                _check_authors(authors, setup, f"{key}.{step.kind}.by")
            if (where := step.plant_post and step.plant_post.community) and where not in communities:
                hint = suggest(where, communities) if communities else "Name it in forum.communities."
                raise InputError(f"{key}.plant_post.community: there is no '{where}'. {hint}")


def check_reach(setup: ForumSetup) -> None:
    """Say what the forum will hold, and refuse one in which no agent would have anything to read."""
    scenario = setup.scenario
    clock = setup.clock
    first_seen = setup.timeline.first_seen()
    start, end = (f"{date(clock.time(tick)):%F %R}" for tick in (0, clock.ticks))
    opening = sum(tick == 0 for tick in first_seen.values())
    log.info("Forum: %s to %s UTC. Threads: %s open, %s to come.", start, end, opening, len(first_seen) - opening)
    places = {thread.community for thread in setup.timeline.all_threads() if thread.post_id in first_seen}
    outside = (setup.roots.outside.get(p.agent_id, frozenset()) for p in setup.crowd.cast.originals)
    if any(places - closed.difference(scenario.forum.communities) for closed in outside):
        return
    if not (scenario.forum.post_rate or any(step.plant_post or step.bots for _, step in _interventions(scenario))):
        raise InputError(
            f"forum.start: no thread is open in any agent's communities from {start} to {end}. "
            "Move it, raise forum.live_hours, or give forum.topics."
        )


def _interventions(scenario: Scenario) -> Iterator[tuple[str, Intervention]]:
    for name, arm in scenario.arms.items():
        for place, intervention in enumerate(arm.interventions):
            yield f"arms.{name}.{place}.{intervention.kind}", intervention


def _needing_text(scenario: Scenario) -> Iterator[str]:
    uses = {
        "codes": scenario.codes,
        "noise": scenario.noise,
        "surveys": scenario.surveys,
        "mind.policy": scenario.mind.policy == "model",
    }
    yield from (key for key, used in uses.items() if used)
    for key, step in _interventions(scenario):
        if (
            step.life_event
            or (step.note and not scenario.claims)
            or (step.rule and step.rule.polarity_below is not None)
        ):
            yield key


def _check_authors(authors: Authors, setup: ForumSetup, key: str) -> None:
    check_group(authors, setup.crowd.cast, key)
    if authors.most_followed and not (setup.network or setup.roots.follows):
        raise InputError(f"{key}.most_followed: nobody has a follower at the start. Give a population.network.")


def _check_tick(tick: int, clock: Clock, key: str) -> None:
    if tick >= clock.ticks:
        raise InputError(
            f"{key}: tick {tick} never comes; the last is {clock.ticks - 1}. Lower it, or raise forum.ticks."
        )


def _check_post(step: Intervention, threads: Sequence[Thread], clock: Clock, key: str) -> None:
    aimed = step.plant_comment or step.sticky or step.first_vote
    if not (aimed and aimed.post):
        return
    thread = next((thread for thread in threads if thread.post_id == aimed.post), None)
    if thread is None:
        raise InputError(
            f"{key}: the forum has no post '{aimed.post}'. {suggest(aimed.post, (t.post_id for t in threads))}"
        )
    first = clock.tick(thread.created_at) + (thread.origin != "planted")
    last = clock.tick(thread.created_at + clock.life)
    if step.at > last or (step.plant_comment and not step.lasts and step.at < first):
        raise InputError(f"{key}: '{aimed.post}' is open only from tick {first} to {last}. Move `at`.")
    if step.first_vote and step.first_vote.items == "posts" and not step.in_force(first):
        raise InputError(f"{key}: '{aimed.post}' is new in tick {first}, so its first vote needs `at: {first}`.")
