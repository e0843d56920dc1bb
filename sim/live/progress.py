"""How far a run has come, from the names and times of its committed parts."""

import time
from dataclasses import dataclass
from pathlib import Path

from storage.parts import PARTS, parts_of
from storage.plans import Plan, read_plan


@dataclass(frozen=True)
class StreamState:
    """One sequence of ticks, such as one arm of one seed."""

    parts: list[Path]
    plan: Plan | None
    """None in a run of release 0.1."""

    @property
    def done(self) -> int:
        """How many ticks are committed."""
        return int(self.parts[-1].name) + 1 if self.parts else 0

    @property
    def left(self) -> int:
        """How many are still to come, as far as is known."""
        return max(0, self.plan.ticks - self.done) if self.plan else 0


class RunProgress:
    """The state of all streams at one moment."""

    def __init__(self, folder: Path) -> None:
        names = sorted(path.name for path in (folder / PARTS).glob("[!.]*/"))
        self.streams = [StreamState(parts_of(folder, name), read_plan(folder, name)) for name in names]
        self.parts = [part for stream in self.streams for part in stream.parts]
        self.done = sum(stream.done for stream in self.streams)
        self.left = sum(stream.left for stream in self.streams)
        self.plans = [stream.plan for stream in self.streams if stream.plan]
        if begun := len({plan.replicate for plan in self.plans}):
            waiting = max(plan.replicates for plan in self.plans) - begun
            self.left += max(0, waiting) * (self.done + self.left) // begun

    @property
    def abandoned(self) -> bool:
        """Whether the streams' process is gone. The folder's lock is not tried, since that could bar a start."""
        return bool(self.plans) and not max(self.plans, key=lambda plan: plan.began).alive

    @property
    def common_tick(self) -> int:
        """The last tick that every unfinished stream has committed."""
        unfinished = [stream.done for stream in self.streams if stream.left or not stream.plan]
        return min(unfinished or [max((stream.done for stream in self.streams), default=0)]) - 1

    def seconds_left(self) -> float | None:
        """Estimate the time left from the pace since the latest start; None before that has committed a tick."""
        moved = [stream for stream in self.streams if stream.plan and stream.done > stream.plan.committed]
        if not moved:
            return None
        gained = sum(stream.done - stream.plan.committed for stream in moved if stream.plan)
        began = min(stream.plan.began for stream in moved if stream.plan)
        latest = max(stream.parts[-1].stat().st_mtime for stream in moved)
        return max(0.0, self.left * (latest - began) / gained - (time.time() - latest))
