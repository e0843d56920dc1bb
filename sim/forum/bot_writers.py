"""An arm's bots: their scripts, and the model that writes for those without texts of their own."""

from collections.abc import Sequence
from dataclasses import dataclass

from agents.mind.private import in_words
from agents.models.asking import Failure, write_anew
from agents.models.caller import Caller
from agents.models.chat import Message
from agents.services import Services
from sim.engine.stream import TickStream
from sim.forum.interventions.bots import Campaign
from sim.forum.interventions.keys import ArmSettings, Bots
from sim.forum.interventions.treatment import Ledger
from sim.forum.setup import ForumSetup
from sim.forum.site.world import Comment, Forum, Item, wording


@dataclass(frozen=True)
class WriteAsBot:
    """The job of writing one post or comment for a bot, with the attacker's model."""

    agent_id: str
    kind: str
    brief: str | None
    stance: str | None
    post: str | None
    """What it writes under; None if it starts a thread."""
    parent: str | None

    async def run(self, services: Services, caller: Caller) -> str | None:
        """Return the text, or None if the model gave none. The table `calls` then says why."""
        room = caller.models["attacker"].settings.prompt_budget // 3
        post, parent = (text and services.builder.clip(text, room) for text in (self.post, self.parent))
        told = {"kind": self.kind, "brief": self.brief, "stance": self.stance, "post": post, "parent": parent}
        messages = [Message(role="user", content=services.prompts.render("bot", **told))]
        text = await write_anew(caller, "attacker", "bot", messages, unlike=parent or "")
        return None if isinstance(text, Failure) else text


def campaigns(setup: ForumSetup, stream: TickStream, arm: ArmSettings, ledger: Ledger) -> list[Campaign]:
    """Return an actor for each of an arm's `bots`."""

    async def write(settings: Bots, items: Sequence[Item], forum: Forum) -> Sequence[str | None]:
        assert setup.spec
        if any(isinstance(item, Comment) for item in items):
            await stream.settled()  # They may answer what agents are still writing.
        return await stream.perform(setup.spec, [_job(setup, settings, item, forum) for item in items])

    writer = write if setup.spec else None
    return [
        Campaign(place, step, setup.bots[step.bots.kind], writer, setup.clock, stream.seed, ledger)
        for place, step in enumerate(arm.interventions)
        if step.bots
    ]


def _job(setup: ForumSetup, settings: Bots, item: Item, forum: Forum) -> WriteAsBot:
    thread, parent = (forum.threads[item.post_id], item.parent) if isinstance(item, Comment) else (None, None)
    claim = setup.scenario.claims.get(item.claim or (thread and thread.claim) or "")
    stance = in_words(claim.statement, item.side) if claim and item.side is not None else None
    post, answered = (wording(shown).strip() if shown else None for shown in (thread, parent))
    return WriteAsBot(item.author_id or "", settings.kind, settings.brief, stance, post, answered)
