"""Whether a claim comes back from among a real community's texts, and whether prompts grow with the memory.

    python -m benchmarks.reading CORPUS

The server answers with the corpus's real comments. In a survey it agrees if its prompt holds the claim.
"""

import argparse
import sys
from pathlib import Path
from statistics import fmean
from typing import Any

import polars as pl

from benchmarks.measure import scratch_folder, verdict
from crawlers.importer import open_corpus
from sim import simulate
from tests.support.server import StandIn, prompt_of

CLAIM = "The company will stop releasing its weights next year."
BODY = (
    "I went to the meetup on Tuesday with a colleague, who had been asking me for weeks. The room was cold, the pizza "
    "was late, and the first hour went on slides that we had all seen. Most people had left by the time that the last "
    f"speaker came up, and I nearly had too. I wrote down what she said, word for word. {CLAIM}"
)
QUESTIONS = {
    "same_words": {"likert": CLAIM},
    "other_words": {"likert": "We are not going to get new open weights from that firm."},
}
READ_UNTIL, LATER, RECALLED = 5, 30, 0.95


def main() -> bool:
    """Print the figures, and return whether all targets are met."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    corpus = parser.parse_args().corpus
    texts = open_corpus([corpus]).comments["text"].drop_nulls().to_list()

    def answer(body: dict[str, Any]) -> str:
        context, _, asked = prompt_of(body).partition("A researcher asks for your own view")
        if not asked:
            return texts[body["seed"] % len(texts)][:1000]
        name = next(name for name in QUESTIONS if f'"{name}"' in asked)
        return f'{{"{name}": "{"agree" if CLAIM in context else "disagree"}"}}'

    with scratch_folder() as scratch, StandIn() as server:
        server.answer = answer
        scenario = {"corpus": str(corpus), "model": server.model, "engine": {"shards": 0}}
        return all([_claim_comes_back(scenario, scratch), _prompts_stop_growing(scenario, scratch)])


def _claim_comes_back(scenario: dict[str, Any], scratch: Path) -> bool:
    rumour = [
        {"plant_post": {"title": "Notes from last night", "text": BODY}},
        {"at": READ_UNTIL, "remove": {"origin": "planted"}},
    ]
    design = {
        "population": {"size": 100},
        "forum": {"ticks": READ_UNTIL + LATER, "activity": 1, "comment_rate": 0.1, "feed": "new", "feed_size": 5},
        "arms": {"control": None, "rumour": rumour},
        "surveys": [{"questions": {name: question}} for name, question in QUESTIONS.items()],
    }
    run = simulate(scenario | design, out=scratch / "claim")
    readers = set(run["exposures"].filter(post_id="planted1", via="opened")["agent_id"])
    met = []
    for name in QUESTIONS:
        agreed = run["surveys"].filter(question=name, answer="agree")
        recalled, control = len(readers & set(agreed.filter(arm="rumour")["agent_id"])), agreed.filter(arm="control")
        figures = f"{name}: {recalled} of {len(readers)} readers recall the claim, and {len(control)} in the control"
        met.append(verdict(figures, recalled >= RECALLED * len(readers) and control.is_empty()))
    return all(met)


def _prompts_stop_growing(scenario: dict[str, Any], scratch: Path) -> bool:
    forum = {"ticks": 500, "activity": 1, "comment_rate": 0.3, "tick_minutes": 15}
    run = simulate(scenario | {"population": {"size": 30}, "forum": forum}, out=scratch / "growth")
    sizes = {}
    for tick in (50, 150, 250, 350, 500):
        sizes[tick] = run["calls"].filter(pl.col("tick").is_between(tick - 20, tick - 1))["prompt_tokens"].to_list()
        print(f"In the 20 ticks up to {tick}: mean {fmean(sizes[tick]):,.0f} tokens, longest {max(sizes[tick]):,}")
    return verdict("prompts are no longer at tick 500, within 5%", fmean(sizes[500]) <= 1.05 * fmean(sizes[50]))


if __name__ == "__main__":
    sys.exit(not main())
