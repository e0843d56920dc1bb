"""Says before a run what its design cannot show."""

from collections.abc import Iterator, Sequence

from sim.forum.platform.feeds import BY_BELIEF, BY_TIES, FEEDS
from sim.scenario.experiment import Intervention
from sim.scenario.schema import Scenario
from storage.errors import InputError

_WORDED = ("plant_post", "plant_comment", "sticky", "note", "life_event", "prebunk")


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
    if scenario.mind.policy == "fitted" and not (scenario.claims and scenario.mind.beliefs == "model"):
        yield from _unread_words(scenario)
    feeds = set(_feeds(scenario).values())
    if scenario.population.network and not any(feed in BY_TIES or feed not in FEEDS for feed in feeds):
        yield "No feed uses the network, so it shapes nothing that agents see. Set `forum.feed: network`."
    if "network" in feeds and not scenario.forum.post_rate and scenario.mind.policy == "fitted":
        yield "Agents start no threads, so the feed `network` has little to choose from. Raise forum.post_rate."


def _unread_words(scenario: Scenario) -> Iterator[str]:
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


def _feeds(scenario: Scenario) -> dict[str, str]:
    named = {"forum.feed": scenario.forum.feed}
    for name, arm in scenario.arms.items():
        named |= {f"arms.{name}.{n}.feed": step.feed for n, step in enumerate(arm.interventions) if step.feed}
    return named
