"""Whether a run gets slower or larger as it goes on, with a steady number of live threads."""

import argparse
import sys

from benchmarks.measure import forum, measure, scratch_folder, verdict
from benchmarks.server import stand_in

TICKS, MOST_TIME, MOST_MEMORY = (40, 400), 11, 1.2


def main() -> bool:
    """Compare a run with one of ten times the ticks. Start-up is left out, since it would flatter the ratio."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shards", type=int, default=0, help="Ray's actors. Default: none, in one process.")
    shards, runs = parser.parse_args().shards, []
    with scratch_folder() as scratch, stand_in() as server:
        for ticks in TICKS:
            scenario = forum(scratch, server, 1000, ticks=ticks, activity=0.1, live_hours=2)
            scenario["engine"] = {"shards": shards}
            runs.append(run := measure(scenario, scratch, memory=True))
            sizes = f"{run.peak_memory(run.ticks[-1]) / 1e6:,.0f} MB, and {run.peak_memory() / 1e6:,.0f} MB in all"
            print(f"{ticks} ticks: {run.steady_seconds:.1f} s; peak during the ticks {sizes}", flush=True)
    short, long = runs
    time, memory = (
        long.steady_seconds / short.steady_seconds,
        long.peak_memory(long.ticks[-1]) / short.peak_memory(short.ticks[-1]),
    )
    linear = verdict(f"ten times the ticks take {time:.1f} times the time, of {MOST_TIME}", time <= MOST_TIME)
    return verdict(f"and {memory:.2f} times the memory, of {MOST_MEMORY}", memory <= MOST_MEMORY) and linear


if __name__ == "__main__":
    sys.exit(not main())
