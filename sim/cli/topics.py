"""`threadsim topics` takes general topics from posts, each one sentence with no age or gender."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from agents.draws import digest
from agents.models import Message
from agents.models.asking import ATTEMPTS, Failure, write_anew
from agents.models.caller import Caller
from agents.prompts.builder import worked_examples
from agents.prose import sentences
from agents.retrieval.embeddings import Vector
from agents.services import Services
from agents.settings.mind import EMBEDDING_MIND
from crawlers.importer import open_corpus
from sim.cli.flags import Set, Trust, refuse_to_overwrite, scenario_of, tally
from sim.engine.jobs import Work
from sim.engine.start import OneOffJobs, journal_of, run_one_off
from storage.errors import InputError
from storage.files import register_run, replacing
from storage.inputs.user_tables import read_table
from storage.journal import Outcome

_PERSONAL = re.compile(
    r"\b(s?he|hi[ms]|hers?|(wo)?m[ae]n|(boy|girl)(friend)?s?|guys?|(fe)?males?|husbands?|wi(fe|ves)|[bg]f"
    r"|(grand|step)?(mother|father|m[ou]m|dad|son|daughter)s?|(sister|brother|aunt|uncle)s?|teen(age|ager)?s?"
    r"|\d\d ?[mf]|\d+[ -]?(years?[ -]old|y/?o)|aged? \d+|\d0s|(?-i:I|[Mm]y|me|^You))\b|\bu/|https?:",
    re.IGNORECASE,
)
_LABEL = re.compile(r"(?i)^\W*(the )?(general )?topic( of (this|the) post)?( is)?\W+")
_SHORTEST, _LONGEST = 8, 160
_ANSWER_TOKENS = 32
_TABLES = (".csv", ".tsv", ".xlsx", ".parquet")
_BODIES = ("text", "selftext", "body", "content", "post", "message", "comment")
_DELETED = ("[deleted]", "[removed]")
_LEAST_AT_ONCE = 8
_TRIES_PER_TOPIC = 10
log = logging.getLogger("threadsim")


def command(
    source: Annotated[Path, typer.Argument(help="A table of texts, a corpus folder or a dump.")],
    out: Annotated[Path, typer.Option(help="The text file to write.")] = Path("topics.txt"),
    count: Annotated[int, typer.Option(min=1, help="How many distinct topics to find.")] = 20,
    column: Annotated[str | None, typer.Option(help="The table's column of texts. Default: title and text.")] = None,
    similarity: Annotated[
        float, typer.Option(min=0, max=1, help="The cosine at which two topics count as the same.")
    ] = 0.8,
    scenario: Annotated[Path | None, typer.Option(help="A scenario whose models to use. Default: local ones.")] = None,
    set_: Set = None,
    _trust: Trust = False,
) -> None:
    """Have a model take general topics from posts, for dialogues and forums. The same command again resumes.

    Example: threadsim topics posts.csv --count 20 --out topics.txt
    """
    settings = scenario_of(scenario, set_)
    refuse_to_overwrite(out)
    texts = sorted(read_texts(source, column), key=lambda text: digest(settings.seeds[0], text))
    register_run(out, journal_of(out))
    work = partial(_distinct_topics, texts[: count * _TRIES_PER_TOPIC], count, similarity)
    topics, merged, failed = run_one_off(settings, journal_of(out), work, mind=EMBEDDING_MIND)
    if not topics:
        raise InputError(f"{settings.model.name} gave no usable topic ({tally(failed)}). Try another model.")
    remark = f"# Written by {settings.model.name} from {source.name}. One topic a line."
    with replacing(out) as scratch:
        scratch.write_text("\n".join([remark, *topics, ""]), encoding="utf-8")
    unusable = f" Texts without a usable answer: {tally(failed)}." if failed else ""
    log.info("Wrote %s topics to %s. Near-duplicates merged: %s.%s", len(topics), out, merged, unusable)
    if len(topics) < count:
        log.warning("That is fewer than %s. Bring more texts, raise --similarity, or try another model.", count)


async def _distinct_topics(
    texts: Sequence[str], count: int, similarity: float, one_off: OneOffJobs
) -> tuple[list[str], int, Counter[str]]:
    """Return topics of which none is near an earlier one in meaning, how many were, and the outcomes that gave none."""
    kept: dict[str, Vector] = {}
    failed: Counter[str] = Counter()
    read = merged = 0
    bar = one_off.bars.add_task("Topics", total=count)
    while len(kept) < count and read < len(texts):
        wave = texts[read : read + max(_LEAST_AT_ONCE, count - len(kept))]
        jobs = [Work(f"text{place}", partial(_topic_of, text)) for place, text in enumerate(wave, read)]
        results = await one_off.perform(jobs)
        failed.update(result.outcome.value for result in results if isinstance(result, Failure))
        for topic, vector in (result for result in results if not isinstance(result, Failure)):
            if len(kept) == count:
                break
            if topic in kept or any(float(vector @ other) >= similarity for other in kept.values()):
                merged += 1
            else:
                kept[topic] = vector
        read += len(wave)
        one_off.bars.update(bar, completed=len(kept))
    return list(kept), merged, failed


def as_topic(answer: str) -> str | None:
    """Return an answer's first sentence; None if it tells of one person, an age or a gender, or is no topic's size."""
    first = sentences(_LABEL.sub("", answer).strip())
    topic = " ".join(first[0].split()).strip('"“”*#. ') if first else ""
    if len(topic.encode()) < _SHORTEST or len(topic) > _LONGEST or _PERSONAL.search(topic):
        return None
    return topic[0].upper() + topic[1:]


async def _topic_of(text: str, services: Services, caller: Caller) -> tuple[str, Vector] | Failure:
    """Ask until an answer breaks no rule. It repeats no five words in a row of the post or the examples."""
    settings, prompts = caller.models["writer"].settings, services.prompts
    post = services.builder.clip(text, settings.prompt_budget // 3)
    examples = worked_examples(prompts, "topic_examples", lambda example: prompts.render("topic", text=example))
    messages = [*examples, Message(role="user", content=prompts.render("topic", text=post))]
    shown = " ".join([post, *(message["content"] for message in examples[1::2])])
    limit = _ANSWER_TOKENS if settings.provider == "local" else settings.answer_budget
    for attempt in range(ATTEMPTS):
        asker = caller.fork(f"again{attempt}") if attempt else caller
        answer = await write_anew(asker, "writer", "topic", messages, unlike=shown, max_tokens=limit)
        if isinstance(answer, Failure):
            return answer
        if topic := as_topic(answer):
            return topic, await services.recall.embedder.embed(topic)
    return Failure(Outcome.MALFORMED)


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
