"""Refuses an experiment that cannot do what it says, before it costs anything.

Refuses claims that a forum cannot use as they are written, and says which threads are about them.

Says before a run what its design cannot show.

Warns before a run whose prompts could not show an arm's treatment whole.
"""

import logging
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence

from agents.prompts.builder import TREATMENT_SHARE
from agents.settings.claims import Argued
from sim.forum.interventions.keys import Authors, Bots, Intervention, PlantComment, Prebunk, Rule, Sticky
from sim.forum.interventions.treatment import planted_posts
from sim.forum.people.beliefs import starting_positions
from sim.forum.scenario import ForumScenario
from sim.forum.setup import ForumSetup
from sim.forum.site.feeds import BY_BELIEF, BY_TIES, FEEDS
from sim.forum.site.ties import check_group
from sim.forum.site.timeline import Clock, date
from sim.forum.site.world import Thread
from storage.errors import InputError, suggest

log = logging.getLogger("threadsim")


def check_keys(scenario: ForumScenario) -> None:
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


def _interventions(scenario: ForumScenario) -> Iterator[tuple[str, Intervention]]:
    for name, arm in scenario.arms.items():
        for place, intervention in enumerate(arm.interventions):
            yield f"arms.{name}.{place}.{intervention.kind}", intervention


def _needing_text(scenario: ForumScenario) -> Iterator[str]:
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


def check_claim_keys(scenario: ForumScenario) -> None:
    """Refuse a claim that is not declared, a side of no claim, and beliefs that need text in a forum without."""
    for key, section in _naming_claims(scenario):
        if section.claim and section.claim not in scenario.claims:
            hint = suggest(section.claim, scenario.claims) if scenario.claims else "Add it to a `claims` section."
            raise InputError(f"{key}.claim: there is no claim '{section.claim}'. {hint}")
        by_its_thread = scenario.claims and isinstance(section, PlantComment | Sticky | Rule)
        by_its_thread = by_its_thread or (scenario.claims and isinstance(section, Bots) and section.kind != "poster")
        if section.side is not None and not (section.claim or by_its_thread):
            raise InputError(f"{key}.side: is a side of no claim. Add `claim`, with a name from `claims`.")
    if scenario.mind.beliefs == "model" and not scenario.claims:
        raise InputError("mind.beliefs: is `model`, but there is no claim to ask about. Add a `claims` section.")
    asking = [f"claims.{name}.start" for name, claim in scenario.claims.items() if claim.start.history]
    if not scenario.forum.text and (asking := asking + ["mind.beliefs"] * (scenario.mind.beliefs == "model")):
        raise InputError(f"{asking[0]}: asks the model, but forum.text is false. Leave one of the two out.")


def check_claims(setup: ForumSetup) -> None:
    """Refuse starts that the agents cannot supply, and say how many threads are about each claim."""
    claims, cast = setup.scenario.claims, setup.crowd.cast
    threads = Counter(thread.claim for thread in setup.timeline.all_threads())
    for name, claim in claims.items():
        if claim.start.column:
            starting_positions(name, claim, cast, 0)
        if claim.start.history and not any(persona.history for persona in cast.originals):
            raise InputError(
                f"claims.{name}.start: is `history`, but no agent has real comments. "
                "Cast them from a corpus, or give a start such as {mean: 50, sd: 28}."
            )
        if claim.words and setup.corpus:
            say = log.info if threads[name] else log.warning
            say("Claim '%s': %s of %s threads are about it.", name, threads[name], threads.total())
    for name in sorted({name for persona in cast.originals for name in persona.beliefs} - claims.keys()):
        if claims:
            log.warning("A card has a belief on '%s', which is no claim here. %s", name, suggest(name, claims))


def _naming_claims(scenario: ForumScenario) -> Iterator[tuple[str, Argued | Rule | Prebunk]]:
    forum = scenario.forum
    yield from ((f"forum.topics.{place}", topic) for place, topic in enumerate(forum.topics))
    for name, community in forum.communities.items():
        yield from ((f"forum.communities.{name}.topics.{n}", topic) for n, topic in enumerate(community.topics))
    for name, arm in scenario.arms.items():
        for place, step in enumerate(arm.interventions):
            for section in (step.rule, getattr(step, step.kind), step.bots and step.bots.target):
                if isinstance(section, Argued | Rule | Prebunk):
                    yield f"arms.{name}.{place}.{step.kind}", section


_WORDED = ("plant_post", "plant_comment", "sticky", "note", "life_event", "prebunk")


def check_design(scenario: ForumScenario) -> None:
    """Refuse feeds and lots that cannot be what they say."""
    for key, feed in _feeds(scenario).items():
        if feed in BY_BELIEF and not scenario.claims:
            raise InputError(f"{key}: the feed '{feed}' ranks by beliefs, and the scenario has no `claims`. Name one.")
    for name, arm in scenario.arms.items():
        drawn = {lots.label: lots for step in arm.interventions if (lots := step.lots)}
        for place, step in enumerate(arm.interventions):
            if step.lots and (step.lots.by, step.lots.share) != ((same := drawn[step.lots.label]).by, same.share):
                raise InputError(f"arms.{name}.{place}.lots: differ from others of the same name. Give them a `name`.")


def limits_of(scenario: ForumScenario) -> Iterator[str]:
    """Yield a sentence for each part of the design whose result is settled before the run."""
    if scenario.mind.policy == "fitted" and not (scenario.claims and scenario.mind.beliefs == "model"):
        yield from _unread_words(scenario)
    feeds = set(_feeds(scenario).values())
    if scenario.population.network and not any(feed in BY_TIES or feed not in FEEDS for feed in feeds):
        yield "No feed uses the network, so it shapes nothing that agents see. Set `forum.feed: network`."
    if "network" in feeds and not scenario.forum.post_rate and scenario.mind.policy == "fitted":
        yield "Agents start no threads, so the feed `network` has little to choose from. Raise forum.post_rate."


def _unread_words(scenario: ForumScenario) -> Iterator[str]:
    """The fitted policy and the fitted rule read no text, only what an item is declared to be."""
    steps = [step for arm in scenario.arms.values() for step in arm.interventions if step.kind in _WORDED]
    declared = [step for step in steps if scenario.claims and _is_declared(step)]
    if declared:
        yield (
            f"The words of {_kinds(declared)} move no belief: the fitted rule uses declared sides and set strengths. "
            "To test a wording, set `mind.beliefs: model`."
        )
    if others := [step for step in steps if step not in declared]:
        can = "They can change only what agents write and answer." if scenario.forum.text else "No agent reads them."
        yield (
            f"The words of {_kinds(others)} cannot change who visits, reads, votes or comments under the fitted "
            f"policy. {can} For them to act on that, set `mind.policy: model`."
        )


def _is_declared(step: Intervention) -> bool:
    return bool(step.note or getattr(getattr(step, step.kind), "side", None) is not None)


def _kinds(steps: Sequence[Intervention]) -> str:
    return ", ".join(dict.fromkeys(f"`{step.kind}`" for step in steps))


def _feeds(scenario: ForumScenario) -> dict[str, str]:
    named = {"forum.feed": scenario.forum.feed}
    for name, arm in scenario.arms.items():
        named |= {f"arms.{name}.{n}.feed": step.feed for n, step in enumerate(arm.interventions) if step.feed}
    return named


_AT_ONCE = {"plant_post": 1, "plant_comment": 2, "sticky": 1, "note": 2, "life_event": 3, "prebunk": 3}
"""How many texts of each kind one prompt is taken to show."""

_FRAME_TOKENS = 10


def check_room(setup: ForumSetup) -> None:
    """Warn of each arm whose longest texts together need more than their share of a prompt."""
    if setup.spec is None:
        return
    budget = setup.spec.models["writer"].prompt_budget
    for name, arm in setup.scenario.arms.items():
        if (needed := _needed(arm.interventions, setup.spec.tokenizer.count)) > budget * TREATMENT_SHARE:
            log.warning(
                f"arms.{name}: prompts may cut the end of its texts, which need {needed:,} tokens where there is room "
                f"for {int(budget * TREATMENT_SHARE):,}. "
                f"Shorten them, or set model.prompt_tokens to {math.ceil(needed / TREATMENT_SHARE / 100) * 100}."
            )


def _needed(interventions: Sequence[Intervention], count: Callable[[str], int]) -> int:
    sizes = defaultdict(list)
    for step in interventions:
        if step.kind in _AT_ONCE:
            said = getattr(step, step.kind)
            sizes[step.kind].append(count(f"{getattr(said, 'title', '')} {said.text or ''}") + _FRAME_TOKENS)
    return sum(sum(sorted(found, reverse=True)[: _AT_ONCE[kind]]) for kind, found in sizes.items())
