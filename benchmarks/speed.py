"""Comments a second against an instant server, beside OASIS on the same work."""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import fmean
from typing import Any

from benchmarks.measure import ONE_CALL_MIND, forum, measure, scratch_folder, verdict
from benchmarks.server import Served, StandIn, stand_in
from sim import load_run

AGENTS, TICKS = 1000, 3

_LINES: dict[str, dict[str, Any]] = {
    "Default mind": {"mind": {}},
    "Few-shot": {"mind": ONE_CALL_MIND},
    "Full mind": {"mind": {"voice": "rag", "appraiser": "model", "critic": "model"}},
}
_TIMES_OASIS = {"Default mind": 15, "Few-shot": 20}
# Nothing in the peer may download a model or report its use.
_OFFLINE = {"HF_HUB_OFFLINE": "1", "SCARF_NO_ANALYTICS": "true", "DO_NOT_TRACK": "true"}


def main() -> bool:
    """Print the table and the verdicts, and return whether all targets are met."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--oasis", type=Path, help="The Python of an environment that has camel-oasis 0.2.5.")
    oasis = parser.parse_args().oasis
    with scratch_folder() as scratch, stand_in() as server:
        print(f"{'':16}comments/s  start-up s  wind-down s  calls  mean prompt by third of the calls, in characters")
        theirs = _oasis(oasis.absolute(), scratch, server) if oasis else None
        ours = {name: _threadsim(name, change, scratch, server) for name, change in _LINES.items()}
    if theirs is None:
        print("NOT RUN: the comparison with OASIS needs --oasis.")
        return True
    verdicts = [
        verdict(f"{name}: {ours[name] / theirs:.1f} times OASIS, of {times}", ours[name] >= times * theirs)
        for name, times in _TIMES_OASIS.items()
    ]
    return all(verdicts)


def _threadsim(name: str, change: dict[str, Any], scratch: Path, server: StandIn) -> float:
    run = measure(forum(scratch, server, AGENTS, ticks=TICKS) | {"engine": {"shards": 0}} | change, scratch)
    comments = len(load_run(run.folder)["comments"].filter(origin="agent"))
    return _line(name, comments, [run.started, *run.ticks, run.ended], server.served())


def _oasis(python: Path, scratch: Path, server: StandIn) -> float:
    line = [python, "-I", Path(__file__).with_name("oasis_peer.py"), server.url, str(AGENTS), str(TICKS)]
    environment = {"PATH": os.environ["PATH"], "HOME": str(scratch), **_OFFLINE}
    started = time.time()
    subprocess.run(line, cwd=scratch, env=environment, stdout=subprocess.DEVNULL, check=True)
    result = json.loads((scratch / "result.json").read_text())
    return _line("OASIS", result["comments"], [started, *result["moments"], time.time()], server.served())


def _line(name: str, comments: int, moments: list[float], served: list[Served]) -> float:
    if comments != AGENTS * TICKS:
        raise RuntimeError(f"{name} wrote {comments} comments, so it did not do the same work.")
    started, *ticks, ended = moments
    rate = comments / (ticks[-1] - ticks[0])
    each = len(served) // TICKS
    sizes = [fmean(s.characters for s in served[n * each : (n + 1) * each]) for n in range(TICKS)]
    figures = f"{rate:10,.1f}  {ticks[0] - started:10.1f}  {ended - ticks[-1]:11.1f}  {len(served):5,}"
    print(f"{name:16}{figures}  {' / '.join(f'{size:,.0f}' for size in sizes)}", flush=True)
    return rate


if __name__ == "__main__":
    sys.exit(not main())
