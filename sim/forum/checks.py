"""What is said of a design before it runs: refusals of what cannot work, and warnings of what it cannot show."""

import logging
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import polars as pl

from agents.instruments.codes import Codebook
from agents.prompts.builder import TREATMENT_SHARE
from agents.settings.instruments import code_and_label
from sim.forum.interventions import ArmSettings, Step
from sim.forum.interventions.base import Stage
from sim.forum.people.beliefs import starting_positions
from sim.forum.scenario import ForumScenario
from sim.forum.settings import check_known
from sim.forum.setup import ForumSetup
from sim.forum.site.feeds import BY_BELIEF, BY_TIES, FEEDS, code_of_feed
from sim.forum.site.ties import check_group
from sim.forum.site.timeline import Clock, date
from storage.errors import InputError, suggest

log = logging.getLogger("threadsim")

_FRAME_TOKENS = 10
_OF_CONDUCT = "^effect_((newcomer_)?comments|votes|readings|belief_.*)$"
_WORDS = ("title", "text", "texts", "brief")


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
    for key, step in scenario.steps():
        if step.rule and step.rule.reports and scenario.mind.policy != "model":
            raise InputError(f"{key}: counts reports, which agents make only with `mind.policy: model`.")
    _check_claim_keys(scenario)
    if scenario.stance == "declared" and (scenario.claims or not forum.text):
        _check_words_are_read(scenario)
    for key, feed in scenario.feeds().items():
        if feed in BY_BELIEF and not scenario.claims:
            raise InputError(f"{key}: the feed '{feed}' ranks by beliefs, and the scenario has no `claims`. Name one.")
    for name, arm in scenario.arms.items():
        drawn = {step.lots.label: (step.lots.by, step.lots.share) for step in arm.interventions if step.lots}
        for place, step in enumerate(arm.interventions):
            if step.lots and (step.lots.by, step.lots.share) != drawn[step.lots.label]:
                raise InputError(f"arms.{name}.{place}.lots: differ from others of the same name. Give them a `name`.")


def check_named_codes(scenario: ForumScenario, codebook: Codebook) -> None:
    """Refuse a rule or a feed that names a code or a label which the codebook lacks."""
    named = {key: code_of_feed(feed) for key, feed in scenario.feeds().items()}
    named |= {key: step.rule.code for key, step in scenario.steps() if step.rule}
    for key, reference in named.items():
        if not reference:
            continue
        name, label = code_and_label(reference)
        check_known(name, codebook.coders, f"{key}: there is no code '{name}'.", "Add it under `codes`.")
        labels = codebook.coders[name].labels
        if label not in labels:
            raise InputError(
                f"{key}: '{name}' has no label '{label}'. Write {' or '.join(f'{name}={o}' for o in labels)}."
            )


def check_setup(setup: ForumSetup) -> None:
    """Refuse what the prepared forum cannot do, and say what it will hold."""
    _check_references(setup)
    _check_reach(setup)
    _check_room(setup)
    _check_claims(setup)


def limits_of(scenario: ForumScenario) -> Iterator[str]:
    """Yield a sentence for each part of the design whose result is settled before the run."""
    if scenario.mind.policy == "fitted" and not (scenario.claims and scenario.mind.beliefs == "model"):
        yield from _unread_words(scenario)
    for arm, lots in _idle_lots(scenario):
        yield (
            f"In the arm '{arm}', the rules give what the lots '{lots}' assign no way to change who writes, reads or "
            "votes, or what they believe. No effect on those is estimated."
        )
    feeds = set(scenario.feeds().values())
    if scenario.population.network and not any(feed in BY_TIES or feed not in FEEDS for feed in feeds):
        yield "No feed uses the network, so it shapes nothing that agents see. Set `forum.feed: network`."
    if "network" in feeds and not scenario.forum.post_rate and scenario.mind.policy == "fitted":
        yield "Agents start no threads, so the feed `network` has little to choose from. Raise forum.post_rate."


def unreachable_effects(scenario: ForumScenario) -> pl.Expr:
    """Mark the rows of effects by lot that the rules cannot produce. Their estimates would be chance alone."""
    idle = [(pl.col("arm") == arm) & (pl.col("group").fill_null(lots) == lots) for arm, lots in _idle_lots(scenario)]
    return pl.any_horizontal(pl.lit(value=False), *idle) & pl.col("metric").str.contains(_OF_CONDUCT)


def _idle_lots(scenario: ForumScenario) -> Iterator[tuple[str, str]]:
    """Yield, with their arm, the lots that assign only what agents are shown, where no rule acts on that."""

    def only_shown(step: Step) -> bool:
        if step.sticky:
            return step.sticky.side is None and not step.sticky.claim
        if step.note:
            return not (scenario.claims or (step.rule and scenario.forum.experience.note))
        return bool(step.life_event) or (step.kind == "hide_scores" and not scenario.forum.social_influence)

    for name, arm in scenario.arms.items():
        drawn = [(step.lots.label, step) for step in arm.interventions if step.lots]
        acting = {lots for lots, step in drawn if reads_words(scenario, arm) or not only_shown(step)}
        yield from ((name, lots) for lots in dict(drawn) if lots not in acting)


def reads_words(scenario: ForumScenario, arm: ArmSettings) -> bool:
    """Tell whether anything in an arm reads agents' words, so that each tick must wait for the earlier ones' texts."""
    mind = scenario.mind
    feeds = (scenario.forum.feed, *(step.feed for step in arm.interventions if step.feed))
    return (
        scenario.stance != "declared"
        or "model" in (mind.policy, mind.beliefs)
        or mind.cases.borrow
        or any(feed not in FEEDS or (feed == "interest" and scenario.forum.post_rate) for feed in feeds)
        or any(step.intervention.reads_words() for step in arm.interventions)
    )


def _needing_text(scenario: ForumScenario) -> Iterator[str]:
    uses = {
        "codes": scenario.codes,
        "noise": scenario.noise,
        "surveys": scenario.surveys,
        "forum.stance": scenario.forum.stance not in (None, "declared"),
        "mind.policy": scenario.mind.policy == "model",
        "mind.beliefs": scenario.mind.beliefs == "model",
        **{f"claims.{name}.start": claim.start.history for name, claim in scenario.claims.items()},
    }
    yield from (key for key, used in uses.items() if used)
    yield from (key for key, step in scenario.steps() if step.intervention.needs_text(scenario.claims))


def _check_claim_keys(scenario: ForumScenario) -> None:
    for key, section, starts_threads in scenario.written():
        _check_side(section, key, scenario, in_thread=not starts_threads)
    for key, step in scenario.steps():
        _check_side(step.rule, key, scenario, in_thread=True)
    if scenario.mind.beliefs == "model" and not scenario.claims:
        raise InputError("mind.beliefs: is `model`, but there is no claim to ask about. Add a `claims` section.")


def _check_words_are_read(scenario: ForumScenario) -> None:
    for first, second in _alike_but_for_words(scenario):
        if not reads_words(scenario, scenario.arms[first]):
            mend = "leave out `forum.stance: declared`" if scenario.forum.text else "set `forum.text: true`"
            raise InputError(
                f"arms.{second}: differs from '{first}' only in its words, which nothing here reads. "
                f"To have them read, {mend}. Or else give the two a different `side`."
            )


def _alike_but_for_words(scenario: ForumScenario) -> Iterator[tuple[str, str]]:
    def without_words(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: without_words(own) for key, own in value.items() if key not in _WORDS}
        return [without_words(own) for own in value] if isinstance(value, list) else value

    first_like_it: dict[str, str] = {}
    for name, arm in scenario.arms.items():
        first = first_like_it.setdefault(repr(without_words(arm.model_dump(mode="json"))), name)
        if arm != scenario.arms[first]:
            yield first, name


def _check_side(section: object, key: str, scenario: ForumScenario, *, in_thread: bool) -> None:
    """Refuse a section's `claim` if it is not declared, and its `side` if it is of no claim, not even its thread's."""
    claim = getattr(section, "claim", None)
    if claim:
        check_known(claim, scenario.claims, f"{key}.claim: there is no claim '{claim}'.", "Add it under `claims`.")
    if getattr(section, "side", None) is not None and not (claim or (scenario.claims and in_thread)):
        raise InputError(f"{key}.side: is a side of no claim. Add `claim`, with a name from `claims`.")


def _check_references(setup: ForumSetup) -> None:
    scenario, clock, cast = setup.scenario, setup.clock, setup.crowd.cast
    for name, community in scenario.forum.communities.items():
        check_group(community.members, cast, f"forum.communities.{name}.members")
    for place, survey in enumerate(scenario.surveys):
        check_group(survey.group, cast, f"surveys.{place}.group")
        _check_tick(max((at for at in survey.at if isinstance(at, int)), default=0), clock, f"surveys.{place}.at")
    for name, arm in scenario.arms.items():
        threads = list(setup.scene.threads)
        for number, step in arm.numbered():
            threads += step.intervention.planned_posts(number, clock.time(step.at))
        scene = replace(setup.scene, threads=threads)
        for place, step in enumerate(arm.interventions):
            _check_tick(step.at, clock, f"arms.{name}.{place}.at")
            step.intervention.check(step, scene, f"arms.{name}.{place}.{step.kind}")


def _check_tick(tick: int, clock: Clock, key: str) -> None:
    if tick >= clock.ticks:
        raise InputError(
            f"{key}: tick {tick} never comes; the last is {clock.ticks - 1}. Lower it, or raise forum.ticks."
        )


def _check_reach(setup: ForumSetup) -> None:
    """Say what the forum will hold, and refuse one in which no agent would have anything to read."""
    scenario, clock = setup.scenario, setup.clock
    seen = [thread for thread in setup.scene.threads if clock.tick(thread.created_at) + 1 < clock.ticks]
    start, end = (f"{date(clock.time(tick)):%F %R}" for tick in (0, clock.ticks))
    opening = sum(thread.created_at < clock.start for thread in seen)
    log.info("Forum: %s to %s UTC. Threads: %s open, %s to come.", start, end, opening, len(seen) - opening)
    places = {thread.community for thread in seen}
    outside = (setup.roots.outside.get(p.agent_id, frozenset()) for p in setup.crowd.cast.originals)
    if any(places - closed.difference(scenario.forum.communities) for closed in outside):
        return
    posted = any(step.intervention.stage <= Stage.POSTS for _, step in scenario.steps())
    if not (scenario.forum.post_rate or posted):
        raise InputError(
            f"forum.start: no thread is open in any agent's communities from {start} to {end}. "
            "Move it, raise forum.live_hours, or give forum.topics."
        )


def _check_room(setup: ForumSetup) -> None:
    """Warn of each arm whose longest texts together need more than their share of a prompt."""
    if setup.spec is None:
        return
    budget = setup.spec.models["writer"].prompt_budget
    for name, arm in setup.scenario.arms.items():
        sizes = defaultdict(list)
        for said in (step.intervention for step in arm.interventions):
            if said.texts_in_a_prompt:
                words = f"{getattr(said, 'title', '')} {getattr(said, 'text', '') or ''}"
                sizes[type(said)].append(setup.spec.tokenizer.count(words) + _FRAME_TOKENS)
        needed = sum(sum(sorted(found)[-kind.texts_in_a_prompt :]) for kind, found in sizes.items())
        if needed > budget * TREATMENT_SHARE:
            log.warning(
                f"arms.{name}: prompts may cut the end of its texts, which need {needed:,} tokens where there is room "
                f"for {int(budget * TREATMENT_SHARE):,}. "
                f"Shorten them, or set model.prompt_tokens to {math.ceil(needed / TREATMENT_SHARE / 100) * 100}."
            )


def _check_claims(setup: ForumSetup) -> None:
    """Refuse starts that the agents cannot supply, and say how many threads are about each claim."""
    claims, cast = setup.scenario.claims, setup.crowd.cast
    threads = Counter(thread.claim for thread in setup.scene.threads)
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


def _unread_words(scenario: ForumScenario) -> Iterator[str]:
    """The fitted policy reads no text, and the fitted rule only a text's side, confidence and length."""
    steps = [step for _, step in scenario.steps() if step.intervention.texts_in_a_prompt]
    if scenario.stance != "declared":
        for first, second in islice(_alike_but_for_words(scenario), 1):
            yield (
                f"The fitted rule tells the words of '{first}' and '{second}' apart only by their side, its clarity "
                "and their length. To compare two wordings of one side, use `mind.beliefs: model` or a replication."
            )
    elif scenario.claims and (declared := [step for step in steps if step.intervention.moves_beliefs()]):
        yield f"Sides are declared, so the words of {_kinds(declared)} move no belief."
    if scenario.claims:
        steps = [step for step in steps if scenario.stance == "declared" and not step.intervention.moves_beliefs()]
    if steps:
        can = "They can change only what agents write and answer." if scenario.forum.text else "No agent reads them."
        yield (
            f"The words of {_kinds(steps)} cannot change who visits, reads, votes or comments under the fitted "
            f"policy. {can} For them to act on that, set `mind.policy: model`."
        )


def _kinds(steps: Sequence[Step]) -> str:
    return ", ".join(dict.fromkeys(f"`{step.kind}`" for step in steps))
