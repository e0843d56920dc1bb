"""A scenario's codes in its forum: the job that codes an item, its rows, and the checks of what names a code."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from agents.instruments.codes import Codebook, Coded, thread_of
from agents.models.caller import Caller
from agents.services import Services
from agents.settings.codes import code_and_label
from sim.forum.platform.feeds import code_of_feed
from sim.forum.platform.world import Forum, Item, Thread, wording
from sim.scenario.schema import Scenario
from storage.errors import InputError, suggest
from storage.tables import Row


@dataclass(frozen=True)
class CodeText:
    """The codes of a text that no agent's turn has written."""

    agent_id: str
    """A name for the text, since no agent is at work."""
    text: str | None
    thread: str | None

    async def run(self, services: Services, caller: Caller) -> Coded:
        """Code the text."""
        return await services.codebook.code(caller, self.text, self.thread)


def code_rows(item: Item, codebook: Codebook) -> Iterator[Row]:
    """Yield an item's rows of `codes`."""
    for name, given in item.codes.items():
        named = {"post_id": item.post_id, "comment_id": item.comment_id, "code": name}
        yield named | {"instrument": codebook.coders[name].title} | (vars(given) if given else {})


def check_named_codes(scenario: Scenario, codebook: Codebook) -> None:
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


def _references(scenario: Scenario) -> Iterator[tuple[str, str]]:
    named = {"forum.feed": code_of_feed(scenario.forum.feed)}
    for name, arm in scenario.arms.items():
        for place, step in enumerate(arm.interventions):
            named[f"arms.{name}.{place}.{step.kind}"] = step.rule.code if step.rule else code_of_feed(step.feed or "")
    return ((key, reference) for key, reference in named.items() if reference)


def code_jobs(items: Sequence[Item], forum: Forum) -> list[CodeText]:
    """Return the jobs that code items which are about to enter a forum."""
    posts = {**forum.threads, **{item.post_id: item for item in items if isinstance(item, Thread)}}

    def thread(item: Item) -> str | None:
        if isinstance(item, Thread) or not (post := posts.get(item.post_id)):
            return None
        return thread_of(post.title, wording(item.parent or post))

    return [CodeText(item.comment_id or item.post_id, wording(item), thread(item)) for item in items]
