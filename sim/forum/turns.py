"""The forum's work for the shards.

A visit as it was at its moment: which items it showed, with their scores and notes.

A sight is taken without reading any text. Its methods read the texts of the visit's `seen`, and no others.

What the driver keeps of one agent between its turns, and of one turn while it is under way.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple, Self

from agents.instruments import Measurement
from agents.instruments.codes import Coded, thread_of
from agents.mind.memory import Episode, Memory, Trace, as_one_text
from agents.mind.private import Recollection
from agents.models.asking import Failure, Question, Reply, ask, ask_each
from agents.models.caller import Caller
from agents.services import Services
from agents.turn import Turn, TurnInput
from agents.view import Event, View
from sim.audit.defences import take_defended_turn
from sim.engine.schedule import Task
from sim.forum.people.visit import Said, Visit
from sim.forum.scenario import ForumScenario
from sim.forum.settings import ForumSettings
from sim.forum.site.timeline import date
from sim.forum.site.views import Glimpse, ThreadSight, posting_view, shown_name, shown_text, shown_title
from sim.forum.site.world import MINUTE, Comment, Item, Thread, wording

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

    inward: Recollection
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

    inward: Recollection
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


_MONTHS = "January February March April May June July August September October November December".split()  # noqa: SIM905


@dataclass(slots=True)
class Sight:
    """What one agent had before it."""

    moment: int
    thread: Thread | None
    post: Glimpse | None
    replies: Sequence[Glimpse]
    comments: Sequence[Glimpse]
    """Others' comments in the thread, besides the replies."""
    answering: ThreadSight | None = None
    scrolled: Sequence[Thread] | None = None
    """The feed, where the agent starts a thread."""
    stance: tuple[str, ...] = ()

    @classmethod
    def of(cls, visit: Visit, *, scores_shown: bool) -> Self:
        """Take the sight of a visit, before anything else happens in the forum."""
        thread, agent, inbox = visit.thread, visit.agent_id, visit.inbox
        others = [Glimpse.of(c) for c in (*visit.comments, *visit.ancestors) if c.author_id != agent and c not in inbox]
        post = Glimpse.of(thread) if thread else None
        sight = cls(visit.moment, thread, post, [Glimpse.of(c) for c in inbox], others)
        if visit.writes:
            sight.stance = visit.stance
            if thread and visit.writes == "comment":
                sight.answering = ThreadSight.of(thread, visit.parent, visit.comments, agent, scores=scores_shown)
            else:
                sight.scrolled = visit.feed
        return sight

    def episode(self) -> Episode:
        """Return what was read, as the reading memory keeps it."""
        title, body = (shown_title(self.thread), self.post.text) if self.thread and self.post else ("", "")
        comments, replies = tuple([c.text for c in self.comments]), tuple([r.text for r in self.replies])
        return Episode(self.moment / MINUTE, title, body, comments, replies)

    def view(self, settings: ForumSettings) -> View | None:
        """Return what the agent is to answer; None if it only reads."""
        if self.answering is None and self.scrolled is None:
            return None
        view = self.answering.view() if self.answering else posting_view(self.scrolled or ())
        name = self.thread.community if self.thread else None
        own = settings.communities.get(name or "")
        rules = settings.rules + (own.rules if own else ())
        return replace(view, community=name, rules=rules, date=_day(self.moment // (1440 * MINUTE)), stance=self.stance)


def events(episode: Episode) -> tuple[Event, ...]:
    """Return what an agent has read: replies to it first, then the post that it opened and the comments there."""
    read = filter(None, (episode.title, episode.body, *episode.comments))
    return (*[Event(reply, personal=True) for reply in episode.replies], *map(Event, read))


@lru_cache(maxsize=64)
def _day(number: int) -> str:
    """Name a day in English, whatever the machine's locale."""
    day = date(number * 1440 * MINUTE)
    return f"{day.day} {_MONTHS[day.month - 1]} {day.year}"


_RECALLED_CHARACTERS = 200


@dataclass(slots=True)
class Mind:
    """Its memories are as its last finished turn left them. `lived` and `last` are as the forum has them."""

    memory: Memory | None = None
    wrote: tuple[Trace, ...] = ()
    read: tuple[Episode, ...] = ()
    lived: tuple[str, ...] = ()
    last: Task | None = None
    """Its latest turn, until that is done."""

    def with_own_words(self, view: View) -> View:
        """Remind the agent of its latest comments that a view does not show."""
        visible = {line.text for line in view.lines}
        unseen = [own for own in self.wrote if own.text not in visible] if view.template != "post" else []
        return replace(view, lines=(*(own._replace(text=_brief(own.text)).line for own in unseen), *view.lines))

    def remember(self, given: TurnInput, turn: Turn, episode: Episode | None, scenario: ForumScenario) -> None:
        """Keep what a turn has left."""
        self.memory = turn.memory
        if episode and (view := given.view) and (text := turn.text):
            episode = episode._replace(wrote=text)
            if most := scenario.forum.remembered:
                self.wrote = (*self.wrote, Trace(text, "" if view.template == "post" else view.title, own=True))[-most:]
        if episode and (most := scenario.mind.reading.visits):
            self.read = (*self.read, episode)[-most:]


@dataclass(slots=True)
class Taken:
    """One turn: the forum's facts at its moment, and then what is made of them."""

    agent_id: str
    tick: int
    sight: Sight | None
    item: Item | None
    """The post or the comment that it writes."""
    lived: Sequence[str]
    happened: Sequence[str]
    """The life events of this very tick."""
    task: Task | None = None
    episode: Episode | None = None
    given: TurnInput | None = None
    turn: Turn | None = None


def _brief(text: str) -> str:
    return text if len(text) <= _RECALLED_CHARACTERS else text[:_RECALLED_CHARACTERS].rsplit(" ", 1)[0]
