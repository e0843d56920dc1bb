"""A scenario's codes in its forum: an item's rows, and the checks of what names a code."""

from collections.abc import Iterator

from agents.instruments.codes import Codebook
from agents.settings.instruments import code_and_label
from sim.forum.scenario import ForumScenario
from sim.forum.site.feeds import code_of_feed
from sim.forum.site.world import Item
from storage.errors import InputError, suggest
from storage.tables import Row


def code_rows(item: Item, codebook: Codebook) -> Iterator[Row]:
    """Yield an item's rows of `codes`."""
    for name, given in item.codes.items():
        named = {"post_id": item.post_id, "comment_id": item.comment_id, "code": name}
        yield named | {"instrument": codebook.coders[name].title} | (vars(given) if given else {})


def check_named_codes(scenario: ForumScenario, codebook: Codebook) -> None:
    """Refuse a rule or a feed that names a code or a label which the codebook lacks."""
    for key, reference in _references(scenario):
        name, label = code_and_label(reference)
        if name not in codebook.coders:
            hint = suggest(name, codebook.coders) if codebook.coders else "Add it under `codes`."
            raise InputError(f"{key}: there is no code '{name}'. {hint}")
        labels = codebook.coders[name].labels
        if label not in labels:
            raise InputError(
                f"{key}: '{name}' has no label '{label}'. Write {' or '.join(f'{name}={o}' for o in labels)}."
            )


def _references(scenario: ForumScenario) -> Iterator[tuple[str, str]]:
    named = {"forum.feed": code_of_feed(scenario.forum.feed)}
    for name, arm in scenario.arms.items():
        for place, step in enumerate(arm.interventions):
            named[f"arms.{name}.{place}.{step.kind}"] = step.rule.code if step.rule else code_of_feed(step.feed or "")
    return ((key, reference) for key, reference in named.items() if reference)
