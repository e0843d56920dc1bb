"""A day of a real community at its real activity: against a slow server, and as the engine's cost for each visit."""

import argparse
import math
import sys
from pathlib import Path

import polars as pl

from benchmarks.measure import ONE_CALL_MIND, forum, measure, scratch_folder, verdict
from benchmarks.server import stand_in
from sim import Run, load_run

MEDIAN, SIGMA = 0.3, 0.5
MOST_CHAINS, MOST_MILLISECONDS = 2, 0.12


def longest_chain(run: Run) -> int:
    """Count the comments along the longest path of turns that each read, or follow on from, the one before."""
    own = set(run["comments"].filter(origin="agent")["comment_id"])
    visits = run["exposures"].group_by("tick", "agent_id").agg(pl.col("comment_id").drop_nulls()).sort("tick")
    depths: dict[str, int] = {}
    for tick, agent, read in visits.iter_rows():
        written = f"{agent}_t{tick}"
        depths[agent] = max(depths.get(name, 0) for name in (agent, *read)) + (written in own)
        depths[written] = depths[agent]
    return max(depths.values())


def main() -> bool:
    """Print the day's time with and without running ahead, and the CPU time for a visit."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--barrier", action="store_true", help="Also time `engine.ahead: 0`, which takes minutes.")
    arguments = parser.parse_args()
    day = {"corpus": str(arguments.corpus.resolve()), "forum": {"ticks": 288}, "mind": ONE_CALL_MIND}
    met = []
    with scratch_folder() as scratch, stand_in(median=MEDIAN, sigma=SIGMA) as server:
        model = forum(scratch, server, 0)["model"]
        for ahead in (256, 0)[: 1 + arguments.barrier]:
            timed = measure(day | {"model": model, "engine": {"ahead": ahead, "shards": 0}}, scratch)
            run = load_run(timed.folder)
            chain, each = longest_chain(run), 1000 * timed.driver_seconds / len(run["states"])
            ratio = timed.steady_seconds / (chain * MEDIAN * math.exp(SIGMA**2 / 2))
            print(f"ahead {ahead}: {len(run['calls']):,} comments, a chain of {chain}, {timed.steady_seconds:.1f} s")
            print(f"  {ratio:.2f} times the chain's time; the engine takes {each:.3f} ms a visit")
            met += [verdict(f"at most {MOST_CHAINS} times the chain", ratio <= MOST_CHAINS)] if ahead else []
        timed = measure(day | {"forum": {"ticks": 288, "text": False}, "engine": {"shards": 0}}, scratch)
        each = 1000 * timed.driver_seconds / len(load_run(timed.folder)["exposures"].filter(via="opened"))
        met.append(verdict(f"without text, {each:.3f} ms a visit, of {MOST_MILLISECONDS}", each <= MOST_MILLISECONDS))
    return all(met)


if __name__ == "__main__":
    sys.exit(not main())
