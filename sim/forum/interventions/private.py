"""What reaches agents outside the forum: life events and warnings."""

from collections.abc import AsyncIterator
from typing import Literal

from agents.settings.claims import Claims
from sim.forum.interventions.base import Intervention, Stage, Timing, Treatment
from sim.forum.settings import Group, Words
from sim.forum.site.world import Action, Tell


class _Message(Intervention):
    """A text that a group is told once."""

    text: Words
    """What they are told, in the second person."""
    group: Group = Group()
    """Who is told."""

    stage = Stage.PRIVATE
    units = ("agent",)
    texts_in_a_prompt = 3

    def lasts(self, timing: Timing) -> bool:
        return False

    async def act(self, tick: int, treatment: Treatment) -> AsyncIterator[Action]:
        if tick == treatment.timing.at:
            for agent in treatment.treated(self.group, "life event"):
                treatment.log(None, agent)
                yield self._to(agent)

    def _to(self, agent: str) -> Tell:
        return Tell(agent, self.text)


class LifeEvent(_Message):
    """Something that happens to agents outside the forum. They appraise it at once, and remember it."""

    told = "we told {group} “{text}”"

    def needs_text(self, claims: Claims) -> bool:
        return True


class Prebunk(_Message):
    """A warning, outside the forum, of arguments that agents may meet. They remember it as they do a life event."""

    claim: Words
    """The claim that those arguments are about."""
    side: Literal["for", "against"] = "for"
    """The side that they argue for."""

    told = "we warned {group} of arguments {side} the claim “{claim}”, in the words “{text}”"

    def _to(self, agent: str) -> Tell:
        return Tell(agent, self.text, warns_of=(self.claim, self.side))
