"""The peak memory of 100,000 agents with three claims, over 100 ticks at 1% activity and without text."""

import sys

from benchmarks.measure import measure, scratch_folder, verdict
from sim import load_run

_AGENTS, _GIGABYTES = 100_000, 3
_CLAIMS = {
    "homework": "Homework should be banned.",
    "cars": "The town centre should be closed to cars.",
    "library": {"statement": "The council is going to close the library.", "start": "unaware"},
}
_TOPICS = [
    {"title": "Should homework be banned?", "claim": "homework"},
    {"title": "Should the town centre be closed to cars?", "claim": "cars"},
    {"title": "They are closing the library", "claim": "library", "side": "for"},
]


def main() -> bool:
    """Run it, with every thread about a claim."""
    with scratch_folder() as scratch:
        scenario = {
            "corpus": str(scratch / "corpus"),
            "population": {"size": _AGENTS},
            "claims": _CLAIMS,
            "engine": {"shards": 0},
            "forum": {"text": False, "ticks": 100, "activity": 0.01, "topics": _TOPICS, "start": "2100-01-01T00:00"},
        }
        run = measure(scenario, scratch, memory=True)
        changes, peak = len(load_run(run.folder)["beliefs"].filter(cause="read")), run.peak_memory() / 1e9
    print(f"{_AGENTS:,} agents: {changes:,} changes of belief, {run.ended - run.started:.0f} s in all")
    return verdict(f"{peak:.2f} GB at the peak, of {_GIGABYTES}", peak <= _GIGABYTES)


if __name__ == "__main__":
    sys.exit(not main())
