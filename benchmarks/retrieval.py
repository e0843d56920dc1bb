"""How near the examples that `rag` retrieves are to what the real author then wrote.

    python -m benchmarks.retrieval CORPUS

Each persona knows its author's earliest 60% of comments. For every later comment, two examples are retrieved for the
thread, and the full encoder gives their cosine to that comment. Authors alternate between two halves: the static
vectors' weights were chosen on one, and this reports on the other.
"""

import argparse
import asyncio
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

import polars as pl

from agents.casting.corpus import cast_corpus
from agents.persona import Example, Persona
from agents.retrieval.embeddings import Embedder, StaticEmbedder
from agents.retrieval.recall import Document, Recall
from agents.settings.instruments import EmbeddingSettings
from agents.settings.population import PopulationSettings
from agents.view import subject
from agents.voices import nearest_examples
from crawlers.importer import open_corpus
from sim.analysis.intervals import clustered_mean
from storage.corpus import Corpus
from storage.vectors.edge import EdgeIndex

EXAMPLES, LEAST_HISTORY = 2, 12


def later_comments(corpus: Corpus) -> list[tuple[Persona, Example]]:
    """Return the reported half's held-out comments, each with its author's persona."""
    known = cast_corpus(corpus.split("train"), PopulationSettings(min_comments=LEAST_HISTORY)).originals[1::2]
    whole = cast_corpus(corpus, PopulationSettings(min_comments=LEAST_HISTORY, history=10_000)).originals
    tested = set(corpus.samples.filter(split="test")["sample_id"])
    histories = {persona.source_author_id: persona.history for persona in whole}
    return [(p, example) for p in known for example in histories[p.source_author_id] if example.id in tested]


async def by_thread(recall: Recall, persona: Persona, about: str, count: int) -> Sequence[Example]:
    """Return the comments that answered the most similar threads."""
    documents = [Document(example.id, subject(example.title, example.parent)) for example in persona.history]
    cosines = await recall.similarities(persona.agent_id, about, documents)
    return [e for _, e in sorted(zip(cosines, persona.history, strict=True), key=lambda pair: -pair[0])[:count]]


async def any_example(recall: Recall, persona: Persona, about: str, count: int) -> Sequence[Example]:
    """Return all, whose mean is what a random choice gives."""
    return persona.history


async def compare(corpus: Corpus) -> None:
    """Print each way's similarity, with a 95% interval over authors."""
    settings, probes = EmbeddingSettings(), later_comments(corpus)
    full, static = Recall(Embedder(settings), EdgeIndex), Recall(StaticEmbedder(settings.static), EdgeIndex)
    print(f"{len(probes):,} comments by {len({persona.agent_id for persona, _ in probes}):,} authors")
    for name, find, recall in (
        ("At random", any_example, full),
        ("Static vectors, of the author's comments", nearest_examples, static),
        ("The encoder, of what they answered", by_thread, full),
        ("The encoder, of the author's comments", nearest_examples, full),
    ):
        found = [await find(recall, p, subject(true.title, true.parent), EXAMPLES) for p, true in probes]
        cosines = [
            fmean([await full.cosine(example.text, true.text) for example in examples])
            for examples, (_, true) in zip(found, probes, strict=True)
        ]
        print(f"{name:44}{_described(cosines, [persona.agent_id for persona, _ in probes])}", flush=True)
    await full.close()
    await static.close()


def _described(values: Sequence[float], authors: Sequence[str]) -> str:
    mean = clustered_mean(pl.DataFrame({"value": values, "author": authors}), pl.col("value"), cluster="author")
    return f"{mean.value:.3f} ({mean.low:.3f} to {mean.high:.3f})"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    asyncio.run(compare(open_corpus([parser.parse_args().corpus])))
