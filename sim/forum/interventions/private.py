"""What reaches agents outside the forum: life events and warnings."""

from collections.abc import AsyncIterator, Iterator
from typing import Literal

from agents.settings.claims import Claims
from sim.analysis.wording import Keys, quoted
from sim.forum.interventions.base import Intervention, Stage, Timing, Treatment, who
from sim.forum.settings import Group, Words
from sim.forum.site.world import Action, Tell


class _Message(Intervention):
    """A text that a group is told once."""

    stage = Stage.PRIVATE
    units = ("agent",)
    texts_in_a_prompt = 3

    def lasts(self, timing: Timing) -> bool:
        return False

    def _told(self, group: Group, tick: int, treatment: Treatment) -> Iterator[str]:
        if tick == treatment.timing.at:
            for agent in treatment.treated(group, "life event"):
                treatment.log(None, agent)
                yield agent


class LifeEvent(_Message):
    """Something that happens to agents outside the forum. They appraise it at once, and remember it."""

    text: Words
    """The event, in the second person."""
    group: Group = Group()
    """Whom it happens to."""

    def needs_text(self, claims: Claims) -> bool:
        return True

    async def act(self, tick: int, treatment: Treatment) -> AsyncIterator[Action]:
        for agent in self._told(self.group, tick, treatment):
            yield Tell(agent, self.text)

    @classmethod
    def describe(cls, keys: Keys) -> str:
        return f"we told {who(keys['group'])} {quoted(keys['text'])}"


class Prebunk(_Message):
    """A warning, outside the forum, of arguments that agents may meet. They remember it as they do a life event."""

    claim: Words
    """The claim that those arguments are about."""
    side: Literal["for", "against"] = "for"
    """The side that they argue for."""
    text: Words
    """The warning, in the second person."""
    group: Group = Group()
    """Who is warned."""

    async def act(self, tick: int, treatment: Treatment) -> AsyncIterator[Action]:
        for agent in self._told(self.group, tick, treatment):
            yield Tell(agent, self.text, warns_of=(self.claim, self.side))

    @classmethod
    def describe(cls, keys: Keys) -> str:
        arguments = f"arguments {keys['side']} the claim {quoted(keys['claim'])}"
        return f"we warned {who(keys['group'])} of {arguments}, in the words {quoted(keys['text'])}"
