"""How busy one arm of one seed keeps a server whose answers take a lognormal time."""

import argparse
import sys

from benchmarks.measure import forum, measure, scratch_folder, verdict
from benchmarks.server import stand_in

SLOTS, CALLS_A_TICK, TICKS, TARGET = 64, 2000, 5, 0.95


def main() -> bool:
    """Print the share of slot time in use from the first tick's start to the last one's end."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--concurrency", type=int, default=SLOTS, help="The most requests in flight.")
    concurrency = parser.parse_args().concurrency
    with scratch_folder() as scratch, stand_in(median=0.2, sigma=0.5, slots=SLOTS) as server:
        run = measure(forum(scratch, server, CALLS_A_TICK, ticks=TICKS, concurrency=concurrency), scratch)
        served = server.served()
    busy = sum(request.end - request.start for request in served) / (SLOTS * run.steady_seconds)
    print(f"{len(served):,} calls in {run.steady_seconds:.1f} s, with {SLOTS} slots and a concurrency of {concurrency}")
    return verdict(f"the server is {busy:.1%} busy, of {TARGET:.0%}", busy >= TARGET)


if __name__ == "__main__":
    sys.exit(not main())
