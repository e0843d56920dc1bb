"""What each stream of an unfinished run has set out to do, so that an onlooker can tell how far it has come."""

import json
import socket
import time
from dataclasses import asdict, dataclass
from pathlib import Path

import psutil

from storage.files import replacing
from storage.parts import PARTS

_PLAN = "plan.json"


@dataclass(frozen=True)
class Plan:
    """One start of one stream. It goes with the parts when the run finishes."""

    ticks: int
    committed: int
    """How many of them earlier starts had committed."""
    began: float
    """Seconds since 1970."""
    host: str
    pid: int
    replicate: str = ""
    replicates: int = 1
    """How many the run has, with those that wait their turn."""

    @property
    def alive(self) -> bool:
        """Whether its process still runs. One on another machine is taken to."""
        if self.host != socket.gethostname():
            return True
        try:
            return bool(psutil.Process(self.pid).status() != psutil.STATUS_ZOMBIE)
        except psutil.NoSuchProcess:
            return False


def write_plan(folder: Path, stream: str, ticks: int, committed: int, replicate: str, replicates: int) -> None:
    """Note that this process begins a stream."""
    plan = Plan(ticks, committed, time.time(), socket.gethostname(), psutil.Process().pid, replicate, replicates)
    (folder / PARTS / stream).mkdir(parents=True, exist_ok=True)
    with replacing(folder / PARTS / stream / _PLAN) as scratch:
        scratch.write_text(json.dumps(asdict(plan)), encoding="utf-8")


def read_plan(folder: Path, stream: str) -> Plan | None:
    """Return a stream's latest plan, if it has one."""
    try:
        return Plan(**json.loads((folder / PARTS / stream / _PLAN).read_bytes()))
    except (FileNotFoundError, ValueError):
        return None
