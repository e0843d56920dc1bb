"""An agent's turn: a snapshot of its visit, the memories that it brings, and the model's choice of what to do."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

from agents.mind.memory import Episode, Memory, Trace, as_one_text
from agents.mind.private import Recollection
from agents.models.asking import Failure, Question, ask
from agents.models.caller import Caller
from agents.services import Services
from agents.turn import Turn, TurnInput
from agents.view import Event, View, WholeText
from sim.engine.schedule import Task
from sim.forum.people.visit import Visit
from sim.forum.scenario import ForumScenario
from sim.forum.settings import ForumSettings
from sim.forum.site.timeline import date
from sim.forum.site.views import ItemSnapshot, ThreadSnapshot, posting_view, shown_name, shown_title
from sim.forum.site.world import DAY, MINUTE, Item
from sim.forum.surveys import draw_option
from storage.tables import Row

_CHOICES = ("comment", "post", "upvote", "downvote", "follow", "mute", "report", "pass")
_VOTES = {"upvote": 1, "downvote": -1}
_RECALLED_CHARACTERS = 200
_MONTHS = "January February March April May June July August September October November December".split()  # noqa: SIM905


class PendingTurn:
    """One turn: what its visit showed, with the scores and notes of that moment, and then what is made of it.

    The texts are read later, once written. `happened` are the life events of this very tick, and an agent that
    stays away but has some to feel has an empty visit.
    """

    given: TurnInput
    """Is set when it begins, and `turn` when it is done."""
    turn: Turn | None = None
    task: Task | None = None
    stances: Sequence[Row] = ()

    def __init__(
        self, visit: Visit, tick: int, stance: tuple[str, ...], lived: Sequence[str], happened: Sequence[str]
    ) -> None:
        thread, agent, inbox = visit.thread, visit.agent_id, visit.inbox
        others = (c for c in (*visit.comments, *visit.ancestors) if c.author_id != agent and c not in inbox)
        self.visit = visit
        self.tick = tick
        self._stance = stance
        self._lived = lived
        self._happened = happened
        self._post = ItemSnapshot.of(thread) if thread else None
        self._replies = list(map(ItemSnapshot.of, inbox))
        self._comments = list(map(ItemSnapshot.of, others))
        self.answering = None
        if thread and visit.writes == "comment":
            self.answering = ThreadSnapshot(thread, visit.parent, visit.comments, agent)

    @cached_property
    def episode(self) -> Episode:
        """What was read, as the reading memory keeps it."""
        thread = self.visit.thread
        title, body = (shown_title(thread), self._post.text) if thread and self._post else ("", "")
        comments, replies = tuple([c.text for c in self._comments]), tuple([r.text for r in self._replies])
        return Episode(self.visit.moment / MINUTE, title, body, comments, replies)

    def events(self) -> tuple[Event, ...]:
        """Return what the agent feels: replies to it, the post that it opened, the comments there, and its life."""
        episode = self.episode
        replies = [Event(reply, personal=True) for reply in episode.replies]
        read = map(Event, filter(None, (episode.title, episode.body, *episode.comments)))
        return (*replies, *read, *[Event(WholeText(text), personal=True) for text in self._happened])

    def view(self, settings: ForumSettings) -> View:
        """Return what an agent that writes is to answer."""
        visit = self.visit
        view = self.answering.view(scores=visit.scores_shown) if self.answering else posting_view(visit.feed)
        name = visit.thread.community if visit.thread else None
        own = settings.communities.get(name or "")
        rules = settings.rules + (own.rules if own else ())
        notes = tuple(WholeText(f"Lately, in your own life: {event}") for event in self._lived)
        day = _day(visit.moment // DAY)
        return replace(view, community=name, rules=rules, date=day, stance=self._stance, notes=notes)


@lru_cache(maxsize=64)
def _day(number: int) -> str:
    """Name a day in English, whatever the machine's locale."""
    day = date(number * DAY)
    return f"{day.day} {_MONTHS[day.month - 1]} {day.year}"


@dataclass(slots=True)
class Mind:
    """What one agent keeps between turns. Its memories are as its last finished turn left them."""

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

    def remember(self, pending: PendingTurn, turn: Turn, scenario: ForumScenario) -> None:
        """Keep what a turn has left."""
        self.memory = turn.memory
        episode = pending.episode
        if (view := pending.given.view) and (text := turn.text):
            episode = episode._replace(wrote=text)
            if most := scenario.forum.remembered:
                self.wrote = (*self.wrote, Trace(text, "" if view.template == "post" else view.title, own=True))[-most:]
        if (pending.visit.thread or pending.visit.writes) and (most := scenario.mind.reading.visits):
            self.read = (*self.read, episode)[-most:]


def _brief(text: str) -> str:
    return text if len(text) <= _RECALLED_CHARACTERS else text[:_RECALLED_CHARACTERS].rsplit(" ", 1)[0]


class _Option(NamedTuple):
    """An item that an agent may act on."""

    name: str
    text: str
    score: int | None
    to_you: bool
    author: str


async def choose_by_model(visit: Visit, agent: Recollection, services: Services, caller: Caller) -> None:
    """Put the model's choice of what to do in the open thread in place of the fitted one."""
    assert visit.thread
    replies = [reply for reply in visit.inbox if reply.post_id == visit.thread.post_id]
    comments = [c for c in dict.fromkeys([*visit.comments, *replies]) if c.author_id != visit.agent_id]
    items: list[Item] = [visit.thread, *comments]
    names = ("post", *map(str, range(1, len(items))))
    texts = [ItemSnapshot.of(item).text for item in items]
    texts[0] = as_one_text(shown_title(visit.thread), texts[0])
    budget = services.builder.budget
    options = [
        _Option(name, text, i.score if visit.scores_shown else None, i in visit.inbox, shown_name(i, visit.agent_id))
        for name, text, i in zip(names, services.builder.share(texts, budget * 2 // 5), items, strict=True)
    ]
    own = await agent.values(services, texts[:1], budget // 6, texts)
    questions = {"action": Question("What do you do?", _CHOICES)}
    if comments:
        questions["item"] = Question("Which item moves you most to act?", names)
    answers = await ask(caller, "writer", "decide", services.prompts.render("decide", items=options, **own), questions)
    action, place = "failed", 0
    if not isinstance(answers, Failure):
        picks = {name: draw_option(caller, f"decide {name}", reply) for name, reply in answers.items()}
        action, place = _CHOICES[picks["action"]], picks.get("item", 0)
    visit.parent = visit.target = comments[place - 1] if place else None
    visit.writes = action if action in ("comment", "post") else None
    visit.ballot = None
    visit.vote = _VOTES.get(action, 0)
    visit.action = None if visit.writes or visit.vote else action
