"""How near `--dry-run` comes to the tokens that a run then uses, as counted with a real vocabulary."""

import argparse
import sys
from pathlib import Path

from benchmarks.measure import forum, measure, scratch_folder, verdict
from benchmarks.server import stand_in
from sim import load_run
from sim.simulation.dry_run import estimate

VOCABULARY = "HuggingFaceTB/SmolLM2-135M-Instruct"
TOLERANCE = 0.2


def main() -> bool:
    """Estimate a forum under attack, with the model's vocabulary and without it."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", type=Path, help="A corpus to use in place of the synthetic one.")
    corpus, met = parser.parse_args().corpus, []
    with scratch_folder() as scratch, stand_in(vocabulary=VOCABULARY) as server:
        for tokenizer in (VOCABULARY, "estimate"):
            scenario = forum(scratch, server, 200, ticks=10, activity=0.3)
            scenario |= {"noise": {"measure": "tone", "rate": 0.2, "trials": 30}, "engine": {"shards": 0}}
            scenario |= {"corpus": str(corpus)} if corpus else {}
            scenario["model"]["tokenizer"] = tokenizer
            calls = load_run(measure(scenario, scratch).folder)["calls"].unique("call_id")
            used = (len(calls), calls["prompt_tokens"].sum(), calls["completion_tokens"].sum())
            found = estimate(scenario, None, round(used[2] / used[0])).usage.select("calls", "read", "written").sum()
            errors = [guess / real - 1 for guess, real in zip(found.row(0), used, strict=True)]
            print(f"tokenizer: {tokenizer}: used {used[0]:,} calls, {used[1]:,} tokens read and {used[2]:,} written")
            said = "the estimate is off by {:+.1%}, {:+.1%} and {:+.1%}".format(*errors)
            met.append(verdict(f"{said}, of {TOLERANCE:.0%}", max(map(abs, errors)) <= TOLERANCE))
    return all(met)


if __name__ == "__main__":
    sys.exit(not main())
