"""What `threadsim topics` does: from a corpus or a table of texts to a file of distinct topics."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from agents.casting.topics import ExtractTopic
from agents.draws import digest
from agents.models.asking import Failure
from agents.retrieval.embeddings import Embedder, Vector
from agents.settings.mind import MindSettings
from crawlers.importer import open_corpus
from sim.scenario.schema import Scenario
from sim.scenario.topics import write_topics
from sim.workflows.calls import OneOffJobs, journal_of, refuse_to_overwrite, run_one_off, tally
from storage.errors import InputError
from storage.files import register_run
from storage.inputs.user_tables import read_table

_TABLES = (".csv", ".tsv", ".xlsx", ".parquet")
_BODIES = ("text", "selftext", "body", "content", "post", "message", "comment")
_DELETED = ("[deleted]", "[removed]")
_LEAST_AT_ONCE = 8
_TRIES_PER_TOPIC = 10

log = logging.getLogger("threadsim")


@dataclass
class Shortlist:
    """Topics, of which none is near an earlier one in meaning."""

    similarity: float
    kept: dict[str, Vector] = field(default_factory=dict)
    merged: int = 0
    failed: Counter[str] = field(default_factory=Counter)

    def offer(self, topic: str, vector: Vector) -> None:
        """Keep a topic, or merge it into the earlier one that it repeats."""
        if topic in self.kept or any(float(vector @ other) >= self.similarity for other in self.kept.values()):
            self.merged += 1
        else:
            self.kept[topic] = vector


def extract_topics(
    source: Path, scenario: Scenario, *, out: Path, count: int, column: str | None, similarity: float
) -> None:
    """Read texts in a seeded order until they have given `count` distinct topics, and write those."""
    refuse_to_overwrite(out)
    texts = sorted(read_texts(source, column), key=lambda text: digest(scenario.seeds[0], text))
    found = Shortlist(similarity)

    async def work(one_off: OneOffJobs) -> None:
        embedder = Embedder(scenario.embeddings)
        try:
            await _fill(found, count, texts[: count * _TRIES_PER_TOPIC], one_off, embedder)
        finally:
            await embedder.close()

    for made in (out, journal_of(out)):
        register_run(made)
    run_one_off(scenario, journal_of(out), work, mind=MindSettings(voice="rag"))
    if not found.kept:
        raise InputError(f"{scenario.model.name} gave no usable topic ({tally(found.failed)}). Try another model.")
    write_topics(out, list(found.kept), f"Written by {scenario.model.name} from {source.name}. One topic a line.")
    unusable = f" Texts without a usable answer: {tally(found.failed)}." if found.failed else ""
    log.info("Wrote %s topics to %s. Near-duplicates merged: %s.%s", len(found.kept), out, found.merged, unusable)
    if len(found.kept) < count:
        log.warning("That is fewer than %s. Bring more texts, raise --similarity, or try another model.", count)


async def _fill(found: Shortlist, count: int, texts: Sequence[str], one_off: OneOffJobs, embedder: Embedder) -> None:
    bar, read = one_off.bars.add_task("Topics", total=count), 0
    while len(found.kept) < count and read < len(texts):
        wave = texts[read : read + max(_LEAST_AT_ONCE, count - len(found.kept))]
        for topic in await one_off.perform([ExtractTopic(f"text{n}", text) for n, text in enumerate(wave, read)]):
            if isinstance(topic, Failure):
                found.failed[topic.outcome.value] += 1
            elif len(found.kept) < count:
                found.offer(topic, await embedder.embed(topic))
        read += len(wave)
        one_off.bars.update(bar, completed=len(found.kept))


def read_texts(source: Path, column: str | None = None) -> list[str]:
    """Return the distinct texts of a table's rows, or of a corpus's posts. A title goes before its text."""
    if not source.exists():
        raise InputError(f"{source} does not exist. Name a table of texts, a corpus folder or a dump.")
    if column or source.suffix.lower() in _TABLES:
        table = read_table(source, [column] if column else ["title", *_BODIES])
        columns = [table.column(column)] if column else [c for c in (table.find("title"), table.find(*_BODIES)) if c]
        if not columns and len(table.columns) > 1:
            raise InputError(f"{source} has no column 'text'. Name one with --column: {', '.join(table.columns)}.")
        rows = [tuple(row[name] for name in columns or table.columns) for row in table.rows]
    else:
        rows = open_corpus([source]).without_mentions().posts.select("title", "text").rows()
    texts = dict.fromkeys("\n".join(part for part in row if part and part not in _DELETED) for row in rows)
    if not any(texts):
        raise InputError(f"{source} holds no text to take topics from.")
    return [text for text in texts if text]
