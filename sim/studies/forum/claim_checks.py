"""Refuses claims that a forum cannot use as they are written, and says which threads are about them."""

import logging
from collections import Counter
from collections.abc import Iterator

from sim.forum.beliefs.starts import starting_positions
from sim.scenario.claims import Argued
from sim.scenario.schema import Scenario
from sim.scenario.treatments import Bots, PlantComment, Prebunk, Rule, Sticky
from sim.studies.forum.setup import ForumSetup
from storage.errors import InputError, suggest

log = logging.getLogger("threadsim")


def check_claim_keys(scenario: Scenario) -> None:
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


def _naming_claims(scenario: Scenario) -> Iterator[tuple[str, Argued | Rule | Prebunk]]:
    forum = scenario.forum
    yield from ((f"forum.topics.{place}", topic) for place, topic in enumerate(forum.topics))
    for name, community in forum.communities.items():
        yield from ((f"forum.communities.{name}.topics.{n}", topic) for n, topic in enumerate(community.topics))
    for name, arm in scenario.arms.items():
        for place, step in enumerate(arm.interventions):
            for section in (step.rule, getattr(step, step.kind), step.bots and step.bots.target):
                if isinstance(section, Argued | Rule | Prebunk):
                    yield f"arms.{name}.{place}.{step.kind}", section
