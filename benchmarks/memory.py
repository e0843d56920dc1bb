"""The peak memory of large populations, over all processes of a run."""

import sys

from benchmarks.measure import ONE_CALL_MIND, forum, measure, scratch_folder, verdict
from benchmarks.server import stand_in
from sim import load_run

_CASES = ((100_000, "default", {}, 3), (1_000_000, "one-call", ONE_CALL_MIND, 8))


def main() -> bool:
    """Run 10 ticks at 1% activity, with the corpus's share of turns that write."""
    met = []
    with scratch_folder() as scratch, stand_in() as server:
        for agents, name, mind, gigabytes in _CASES:
            scenario = forum(scratch, server, agents, ticks=10, activity=0.01, comment_rate=None) | {"mind": mind}
            run = measure(scenario, scratch, memory=True)
            turns, peak = len(load_run(run.folder)["states"]), run.peak_memory() / 1e9
            print(f"{agents:,} agents, {name} mind: {turns:,} turns, {len(server.served()):,} calls")
            met.append(verdict(f"{peak:.2f} GB at the peak, of {gigabytes}", peak <= gigabytes))
    return all(met)


if __name__ == "__main__":
    sys.exit(not main())
