"""What in a scenario reads agents' words, and so keeps its forum from running ahead of them."""

from collections.abc import Iterator

from sim.forum.bots import BOTS
from sim.forum.platform.feeds import FEEDS
from sim.scenario.experiment import ArmSettings
from sim.scenario.schema import Scenario


def holdbacks(scenario: Scenario, arm: ArmSettings) -> Iterator[str]:
    """Name all for which each of an arm's ticks must wait until the earlier ones are written."""
    mind = scenario.mind
    if mind.policy == "model":
        yield "`mind.policy: model`"
    if mind.beliefs == "model" and scenario.claims:
        yield "`mind.beliefs: model`"
    if mind.cases.borrow:
        yield "`mind.cases.borrow`"
    for feed in (scenario.forum.feed, *(step.feed for step in arm.interventions if step.feed)):
        if feed not in FEEDS or (feed == "interest" and scenario.forum.post_rate):
            yield f"the feed `{feed}`"
    for step in arm.interventions:
        if (rule := step.rule) and (rule.words or rule.code or rule.polarity_below is not None):
            yield f"the rule of `{step.kind}`"
        if step.bots and step.bots.kind not in BOTS:
            yield f"the bots `{step.bots.kind}`"


def holdback_notes(scenario: Scenario, arms: dict[str, ArmSettings]) -> Iterator[str]:
    """Say what has held the forum back, if anything has."""
    whole = [reason for arm in arms.values() for reason in holdbacks(scenario, arm)]
    writers = [step for arm in arms.values() for step in arm.interventions if step.bots and not step.bots.texts]
    brief = [name for name, writes in (("attackers", scenario.noise), ("bots", writers)) if writes]
    if scenario.forum.text and whole:
        yield f"Ticks waited for all earlier texts, which cost time and changed no result: {_listed(whole)} read them."
    elif scenario.forum.text and brief:
        yield f"Ticks in which {_listed(brief)} wrote waited for those texts, which cost time and changed no result."


def _listed(names: list[str]) -> str:
    return " and ".join(dict.fromkeys(names))
