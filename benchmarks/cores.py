"""How much faster a study's seeds run on two Ray actors than on one, and how much of the work is the driver's."""

import sys

from benchmarks.measure import forum, measure, scratch_folder, verdict
from benchmarks.server import stand_in

DRIVER_SHARE = 0.05


def main() -> bool:
    """Print the ratios of the ticks alone. All CPU time is that of the driver, Ray and the actors."""
    met = []
    with scratch_folder() as scratch, stand_in() as server:
        silent = forum(scratch, server, 1000, ticks=100, text=False, activity=0.15, comment_rate=None)
        studies = {
            "eight seeds without text": ({key: silent[key] for key in ("corpus", "population", "forum")}, 8, 1.7),
            "four seeds of the default mind": (forum(scratch, server, 500, ticks=4) | {"mind": {}}, 4, 1.5),
        }
        for name, (scenario, seeds, target) in studies.items():
            runs = []
            for shards in (1, 2):
                before = server.cpu_seconds()
                runs.append(
                    run := measure(scenario | {"seeds": [*range(seeds)], "engine": {"shards": shards}}, scratch)
                )
                served = (server.cpu_seconds() - before) / run.steady_seconds
                cores = f"{run.all_seconds / run.steady_seconds:.2f} cores, and {served:.2f} for the stand-in server"
                print(f"{name}, engine.shards {shards}: {run.steady_seconds:.1f} s on {cores}", flush=True)
            one, two = runs
            gain, share = one.steady_seconds / two.steady_seconds, two.driver_seconds / two.all_seconds
            met += [
                verdict(f"two actors are {gain:.2f} times as fast as one, of {target}", gain >= target),
                verdict(f"the driver takes {share:.1%} of all CPU time, of {DRIVER_SHARE:.0%}", share <= DRIVER_SHARE),
            ]
    return all(met)


if __name__ == "__main__":
    sys.exit(not main())
