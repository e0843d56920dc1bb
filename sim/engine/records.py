"""What the driver keeps for a run, and the mailbox through which an actor reaches it."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Concatenate, ParamSpec

import polars as pl
from rich.progress import Progress

from agents.models.asking import unusable
from sim.engine.budget import Budget
from sim.engine.jobs import Result
from storage.journal import WHOLE_RUN, Answer, Call, Journal
from storage.parts import Part, write_plan
from storage.run_folder import RunFolder
from storage.schemas.run import CALLS

Arguments = ParamSpec("Arguments")
Message = tuple[Callable[..., Any], tuple[Any, ...]]

log = logging.getLogger("threadsim")


@dataclass
class Records:
    """The journal, the budget, the run folder and the progress bars. Only the driver writes to them."""

    journal: Journal
    budget: Budget
    bars: Progress
    folder: RunFolder | None = None
    replicates: int = 0
    notices: list[str] = field(default_factory=list)
    """What servers have refused, which may have shaped their answers."""
    on_templates: Callable[[frozenset[str]], None] = lambda names: None

    def __post_init__(self) -> None:
        self._calls_bar = self.bars.add_task("Model calls", total=None)
        self._ticks_bar = self.bars.add_task("Ticks", visible=False)
        self.taken_on: set[str] = set()
        self._failed: list[Call] = []
        self._begun: set[str] = set()
        self._ticks_planned = 0
        self._ticks_done: dict[str, int] = {}

    def add_calls(self, calls: Sequence[Call], rejected: Sequence[Call]) -> None:
        """Journal and charge new answers. A rejected one takes the place of the answer as it arrived."""
        added = self.journal.write(calls, replace=False)
        self.journal.write(rejected, replace=True)
        for call in added:
            self.budget.charge(call.model, call.answer.prompt_tokens or 0, call.answer.completion_tokens or 0)
        self._failed += [call for call in (*added, *rejected) if unusable(call.answer)]
        self.bars.advance(self._calls_bar, len(added))

    def forget_failures(self) -> None:
        """Delete this start's failed calls on which no committed tick rests, so that they are made again."""
        used = set(self.folder.committed(CALLS).select("call_id").collect()["call_id"]) if self.folder else set()
        self.journal.forget(call for call in self._failed if call.call_id not in used)

    def take_on(self, call_id: str) -> Answer | bool:
        """Return the answer to a call that all seeds share, or else whether the host that asks is to make it."""
        if call_id in self.taken_on:
            return False
        if recorded := self.answer_of_the_run(call_id):
            return recorded
        self.taken_on.add(call_id)
        return True

    def let_go(self, call_id: str) -> None:
        """Note that a host has made a shared call, or given it up."""
        self.taken_on.discard(call_id)

    def answer_of_the_run(self, call_id: str) -> Answer | None:
        """Return the journal's answer to a call that all seeds share."""
        seed, tick, _ = WHOLE_RUN
        return self.journal.recorded(seed, tick, call_id).get(call_id)

    def add_notices(self, notices: Sequence[str], waits: Sequence[str], templates: frozenset[str]) -> None:
        """Tell the user of new refusals and of long waits, and note the prompt templates that were used."""
        new = [notice for notice in dict.fromkeys(notices) if notice not in self.notices]
        self.notices += new
        for message in (*new, *waits):
            log.warning(message)
        self.on_templates(templates)

    def begin_stream(self, stream: str, ticks: int, replicate: str) -> tuple[int, pl.DataFrame]:
        """Note that a stream begins. Return its last committed tick, and the digests that it must repeat."""
        assert self.folder
        last = self.folder.last_tick(stream)
        write_plan(self.folder.path, stream, ticks, last + 1, replicate, self.replicates)
        if stream not in self._ticks_done:
            self._ticks_done[stream] = 0
            self._ticks_planned += ticks
        self._begun.add(replicate)
        total = round(self._ticks_planned * self.replicates / len(self._begun))
        self.bars.update(self._ticks_bar, total=total, visible=True)
        return last, self.folder.recorded_digests(stream)

    def add_progress(self, ticks_done: dict[str, int]) -> None:
        """Move the bar to where some streams have come."""
        for stream, done in ticks_done.items():
            self.bars.advance(self._ticks_bar, done - self._ticks_done[stream])
            self._ticks_done[stream] = done

    def commit(self, part: Part) -> None:
        """Write a stream's next ticks."""
        assert self.folder
        part.write(self.folder.path)

    @property
    def furthest(self) -> int:
        """How many ticks the furthest stream has behind it."""
        return max(self._ticks_done.values(), default=0)

    def carry_out(self, message: Message) -> Any:
        """Call a method of the records, of their journal or of their budget."""
        method, arguments = message
        owner = next(part for part in (self, self.journal, self.budget) if method in vars(type(part)).values())
        return method(owner, *arguments)


class Mailbox:
    """Calls of `Records`, `Journal` and `Budget` that wait for the driver, which carries them out in order."""

    def __init__(self) -> None:
        self.urgent = asyncio.Event()
        """Is set while the driver should not wait for the next regular report."""
        self._unsent: list[tuple[Message, asyncio.Future[Any] | None]] = []
        self._waiting: list[asyncio.Future[Any] | None] = []

    def tell(
        self, method: Callable[Concatenate[Any, Arguments], None], *arguments: Arguments.args, **_: Arguments.kwargs
    ) -> None:
        """Have a method called, some time soon."""
        self._unsent.append(((method, arguments), None))

    def ask(
        self, method: Callable[Concatenate[Any, Arguments], Result], *arguments: Arguments.args, **_: Arguments.kwargs
    ) -> asyncio.Future[Result]:
        """Have a method called at once, for its result."""
        reply: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._unsent.append(((method, arguments), reply))
        self.urgent.set()
        return reply

    def collect(self) -> list[Message]:
        """Hand over the calls."""
        unsent, self._unsent = self._unsent, []
        self._waiting = [reply for _, reply in unsent]
        self.urgent.clear()
        return [message for message, _ in unsent]

    def deliver(self, results: Sequence[Any]) -> None:
        """Take the results of the calls that were collected last."""
        for reply, result in zip(self._waiting, results, strict=False):
            if reply and not reply.done():
                reply.set_result(result)
