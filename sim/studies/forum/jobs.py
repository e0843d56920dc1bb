"""The forum's work for the shards."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from agents.kit import Kit
from agents.models.asking import Failure, Question, Reply, ask
from agents.models.caller import Caller
from agents.models.polarity import Reading
from agents.state import State
from agents.turn import Cue, Turn
from sim.noise.defences import take_defended_turn

CHOICES = ("comment", "post", "upvote", "downvote", "follow", "mute", "report", "pass")


@dataclass(frozen=True)
class TakeTurn:
    """An agent's turn, and the polarity of what it writes."""

    cue: Cue
    defence: str = "none"

    @property
    def agent_id(self) -> str:
        """The agent."""
        return self.cue.agent_id

    async def run(self, kit: Kit, caller: Caller) -> tuple[Turn, Reading | None]:
        """Take the turn."""
        turn, view = await take_defended_turn(self.defence, kit, caller, self.cue), self.cue.view
        answered = view.answered if view and view.template != "post" else None
        return turn, await Label(self.agent_id, turn.text, answered).run(kit, caller)


@dataclass(frozen=True)
class Label:
    """The polarity of a text."""

    agent_id: str
    """The item's id, where no agent is at work."""
    text: str | None
    answered: str | None

    async def run(self, kit: Kit, caller: Caller) -> Reading | None:
        """Label the text, if there is one and it can be."""
        reading = await kit.polarity.read(caller, self.text, self.answered) if self.text else None
        return reading if isinstance(reading, Reading) else None


class Shown(NamedTuple):
    """An item that an agent may act on."""

    name: str
    text: str
    score: int | None
    to_you: bool


@dataclass(frozen=True)
class Decide:
    """The model's choice of what to do in an open thread."""

    agent_id: str
    state: State | None
    items: Sequence[Shown]
    """The post, and then the comments."""

    async def run(self, kit: Kit, caller: Caller) -> tuple[str, int] | None:
        """Return one of `CHOICES` and the place of the item that it is aimed at; None if the model gave no answer."""
        each = kit.builder.budget // (2 * len(self.items))
        items = [item._replace(text=kit.builder.clip(item.text, max(8, each - 8))) for item in self.items]
        context = kit.prompts.render("decide", items=items, **_self_image(kit, self.agent_id, self.state))
        questions = {"action": Question("What do you do?", CHOICES)}
        if len(items) > 1:
            questions["item"] = Question("Which item moves you most to act?", tuple(item.name for item in items))
        replies = await ask(caller, "writer", "decide", context, questions)
        if isinstance(replies, Failure):
            return None
        picks = {name: _drawn(caller, f"decide {name}", reply) for name, reply in replies.items()}
        return CHOICES[picks["action"]], picks.get("item", 0)


@dataclass(frozen=True)
class Interview:
    """A survey's questions to one agent."""

    agent_id: str
    state: State | None
    recalled: Mapping[str, Sequence[str]]
    """What it has `lived` through, `read` last, and `wrote`."""
    questions: Mapping[str, Question]

    async def run(self, kit: Kit, caller: Caller) -> dict[str, str] | Failure:
        """Return the answers by name."""
        each = max(8, kit.builder.budget // (2 * sum(map(len, self.recalled.values())) + 1) - 8)
        recalled = {kind: [kit.builder.clip(text, each) for text in texts] for kind, texts in self.recalled.items()}
        context = kit.prompts.render("survey", **recalled, **_self_image(kit, self.agent_id, self.state))
        replies = await ask(caller, "writer", "survey", context, self.questions)
        if isinstance(replies, Failure):
            return replies
        return {
            name: q.options[_drawn(caller, f"survey {name}", replies[name])] if q.options else replies[name].text
            for name, q in self.questions.items()
        }


def _self_image(kit: Kit, agent_id: str, state: State | None) -> dict[str, str | None]:
    persona = kit.cast[agent_id]
    mood = None if kit.mind.appraiser == "none" else (state or persona.baseline).in_words()
    return {"who": kit.builder.clip(" ".join(persona.attributes), kit.builder.budget // 4), "mood": mood}


def _drawn(caller: Caller, purpose: str, reply: Reply) -> int:
    """Draw an option by its probability. Always taking the likeliest would make a local model's agents all alike."""
    return caller.draws(purpose).choices(range(len(reply.weights)), reply.weights)[0]
