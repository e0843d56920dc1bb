"""Counts the calls and tokens that one comment costs, for each configuration of the mind.

    python -m benchmarks.mind_cost CORPUS

Personas, threads and prompts are real, and SmolLM2's tokenizer counts them. A stand-in server answers with the
corpus's own comments, and scores at random. So what a rewrite costs is measured, but not how often one is needed:
the corrector is made to run on every draft.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import polars as pl
from aiohttp import web

from agents.models.tokens import choose_tokenizer
from agents.settings.model import ModelSettings
from crawlers.importer import open_corpus
from sim import simulate
from tests.support.runs import SMALL_MODEL
from tests.support.server import StandIn, by_chance, dice, prompt_of

ALWAYS = {"corrector": True, "correct_below": 1}
MINDS: dict[str, dict[str, Any]] = {
    "`voice: persona`": {"voice": "persona"},
    "The default: `rag`, lexical appraiser and critic": {},
    "The default, with a rewrite": ALWAYS,
    "`appraiser: model`": {"appraiser": "model"},
    "`critic: model`": {"critic": "model"},
    "`critic: model`, `critic_share: 0.1`": {"critic": "model", "critic_share": 0.1},
    "Both `model`": {"appraiser": "model", "critic": "model"},
    "Both `model`, with a rewrite": {"appraiser": "model", "critic": "model", **ALWAYS},
}


def main() -> None:
    """Print a row for each mind."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    corpus = parser.parse_args().corpus.resolve()
    texts = open_corpus([corpus]).comments["text"].drop_nulls().to_list()
    count = choose_tokenizer(ModelSettings(name=SMALL_MODEL)).count

    def answer(body: dict[str, Any]) -> web.Response:
        text = by_chance(body) if "response_format" in body else dice(body).choice(texts)
        usage = {"prompt_tokens": count(prompt_of(body)), "completion_tokens": count(text)}
        return web.json_response({"choices": [{"message": {"content": text}, "finish_reason": "stop"}], "usage": usage})

    print("Mind | Calls | Tokens read | Tokens written")
    with StandIn(answer) as server, tempfile.TemporaryDirectory() as folder:
        for number, (name, mind) in enumerate(MINDS.items()):
            scenario = {
                "corpus": str(corpus),
                "population": {"size": 50},
                "mind": mind,
                "model": server.model,
                "embeddings": server.embeddings,
                "forum": {"ticks": 6, "activity": 1, "comment_rate": 1},
                "engine": {"shards": 0},
            }
            run = simulate(scenario, out=Path(folder) / str(number))
            comments = len(run["comments"].filter(origin="agent"))
            calls, read, written = run["calls"].select(pl.len(), pl.sum("prompt_tokens", "completion_tokens")).row(0)
            print(f"{name} | {calls / comments:.1f} | {read / comments:,.0f} | {written / comments:,.0f}")


if __name__ == "__main__":
    main()
