"""A visit as it was at its moment: which items it showed, with their scores and notes.

A sight is taken without reading any text. Its methods read the texts of the visit's `seen`, and no others.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

from agents.mind.reading import Episode
from agents.view import Event, View
from sim.forum.behaviour.visit import Visit
from sim.forum.platform.timeline import date
from sim.forum.platform.views import Glimpse, ThreadSight, posting_view, shown_title
from sim.forum.platform.world import MINUTE, Thread
from sim.scenario.forum import ForumSettings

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
