"""Says before a run what its design cannot show."""

from collections.abc import Iterator

from sim.forum.platform.feeds import BY_BELIEF, BY_TIES, FEEDS
from sim.scenario.experiment import Intervention
from sim.scenario.schema import Scenario
from storage.errors import InputError

_DO = "who visits, reads, votes or comments"


def check_design(scenario: Scenario) -> None:
    """Refuse feeds and lots that cannot be what they say."""
    for key, feed in _feeds(scenario).items():
        if feed in BY_BELIEF and not scenario.claims:
            raise InputError(f"{key}: the feed '{feed}' ranks by beliefs, and the scenario has no `claims`. Name one.")
    for name, arm in scenario.arms.items():
        drawn = {lots.label: lots for step in arm.interventions if (lots := step.lots)}
        for place, step in enumerate(arm.interventions):
            if step.lots and (step.lots.by, step.lots.share) != ((same := drawn[step.lots.label]).by, same.share):
                raise InputError(f"arms.{name}.{place}.lots: differ from others of the same name. Give them a `name`.")


def limits_of(scenario: Scenario) -> Iterator[str]:
    """Yield a sentence for each part of the design whose result is settled before the run."""
    steps = [(name, step) for name, arm in scenario.arms.items() for step in arm.interventions]
    if scenario.mind.policy == "fitted":
        yield from dict.fromkeys(filter(None, (_unread_words(scenario, name, step) for name, step in steps)))
    feeds = set(_feeds(scenario).values())
    if scenario.population.network and not any(feed in BY_TIES or feed not in FEEDS for feed in feeds):
        yield "No feed uses the network, so it shapes nothing that agents see. Set `forum.feed: network`."
    if "network" in feeds and not scenario.forum.post_rate and scenario.mind.policy == "fitted":
        yield "Agents start no threads, so the feed `network` has little to choose from. Raise forum.post_rate."


def _unread_words(scenario: Scenario, arm: str, step: Intervention) -> str | None:
    """The fitted policy reads no text. Words reach it only through a belief that the model holds, or a moderator."""
    said = step.note or step.sticky or step.life_event or step.plant_post or step.plant_comment or step.prebunk
    if said is None or (scenario.claims and scenario.mind.beliefs == "model"):
        return None
    start = f"In the arm '{arm}', the words of `{step.kind}`"
    if scenario.claims and (step.note or step.prebunk or getattr(said, "side", None) is not None):
        cause = "a set strength" if step.note or step.prebunk else "its declared side"
        return f"{start} move no belief: the fitted rule uses {cause}. To test the wording, set `mind.beliefs: model`."
    can = "They can change only what agents write and answer." if scenario.forum.text else "No agent reads them."
    return f"{start} cannot change {_DO} under the fitted policy. {can} For them to act, set `mind.policy: model`."


def _feeds(scenario: Scenario) -> dict[str, str]:
    named = {"forum.feed": scenario.forum.feed}
    for name, arm in scenario.arms.items():
        named |= {f"arms.{name}.{n}.feed": step.feed for n, step in enumerate(arm.interventions) if step.feed}
    return named
