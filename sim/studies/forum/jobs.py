"""The forum's work for the shards."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from agents.instruments import Measurement
from agents.instruments.codes import Coded, thread_of
from agents.mind.inward import Inward
from agents.mind.reading import as_one_text
from agents.models.asking import Failure, Question, Reply, ask, ask_each
from agents.models.caller import Caller
from agents.services import Services
from agents.turn import Turn, TurnInput
from sim.attacks.defences import take_defended_turn
from sim.forum.behaviour.visit import Said, Visit
from sim.forum.platform.views import shown_name, shown_text, shown_title
from sim.forum.platform.world import Comment, Item, Thread, wording

CHOICES = ("comment", "post", "upvote", "downvote", "follow", "mute", "report", "pass")


@dataclass(frozen=True)
class TakeTurn:
    """An agent's turn, and the polarity and codes of what it writes."""

    turn_input: TurnInput
    defence: str
    answered: str | None
    """What its comment answers, as instruments see that."""

    @property
    def agent_id(self) -> str:
        """The agent."""
        return self.turn_input.agent_id

    async def run(self, services: Services, caller: Caller) -> tuple[Turn, Said | None]:
        """Take the turn."""
        turn, view = await take_defended_turn(self.defence, services, caller, self.turn_input), self.turn_input.view
        if not turn.text:
            return turn, None
        measured = await Label(self.agent_id, turn.text, self.answered).run(services, caller)
        thread = thread_of(view.title, self.answered) if view and self.answered else None
        return turn, Said(turn.text, measured, await services.codebook.code(caller, turn.text, thread))


@dataclass(frozen=True)
class Label:
    """The polarity of a text."""

    agent_id: str
    """The item's id, where no agent is at work."""
    text: str | None
    answered: str | None

    async def run(self, services: Services, caller: Caller) -> Measurement | None:
        """Label the text, if there is one and it can be."""
        measured = await services.polarity.measure(caller, self.text, self.answered) if self.text else None
        return measured if isinstance(measured, Measurement) else None


@dataclass(frozen=True)
class MeasureItem:
    """The polarity and the codes of a post or a comment that no agent wrote."""

    label: Label
    thread: str | None
    known: Measurement | None
    """Its polarity, if it was measured when it was written."""

    @classmethod
    def of(cls, item: Item, post: Thread | None, answered: Item | None) -> Self:
        """Read an item, with the post that it stands under and what it answers."""
        label = Label(item.comment_id or item.post_id, wording(item), wording(answered) if answered else None)
        return cls(label, thread_of(post.title, label.answered) if post and label.answered else None, item.measured)

    @property
    def agent_id(self) -> str:
        """The item's id."""
        return self.label.agent_id

    async def run(self, services: Services, caller: Caller) -> tuple[Measurement | None, Coded]:
        """Measure and code the text."""
        measured = self.known or await self.label.run(services, caller)
        return measured, await services.codebook.code(caller, self.label.text, self.thread)


class Shown(NamedTuple):
    """An item that an agent may act on."""

    name: str
    text: str
    score: int | None
    to_you: bool
    author: str


@dataclass(frozen=True)
class Decide:
    """The model's choice of what to do in an open thread."""

    inward: Inward
    items: Sequence[Shown]
    """The post, and then the comments."""

    @property
    def agent_id(self) -> str:
        """The agent."""
        return self.inward.agent_id

    async def run(self, services: Services, caller: Caller) -> tuple[str, int] | None:
        """Return one of `CHOICES` and the place of the item that it is aimed at; None if the model gave no answer."""
        budget, texts = services.builder.budget, [item.text for item in self.items]
        fitted = services.builder.share(texts, budget * 2 // 5)
        items = [item._replace(text=text) for item, text in zip(self.items, fitted, strict=True)]
        own = await self.inward.values(services, texts[:1], budget // 6, texts)
        context = services.prompts.render("decide", items=items, **own)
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

    inward: Inward
    questions: Mapping[str, Question]
    about: Sequence[str]
    """The questions in the researcher's own words, which cue the agent's memory."""

    @property
    def agent_id(self) -> str:
        """The agent."""
        return self.inward.agent_id

    async def run(self, services: Services, caller: Caller) -> dict[str, str | Failure]:
        """Return the answers by name."""
        context = await self.inward.context(services, self.about)
        replies = await ask_each(caller, "writer", "survey", context, self.questions)
        return {name: r if isinstance(r, Failure) else self._answer(caller, name, r) for name, r in replies.items()}

    def _answer(self, caller: Caller, name: str, reply: Reply) -> str:
        options = self.questions[name].options
        return options[_drawn(caller, f"survey {name}", reply)] if options else reply.text


def _drawn(caller: Caller, purpose: str, reply: Reply) -> int:
    """Draw an option by its probability. Always taking the likeliest would make a local model's agents all alike."""
    return caller.draws(purpose).choices(range(len(reply.weights)), reply.weights)[0]


_VOTES = {"upvote": 1, "downvote": -1}


def shown(visit: Visit) -> list[Shown]:
    """Return the open post, and the comments that the agent has read there."""
    assert visit.thread
    named = [("post", as_one_text(shown_title(visit.thread), shown_text(visit.thread)), visit.thread)]
    items: list[tuple[str, str, Item]] = [
        *named,
        *((str(n), shown_text(c), c) for n, c in enumerate(_comments(visit), 1)),
    ]
    return [
        Shown(name, text, i.score if visit.scores_shown else None, i in visit.inbox, shown_name(i, visit.agent_id))
        for name, text, i in items
    ]


def adopt(visit: Visit, choice: tuple[str, int] | None) -> None:
    """Put the model's choice in place of the fitted one."""
    action, place = choice or ("failed", 0)
    visit.parent = visit.target = [None, *_comments(visit)][place]
    visit.writes = action if action in ("comment", "post") else None
    visit.ballot = None
    visit.vote = _VOTES.get(action, 0)
    visit.action = None if visit.writes or visit.vote else action


def _comments(visit: Visit) -> list[Comment]:
    replies = [reply for reply in visit.inbox if visit.thread and reply.post_id == visit.thread.post_id]
    return [comment for comment in dict.fromkeys([*visit.comments, *replies]) if comment.author_id != visit.agent_id]
