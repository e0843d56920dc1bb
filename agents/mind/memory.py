"""What an agent carries from one turn to the next: its state, its cases, and what it read on its last visits.

All of it is plain values. Only a recall embeds any of it, and Qdrant then ranks it.
"""

import sys
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from agents.mind.cases import Case
from agents.persona import State
from agents.prose import passages, topic_words
from agents.retrieval.recall import Document
from agents.services import Services
from agents.settings.mind import MindSettings, ReadingSettings
from agents.view import EARLIER_OTHER, EARLIER_YOU, Line, View, WholeText, joined_uncut

_OWNER = "readers"  # A text has one vector, however many have read it. A search names the texts of one reader.
_MINUTES_A_DAY = 1440
_PASSAGE_WORDS, _MOST_PASSAGES = 40, 24
_SHARED_WORDS, _SHORTLIST = 2, 4
_CACHED = 8192


@dataclass(frozen=True)
class Memory:
    """A value that the study holds between turns, so that a turn can be forked or run again."""

    state: State
    cases: tuple[Case, ...] = ()
    minute: float | None = None
    """The simulated time of the last turn, in studies where states relax."""

    def relaxed(self, baseline: State, mind: MindSettings, minute: float | None) -> "Memory":
        """Return the memory at a later minute, with its state nearer to the baseline."""
        if minute is None:
            return self
        passed = 0 if self.minute is None else minute - self.minute
        state = self.state.relaxed(
            baseline,
            affect_kept=0.5 ** (passed / mind.affect_half_life),
            mid_term_kept=0.5 ** (passed / mind.mid_term_half_life),
        )
        return Memory(state, self.cases, minute)


class Trace(NamedTuple):
    """One text in the memory."""

    text: str
    under: str = ""
    """The title of a comment's thread, where it is known."""
    own: bool = False

    @property
    def line(self) -> Line:
        """The text as a view shows it, apart from the thread at hand."""
        return Line(EARLIER_YOU if self.own else EARLIER_OTHER, self.text, elsewhere=self.under)


class Episode(NamedTuple):
    """One visit, as it is remembered."""

    minute: float
    title: str
    """That of the thread which the agent opened; empty if it opened none."""
    body: str
    comments: tuple[str, ...]
    """Others' comments there."""
    replies: tuple[str, ...] = ()
    """Replies to the agent, from any thread."""
    wrote: str | None = None

    def trace(self, text: str) -> Trace:
        """Return one of its texts, with where it stood."""
        if text == self.wrote:
            return Trace(text, self.title, own=True)
        return Trace(text, self.title if text in self.comments and text not in self.replies else "")


def unforgotten(episodes: Sequence[Episode], minute: float, settings: ReadingSettings) -> tuple[Episode, ...]:
    """Return the latest visits that are not too long ago."""
    since = minute - settings.days * _MINUTES_A_DAY
    latest = episodes[max(0, len(episodes) - settings.visits) :]
    return tuple(episode for episode in latest if episode.minute >= since)


async def reminded(services: Services, episodes: Sequence[Episode], view: View) -> tuple[Line, ...]:
    """Return what a view brings to mind. Shared words make a shortlist first, since every comment asks for this."""
    about = " ".join(view.stance) if view.template == "post" else view.subject
    cue = frozenset(_topics(about))
    count = services.mind.reading.recalled
    if not (count and cue):
        return ()
    shown = {as_one_text(view.title, view.text), *(line.text for line in view.lines)}
    briefly = tuple(line.text for line in view.lines if line.speaker == EARLIER_YOU)
    least = min(_SHARED_WORDS, len(cue))
    origins = _origins(episodes, shown)
    shared = {text: words for text in origins if (words := len(cue.intersection(_topics(text)))) >= least}
    ranked = (text for text in sorted(shared, key=shared.__getitem__, reverse=True) if not text.startswith(briefly))
    shortlist = [origins[text].trace(text) for text in islice(ranked, max(count, _SHORTLIST))]
    return tuple(trace.line for trace in await nearest(services, shortlist, [about], count))


async def recalled(
    services: Services, episodes: Sequence[Episode], about: Sequence[str], count: int, shown: Collection[str] = ()
) -> list[Trace]:
    """Return the texts that bear most on some questions, searching the whole memory by meaning."""
    traces = [episode.trace(text) for text, episode in _origins(episodes, shown).items()]
    return await nearest(services, traces, about, count)


async def nearest(services: Services, traces: Sequence[Trace], about: Sequence[str], count: int) -> list[Trace]:
    """Return each question's nearest text, then each one's second, up to a count. Of equals, the earlier listed.

    A text is as near as its nearest passage. One that is too long for a prompt comes back as that passage.
    """
    if len(traces) <= count and all(len(_passages(trace.text)) == 1 for trace in traces):
        return list(traces)
    parts = [(trace, passage) for trace in traces for passage in _passages(trace.text)]
    rankings = []
    for question in about:
        cosines = await services.recall.quick.similarities(_OWNER, question, [passage for _, passage in parts])
        best: dict[Trace, str] = {}
        for place in sorted(range(len(parts)), key=cosines.__getitem__, reverse=True):
            best.setdefault(parts[place][0], parts[place][1].text)
        rankings.append(best.items())
    chosen: dict[Trace, str] = {}
    for trace, passage in (entry for rank in zip(*rankings, strict=True) for entry in rank):
        chosen.setdefault(trace, passage)
    return [_excerpt(trace, passage) for trace, passage in list(chosen.items())[:count]]


def _origins(episodes: Sequence[Episode], shown: Collection[str]) -> dict[str, Episode]:
    """Return each text that is not `shown`, the newest first, with the latest visit that holds it."""
    origins: dict[str, Episode] = {}
    for episode in reversed(episodes):
        post = as_one_text(episode.title, episode.body)
        for text in (episode.wrote or "", *episode.replies, *episode.comments, post):
            origins.setdefault(text, episode)
    for text in ("", *shown):
        origins.pop(text, None)
    return origins


def _excerpt(trace: Trace, passage: str) -> Trace:
    if isinstance(trace.text, WholeText) or len(_passages(trace.text)) == 1:
        return trace
    return trace._replace(text=f"{passage} …" if trace.text.startswith(passage) else f"… {passage}")


@lru_cache(maxsize=_CACHED, typed=True)
def as_one_text(title: str, body: str) -> str:
    """Join a post's title and body."""
    return joined_uncut(title, body, " " if title.endswith((".", "?", "!")) else ". ")


@lru_cache(maxsize=8 * _CACHED)
def _topics(text: str) -> tuple[str, ...]:
    """Every comment goes through these for a whole memory, so they are kept small."""
    return tuple(map(sys.intern, topic_words(text)))


@lru_cache(maxsize=_CACHED)
def _passages(text: str) -> tuple[Document, ...]:
    return tuple(Document("", passage) for passage in passages(text, _PASSAGE_WORDS)[:_MOST_PASSAGES] or [text])
