"""What an agent carries from one turn to the next.

The reading memory: what an agent read and wrote on its last visits, and what of it comes back.

The memory is a plain value. Only a recall embeds any of it, and Qdrant then ranks it.
"""

import sys
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice, takewhile
from typing import NamedTuple

from agents.mind.cases import Case
from agents.persona.state import State
from agents.prose import passages, topic_words
from agents.retrieval.recall import Document
from agents.services import Services
from agents.settings.mind import MindSettings, ReadingSettings
from agents.view import EARLIER_OTHER, EARLIER_YOU, Line, View, WholeText, joined_uncut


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


_OWNER = "readers"  # A text has one vector, however many have read it. A search names the texts of one reader.
_MINUTES_A_DAY = 1440
_PASSAGE_WORDS, _MOST_PASSAGES = 40, 24
_SHARED_WORDS, _SHORTLIST = 2, 4
_CACHED = 8192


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


def unforgotten(episodes: Sequence[Episode], minute: float, settings: ReadingSettings) -> tuple[Episode, ...]:
    """Return the latest visits that are not too long ago."""
    since = minute - settings.days * _MINUTES_A_DAY
    latest = episodes[max(0, len(episodes) - settings.visits) :]
    return tuple(episode for episode in latest if episode.minute >= since)


async def reminded(services: Services, episodes: Sequence[Episode], view: View) -> tuple[Line, ...]:
    """Return what a view brings to mind. Shared words make a shortlist first, since every comment asks for this."""
    about = " ".join(view.stance) if view.template == "post" else view.subject
    cue, count = frozenset(_topics(about)), services.mind.reading.recalled
    if not (count and cue):
        return ()
    shown = {as_one_text(view.title, view.text), *(line.text for line in view.lines)}
    briefly = tuple(line.text for line in view.lines if line.speaker == EARLIER_YOU)
    least = min(_SHARED_WORDS, len(cue))
    found = list(_traces(episodes, shown))
    shared = [len(cue.intersection(_topics(text))) for text, _, _ in found]
    places = sorted(range(len(found)), key=shared.__getitem__, reverse=True)
    ranked = (Trace(*found[place]) for place in takewhile(lambda place: shared[place] >= least, places))
    shortlist = list(islice((t for t in ranked if not t.text.startswith(briefly)), max(count, _SHORTLIST)))
    return tuple(t.line for t in await nearest(services, shortlist, [about], count))


async def recalled(
    services: Services, episodes: Sequence[Episode], about: Sequence[str], count: int, shown: Collection[str] = ()
) -> list[Trace]:
    """Return the texts that bear most on some questions, searching the whole memory by meaning."""
    return await nearest(services, [Trace(*found) for found in _traces(episodes, shown)], about, count)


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


def _traces(episodes: Sequence[Episode], shown: Collection[str]) -> Iterator[tuple[str, str, bool]]:
    """Yield each text once, the newest first, with a `Trace`'s fields."""
    seen = {"", *shown}
    for _, title, body, comments, replies, wrote in reversed(episodes):
        groups = (((wrote or "",), title, True), (replies, "", False), (comments, title, False))
        for texts, under, own in (*groups, ((as_one_text(title, body),), "", False)):
            for text in texts:
                if text not in seen:
                    seen.add(text)
                    yield text, under, own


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
