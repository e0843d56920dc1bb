"""Runs a scenario in a process of its own, and notes the time and the memory that it takes."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from benchmarks.server import MODEL, StandIn
from benchmarks.texts import write_dump

ONE_CALL_MIND = {"voice": "few_shot", "critic": "none"}
"""The mind whose work is that of an OASIS agent: one request for a comment."""


@dataclass(frozen=True)
class Measured:
    """A finished run. Times are seconds since 1970."""

    folder: Path
    started: float
    ticks: tuple[float, float]
    """When the first tick began, and when the last was on disk."""
    ended: float
    memory: list[tuple[float, int]]
    """The bytes of all its processes together, at some moments."""
    driver_seconds: float
    """The CPU time of the driver's process during the ticks."""
    all_seconds: float
    """The same, with that of Ray and its actors."""

    @property
    def steady_seconds(self) -> float:
        """The time of the ticks."""
        return self.ticks[-1] - self.ticks[0]

    def peak_memory(self, until: float = float("inf")) -> int:
        """Return the most bytes in use up to a moment."""
        return max(size for moment, size in self.memory if moment <= until)


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Yield a folder that holds the synthetic corpus, and keep the runs out of the user's list of runs."""
    with tempfile.TemporaryDirectory(prefix="threadsim-") as folder:
        os.environ["THREADSIM_HOME"] = folder
        write_dump(Path(folder, "corpus"))
        yield Path(folder)


def forum(scratch: Path, server: StandIn, agents: int, *, concurrency: int = 128, **keys: Any) -> dict[str, Any]:
    """Return a scenario in which, unless the forum's keys say otherwise, every agent comments in every tick."""
    model = {"provider": "openai", "name": MODEL, "base_url": server.url, "tokenizer": "estimate"}
    return {
        "corpus": str(scratch / "corpus"),
        "population": {"size": agents},
        "mind": ONE_CALL_MIND,
        "model": {**model, "concurrency": concurrency},
        "forum": {"activity": 1, "comment_rate": 1, **keys},
    }


def measure(scenario: dict[str, Any], scratch: Path, *, memory: bool = False) -> Measured:
    """Run a scenario with an empty cache of embeddings. Watching the memory slows it a little."""
    folder, samples = Path(tempfile.mkdtemp(dir=scratch)), []
    line = [sys.executable, "-m", "benchmarks.measure", json.dumps(scenario), str(folder)]
    with (folder / "log").open("w") as log:
        started = time.time()
        process = psutil.Popen(line, stderr=log, env={**os.environ, "THREADSIM_CACHE": str(folder / "cache")})
        while memory and process.poll() is None:
            samples.append((time.time(), _memory(process)))
            time.sleep(0.2)
        if process.wait():
            raise subprocess.SubprocessError((folder / "log").read_text())
    ticks, driver, everyone = zip(*json.loads((folder / "ticks.json").read_text()), strict=True)
    return Measured(
        folder / "run", started, ticks, time.time(), samples, driver[1] - driver[0], everyone[1] - everyone[0]
    )


def verdict(target: str, met: bool) -> bool:
    """Print whether a target is met, and return that."""
    print(f"{'MET' if met else 'MISSED'}: {target}", flush=True)
    return met


def _memory(root: psutil.Process) -> int:
    """Add up proportional set sizes, which count a shared page once. Where there are none, take resident sizes."""
    total = 0
    with suppress(psutil.NoSuchProcess):
        for process in (root, *root.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                info = process.memory_full_info()
                total += getattr(info, "pss", info.rss)
    return total


def _clocks() -> tuple[float, float, float]:
    """Return the time, this process's CPU time, and that with all its descendants', living or ended."""
    total = 0.0
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return time.time(), time.process_time(), total


def _timed_run(scenario: dict[str, Any], folder: Path) -> None:
    from sim import Simulation

    with Simulation(scenario, out=folder / "run") as simulation:  # It starts up, and waits before the first tick.
        before = _clocks()
        simulation.step(scenario["forum"]["ticks"])
        (folder / "ticks.json").write_text(json.dumps([before, _clocks()]))
        simulation.finish()


if __name__ == "__main__":
    _timed_run(json.loads(sys.argv[1]), Path(sys.argv[2]))
