"""`threadsim cast` writes persona cards from Big Five scores, or a character's profile from a book or a corpus."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Annotated, TypeVar

import typer

from agents.casting.big_five import big_five_cards, write_life
from agents.casting.book import Book
from agents.casting.book import profile as extraction
from agents.casting.book.profile import BookSource, CharacterText, Notes, Source, UserSource
from agents.casting.book.text import read_paragraphs
from agents.casting.cards import Card, write_cards
from agents.casting.corpus import cast_corpus
from agents.models.asking import Failure
from agents.models.tokens import Tokenizer, choose_tokenizer
from agents.persona import Lore, Style
from agents.persona.cast import agent_id
from agents.prose import sentences
from agents.settings.mind import EMBEDDING_MIND
from agents.settings.population import PopulationSettings
from crawlers.assembly.privacy import Pseudonyms
from crawlers.importer import open_corpus
from sim.cli.flags import Set, Trust, refuse_to_overwrite, scenario_of, tally
from sim.engine.jobs import Result, Work
from sim.engine.keys import calling_no_model
from sim.engine.start import OneOffJobs, journal_of, run_one_off
from sim.engine.tasks import together
from sim.scenario.schema import Scenario
from sim.studies.imitation.samples import known_part
from storage.errors import InputError
from storage.files import register_run

log = logging.getLogger("threadsim")
Item = TypeVar("Item")
_BOOKS = ("", ".txt", ".text", ".md", ".epub", ".pdf", ".docx", ".doc", ".rtf")
_GROUP = 5
_STYLE_SAMPLE = 10
_QUESTION_TOKENS = 60


def command(
    source: Annotated[
        Path | None, typer.Argument(help="A table of Big Five scores, or a book or corpus. Default: sampled scores.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="The YAML file to write. Default: cards.yaml, or the name's.")
    ] = None,
    size: Annotated[int | None, typer.Option(min=1, help="The most cards. Default: every row, or 100.")] = None,
    scale: Annotated[
        tuple[float, float] | None, typer.Option(metavar="LOW HIGH", help="The table's scale. Default: 1 7.")
    ] = None,
    column: Annotated[list[str] | None, typer.Option(metavar="TRAIT=NAME", help="A trait's column. Repeat it.")] = None,
    character: Annotated[str | None, typer.Option(help="The book's character, or the corpus's author.")] = None,
    chunks: Annotated[
        int | None, typer.Option(min=0, help="With --character: the most chunks that the model reads.")
    ] = None,
    until: Annotated[float, typer.Option(min=0, max=1, help="With --character: the share of the text to use.")] = 1,
    scenario: Annotated[Path | None, typer.Option(help="A scenario whose model and population to use.")] = None,
    set_: Set = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check the input, and call and write nothing.")] = False,
    _trust: Trust = False,
) -> None:
    """Write persona cards from Big Five scores, or a character's profile from a book.

    A model writes the cards' lives if --scenario or --set names one. The same command again resumes.

    Example: threadsim cast scores.csv --out cards.yaml --set model.provider=local

    Example: threadsim cast novel.txt --character "Elizabeth Bennet"
    """
    if source and not source.exists():
        raise InputError(f"{source} does not exist. Name a table of scores, a book or a corpus.")
    if character is not None or (source and (source.is_dir() or source.suffix.lower() == ".txt") and not scale):
        if source is None:
            raise InputError("--character needs a book or a corpus, as in `cast novel.txt --character NAME`.")
        with calling_no_model(dry_run):
            settings = scenario_of(scenario, set_)
        cast_character(source_of(source, character or "", settings, until), settings, out, chunks, dry_run=dry_run)
    elif chunks is not None or until != 1:
        raise InputError("--chunks and --until are for a book. Name its character with --character.")
    else:
        scores = source and source.resolve()
        set_ = [*(set_ or ()), *(f"population.columns.{named}" for named in column or ())]
        with calling_no_model(dry_run):
            settings = scenario_of(scenario, set_, source="big_five", cards=(), scores=scores, size=size, scale=scale)
        cast_scores(settings, out or Path("cards.yaml"), dry_run=dry_run)


def cast_scores(scenario: Scenario, out: Path, *, dry_run: bool = False) -> None:
    """Write a card for each person. If the scenario names a model, that writes their lives."""
    refuse_to_overwrite(out)
    cards = big_five_cards(scenario.population, dialogue=scenario.study == "dialogue")
    by_model = "model" in scenario.model_fields_set or "writer" in scenario.roles
    if dry_run:
        log.info("Would write %s cards, with %s.", f"{len(cards):,}", "a call each" if by_model else "no model call")
        return
    write_cards(out, _written(scenario, cards, journal_of(out)) if by_model else cards)
    log.info("Wrote %s cards to %s. Use them with `population: {cards: %s}`.", f"{len(cards):,}", out, out)
    if not by_model:
        log.info("Names and experiences come from lists. For a model to write them, add --set model.provider=local.")


def _written(scenario: Scenario, cards: Sequence[Card], journal: Path) -> list[Card]:
    jobs = [Work(agent_id(number), partial(write_life, card)) for number, card in enumerate(cards)]
    results = run_one_off(scenario, journal, lambda one_off: one_off.perform(jobs))
    failed = Counter(result.outcome.value for result in results if isinstance(result, Failure))
    if failed.total() == len(cards):
        raise InputError(f"{scenario.models['writer'].name} wrote no usable card ({tally(failed)}). Try another model.")
    if failed:
        log.warning("Cards that the model did not write, and that have a life from lists: %s.", tally(failed))
    return [result if isinstance(result, Card) else card for card, result in zip(cards, results, strict=True)]


def cast_character(source: Source, scenario: Scenario, out: Path | None, chunks: int | None, *, dry_run: bool) -> None:
    """Write a character's profile. The model reads at most `chunks` chunks: all if that is None, and with 0 none."""
    label = source.name if isinstance(source, BookSource) else str(source.persona.source_author_id)
    out = out or Path(re.sub(r"\W+", "-", label.lower()).strip("-") + ".yaml")
    if not dry_run:
        refuse_to_overwrite(out)
    readings = _plan(source, scenario, chunks) if chunks != 0 else []
    if dry_run:
        return
    if isinstance(source, UserSource):
        register_run(out, journal_of(out))
    card = source.card({})
    if readings:
        card = run_one_off(
            scenario, journal_of(out), lambda one_off: _Casting(one_off, source).card(readings), mind=EMBEDDING_MIND
        )
    write_cards(out, [card])
    _report(card, out, scenario)


def source_of(path: Path, name: str, scenario: Scenario, until: float) -> Source:
    """Return a book's character or a corpus's author, as the first share of the text, `until`, shows them."""
    if path.is_file() and path.suffix.lower() in _BOOKS:
        book = Book.of(read_paragraphs(path), until)
        source = BookSource(book, name)
        log.info(f"The book has {len(book.lines):,} lines; the text shows who says {book.speakers.total():,}.")
        if source.character.aliases:
            log.info("%s is also called: %s.", source.name, ", ".join(source.character.aliases))
        return source
    train = known_part(open_corpus([path]).without_mentions())
    everyone = cast_corpus(train, PopulationSettings(min_comments=1, history=scenario.population.history))
    users = {persona.source_author_id: persona for persona in everyone.originals}
    persona = users.get(name) or users.get(Pseudonyms().of(name.removeprefix("/").removeprefix("u/")))
    if persona is None:
        most = sorted(everyone.originals, key=lambda persona: -persona.activity)[:5]
        listed = ", ".join(str(persona.source_author_id) for persona in most)
        raise InputError(f"--character: {path} has no train comment by '{name}'. Its most active authors: {listed}.")
    return UserSource(replace(persona, history=persona.history[: int(len(persona.history) * until)]))


def _plan(source: Source, scenario: Scenario, most: int | None) -> list[CharacterText]:
    """Pick the chunks to read, and say what that will cost."""
    tokenizer = choose_tokenizer(scenario.models["writer"])
    everything = source.readings(tokenizer)
    shown = [reading for reading in everything if reading.shows_character]
    readings = everything if most is None or most >= len(everything) else _spread(shown, most)
    calls, tokens = _cost(readings, source.name, tokenizer, local=scenario.models["writer"].provider == "local")
    log.info(
        f"Reading {len(readings):,} of {len(everything):,} chunks, of which {len(shown):,} show the character: "
        f"about {calls:,} model calls and {tokens:,} prompt tokens. --chunks sets a bound."
    )
    return readings


def _cost(readings: Sequence[CharacterText], name: str | None, tokenizer: Tokenizer, *, local: bool) -> tuple[int, int]:
    def asking(questions: int) -> int:
        return questions if local else min(1, questions)

    each = [1 + asking(2 * reading.shows_character) + asking(len(reading.unattributed)) for reading in readings]
    read = sum(n * (tokenizer.count(r.chunk.text) + _QUESTION_TOKENS) for n, r in zip(each, readings, strict=True))
    notes, summaries = sum(reading.shows_character for reading in readings), 0
    while notes > 1 or not summaries:
        notes = -(-notes // _GROUP)
        summaries += 2 * max(1, notes)
    summaries += 1 + asking(len(extraction.questions_on("attributes", name)))
    return sum(each) + summaries, read + summaries * (_GROUP * extraction.NOTE_TOKENS // 2 + _QUESTION_TOKENS)


def _spread(items: Sequence[Item], most: int) -> list[Item]:
    count = min(most, len(items))
    return [items[(2 * place + 1) * len(items) // (2 * count)] for place in range(count)]


@dataclass
class _Casting:
    """The model's part of the work."""

    one_off: OneOffJobs
    source: Source
    failures: int = 0

    async def card(self, readings: Sequence[CharacterText]) -> Card:
        """Read the chunks, combine the notes, and index the result."""
        jobs = [Work(f"chunk{r.chunk.at}", partial(extraction.read_chunk, self.source.name, r)) for r in readings]
        notes = await self._counted("Chunks", jobs)
        self.failures += sum(note.failures for note in notes)
        card = self.source.card({line: name for note in notes for line, name in note.speakers.items()})
        # Overlapping chunks state a fact twice. It is known from the first time on.
        first = {relation.text.lower(): relation for note in notes[::-1] for relation in note.relations[::-1]}
        relations = tuple(sorted(first.values(), key=lambda relation: (relation.at, relation.text)))
        style, lore = card.style or Style(), (card.memory or Lore()).model_copy(update={"relations": relations})
        personality = await self._merged("personality", notes)
        background = await self._asked("attributes", [await self._merged("background", notes)])
        manner = await self._asked("style", [said.text for said in _spread(style.utterances, _STYLE_SAMPLE)])
        shelves = {"memory": (*lore.relations, *lore.passages), "utterances": style.utterances}
        await self._counted("Indexes", [Work(k, partial(extraction.embed_passages, v)) for k, v in shelves.items()])
        if self.failures:
            log.warning("%s requests got no usable answer, so the profile rests on less.", self.failures)
        described = {
            "innate": (*card.innate, *_listed(personality)),
            "circumstances": (*card.circumstances, *(f"Your {key}: {v.rstrip('.')}." for key, v in background.items())),
            "habits": (*card.habits, *_listed(manner.get("style", ""))),
        }
        return card.model_copy(update={**described, "memory": lore})

    async def _merged(self, topic: str, notes: Sequence[Notes]) -> str:
        """Summarise every five notes, and then those summaries, until one is left."""
        texts = [note.answers[topic] for note in notes if topic in note.answers]
        while texts:
            groups = [texts[start : start + _GROUP] for start in range(0, len(texts), _GROUP)]
            answers = await together(self._asked(topic, group) for group in groups)
            texts = [answer.get(topic, group[0]) for answer, group in zip(answers, groups, strict=True)]
            if len(texts) == 1:
                return texts[0]
        return ""

    async def _asked(self, topic: str, texts: Sequence[str]) -> dict[str, str]:
        job = Work(topic, partial(extraction.summarise, topic, self.source.name, texts))
        (answers,) = await self.one_off.perform([job])
        self.failures += answers is None
        return answers or {}

    async def _counted(self, label: str, jobs: Sequence[Work[Result]]) -> list[Result]:
        bar = self.one_off.bars.add_task(label, total=len(jobs))

        async def perform(job: Work[Result]) -> Result:
            (result,) = await self.one_off.perform([job])
            self.one_off.bars.advance(bar)
            return result

        return await together(map(perform, jobs))


def _listed(text: str) -> list[str]:
    return list(dict.fromkeys(sentence.strip() for sentence in sentences(text) if sentence.strip()))


def _report(card: Card, out: Path, scenario: Scenario) -> None:
    style, lore = card.style or Style(), card.memory or Lore()
    log.info(
        f"Wrote {out}: {len(style.utterances):,} utterances, {len(lore.passages):,} passages, "
        f"{len(lore.entities):,} entities and {len(lore.relations):,} relations. Edit it, or: threadsim chat {out}"
    )
    if not card.innate:
        log.warning("The profile has no personality. Write a few sentences under `innate`.")
    if len(style.utterances) < (needed := scenario.mind.ttm.min_utterances):
        log.warning(f"With fewer than {needed} utterances (mind.ttm.min_utterances), answers will not be restyled.")
