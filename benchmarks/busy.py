"""How busy a run keeps a server whose answers take a lognormal time."""

import sys
from pathlib import Path

from benchmarks.measure import forum, measure, scratch_folder, verdict
from benchmarks.server import StandIn, stand_in


def one_arm(scratch: Path, server: StandIn) -> dict:
    """Return one arm of one seed, which runs ahead of its texts."""
    return forum(scratch, server, 2000, ticks=5, concurrency=64)


def with_a_claim(scratch: Path, server: StandIn) -> dict:
    """Return five seeds of two arms, whose every tick waits for its readings."""
    topics = [{"title": "Should the centre be closed to cars?", "claim": "cars"}]
    scenario = forum(scratch, server, 60, ticks=12, concurrency=32, activity=0.5, comment_rate=0.5, topics=topics)
    arms = {"control": None, "campaign": {"bots": {"kind": "astroturf", "claim": "cars", "texts": "Shops would shut."}}}
    own = {"seeds": [1, 2, 3, 4, 5], "claims": {"cars": "The centre should be closed to cars."}, "arms": arms}
    people = {"corpus": [], "population": {"source": "big_five", "size": 60}, "engine": {"shards": 0}}
    return scenario | own | people


def main() -> bool:
    """Print the share of slot time in use from the first tick's start to the last one's end."""
    met = []
    for study, slots, target in ((one_arm, 64, 0.95), (with_a_claim, 32, 0.9)):
        with scratch_folder() as scratch, stand_in(median=0.2, sigma=0.5, slots=slots) as server:
            run = measure(study(scratch, server), scratch)
            served = [request for request in server.served() if request.start >= run.ticks[0]]
        busy = sum(request.end - request.start for request in served) / (slots * run.steady_seconds)
        print(f"{study.__name__}: {len(served):,} calls in {run.steady_seconds:.1f} s, with {slots} slots")
        met.append(verdict(f"the server is {busy:.1%} busy, of {target:.0%}", busy >= target))
    return all(met)


if __name__ == "__main__":
    sys.exit(not main())
