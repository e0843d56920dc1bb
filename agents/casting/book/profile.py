"""A character's profile: what its source, a book or a corpus's user, shows by itself, and what a model reads in it."""

import asyncio
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from statistics import fmean
from typing import TypeAlias

from agents.casting.book import Book
from agents.casting.book.text import CHUNK_TOKENS, Chunk, Paragraph, chunks_of, passages_of
from agents.casting.cards import Baseline, Card
from agents.models import Message
from agents.models.asking import Failure, Question, ask, careful, is_local
from agents.models.caller import Caller
from agents.models.tokens import Tokenizer
from agents.persona import Lore, Passage, Persona, Relation, Style, Utterance
from agents.prose import keywords, sentences, words
from agents.retrieval.library import TextSearch, common_words, lore_of, style_of
from agents.services import Services
from storage.errors import InputError
from storage.journal import Outcome

_CANDIDATES, _NEIGHBOURS = 5, 6
_QUOTED = 200  # Characters of a line.

NOTE_TOKENS, _RELATIONS_TOKENS = 64, 96
_NOBODY = "someone else"
_SURE, _GROUNDED = 0.9, 0.7
_JUDGEMENTS = ("personality", "style")

_OF_ANYONE = ("occupation", "possessions", "interests")
_OF_FICTION = ("gender", "age", "ethnicity", "standing", "appearance", "health", "family", "era")
_UNKNOWN = re.compile(
    r"(?i)\W*(none|n/a|nothing)\W*$|.*\b(unknown|not (stated|mentioned|known|given|specified|provided))"
)
_SENSITIVE = re.compile(
    r"(?i)\b(ethnic|racial|race\b|nationality|immigra|asian|african|hispanic|latin[oa]|caucasian|arab\b|relig|christian|"
    r"muslim|jew|hindu|buddhis|catholic|atheis|church|health|ill\b|illness|disease|disab|diagnos|depress|autis|adhd|"
    r"cancer|diabet|pregnan|sexual|gay\b|lesbian|bisexual|queer|transgender|politic|liberal|conservativ|democrat|"
    r"republican|socialis|communis|left-wing|right-wing|votes? for|real name|name is|lives? in|works? (at|for)\b)"
)


@dataclass(frozen=True)
class CharacterText:
    """A chunk, and what there is to ask about it."""

    chunk: Chunk
    shows_character: bool = True
    unattributed: Mapping[int, Question] = field(default_factory=dict)
    """Who says each line whose speaker the text does not settle, by the line's number."""


class BookSource:
    """A character of a book. A name that nobody in it has is an `InputError`."""

    def __init__(self, book: Book, name: str) -> None:
        found = book.names.find(name)
        if found is None:
            raise InputError(_not_found(book, name))
        self._book = book
        self.character = found
        self.name = found.name

    def readings(self, tokenizer: Tokenizer) -> list[CharacterText]:
        """Return all chunks, in order."""
        book = self._book
        readings = []
        asked: set[int] = set()
        for chunk in chunks_of(book.paragraphs, tokenizer):
            lines = {n: line for n, line in enumerate(book.lines) if line.paragraph in chunk.paragraphs}
            named = {book.names[name] for name in book.names.pattern.findall(chunk.text)}
            present = self.character in named | {line.speaker for line in lines.values()}
            unsure = [n for n, line in lines.items() if present and not line.speaker and line.may_be(self.character)]
            readings.append(CharacterText(chunk, present, {n: self._who_says(n) for n in unsure if n not in asked}))
            asked.update(unsure)
        return readings

    def card(self, speakers: Mapping[int, str]) -> Card:
        """Return the profile without the model's descriptions, given the speakers that it named."""
        book = self._book
        said = [
            Utterance(text=line.text, at=line.at, answers=line.follows.text[-_QUOTED:] if line.follows else None)
            for number, line in enumerate(book.lines)
            if line.speaker == self.character or speakers.get(number) == self.name
        ]
        texts = [utterance.text for utterance in said]
        entities = {entity.name: entity.aliases for entity in book.names.entities}
        return Card(
            name=self.name,
            habits=_habits(texts),
            style=Style(words=common_words(texts), utterances=tuple(said)),
            memory=Lore(entities=entities, passages=tuple(passages_of(book.paragraphs))),
        )

    def _who_says(self, number: int) -> Question:
        lines, line = self._book.lines, self._book.lines[number]
        near = sorted(range(max(0, number - _NEIGHBOURS), number + _NEIGHBOURS), key=lambda n: abs(n - number))
        others = (lines[n].speaker for n in near if n < len(lines))
        names = dict.fromkeys(s.name for s in (self.character, *others) if s and line.may_be(s))
        return Question(f'Who says "{line.text[:_QUOTED]}"?', (*sorted(list(names)[:_CANDIDATES]), _NOBODY))


@dataclass(frozen=True)
class UserSource:
    """A corpus's user, as a persona whose history is their train comments."""

    persona: Persona
    name: None = None

    def readings(self, tokenizer: Tokenizer) -> list[CharacterText]:
        passages = lore_of(self.persona.history).passages
        texts = [(tokenizer.clip(" ".join(p.text.split()), CHUNK_TOKENS), p.at) for p in passages]
        paragraphs = [Paragraph(text, at, (text,), (), runs_on=False) for text, at in texts]
        return [CharacterText(chunk) for chunk in chunks_of(paragraphs, tokenizer)]

    def card(self, speakers: Mapping[int, str]) -> Card:
        persona = self.persona
        return Card(
            **{part: getattr(persona, part) for part in ("innate", "learned", "circumstances", "habits")},
            baseline=Baseline(affect=round(persona.baseline.affect, 2)),
            reactivity=round(persona.reactivity, 2),
            style=style_of(persona.history),
            memory=lore_of(persona.history),
        )


Source: TypeAlias = BookSource | UserSource


@dataclass(frozen=True)
class Notes:
    """What a model made of one chunk."""

    answers: Mapping[str, str]
    """On `personality` and `background`, where it had something to say."""
    relations: Sequence[Relation]
    speakers: Mapping[int, str]
    failures: int


async def read_chunk(name: str | None, reading: CharacterText, services: Services, caller: Caller) -> Notes:
    """Find a chunk's relations; and where the character is in it, its traits, its circumstances and its lines."""
    context = services.prompts.render("ttm_chunk", name=name, text=reading.chunk.text)
    questions = questions_on("chunk", name) if reading.shows_character else {}
    answers, relations, speakers = await asyncio.gather(
        _answers(caller, "notes", context, questions, real=not name),
        _relations(services, caller, context, reading.chunk),
        _speakers(caller, context, reading.unattributed),
    )
    kept = [relation for relation in relations or () if name or not _SENSITIVE.search(relation.text)]
    return Notes(answers or {}, kept, speakers or {}, [answers, relations, speakers].count(None))


async def summarise(
    topic: str, name: str | None, texts: Sequence[str], services: Services, caller: Caller
) -> dict[str, str] | None:
    """Ask a topic's questions about some texts. Return the answers that say something; None if the model gave none."""
    if not any(texts):
        return {}
    listed = "\n".join(f"- {services.builder.clip(text, 2 * NOTE_TOKENS)}" for text in texts if text)
    context = services.prompts.render("ttm_chunk", name=name, text=listed)
    return await _answers(caller, "summary", context, questions_on(topic, name), real=not name)


async def embed_passages(passages: Sequence[Passage], services: Services, caller: Caller) -> None:
    """Put passages in Qdrant. The vectors stay cached on disk, so that later starts are quick."""
    await TextSearch(passages, 0).ranked(services.recall, "")


def _habits(texts: Sequence[str]) -> tuple[str, ...]:
    said = [sentence.strip() for text in texts for sentence in sentences(text)]
    if not said:
        return ()
    marks = {"?？": "You often ask questions.", "!！": "You often exclaim."}
    shown = [habit for ends, habit in marks.items() if fmean(sentence[-1] in ends for sentence in said) >= 0.15]
    return (f"Your sentences have about {fmean(len(words(sentence)) for sentence in said):.0f} words.", *shown)


def _not_found(book: Book, name: str) -> str:
    listed = ", ".join(f"{entity.name} ({count})" for entity, count in book.speakers.most_common(12))
    speakers = f"Its speakers, with their lines: {listed}." if listed else "No speech with a named speaker was found."
    if not name:
        return f"Name a character of the book with --character. {speakers}"
    known = {n.lower(): n for entity in book.speakers for n in (entity.name, *entity.aliases)}
    nearest = "".join(f" Did you mean '{known[n]}'?" for n in get_close_matches(name.lower(), known, n=1))
    return f"--character: the book has nobody called '{name}'.{nearest} {speakers}"


def questions_on(topic: str, name: str | None) -> dict[str, Question]:
    """Return the questions on a `chunk`, on notes (`personality`, `background`, `attributes`) or on lines (`style`).

    A real account has no name, and little is asked about it.
    """
    who = name or "the writer"
    attributes = (*_OF_FICTION, *_OF_ANYONE) if name else _OF_ANYONE
    traits = f"In one sentence, what personality does {who} show here? Name faults too, and nothing true of everyone."
    facts = f'In one sentence, what does this tell of {who} ({", ".join(attributes)})? Answer "unknown" if nothing.'
    all_traits = f'Combine these notes into the personality of {who}. Keep what is peculiar. Start with "You".'
    all_facts = f"Combine these notes into the facts of the life of {who}."
    one_fact = 'In a few words, what do the notes say of the {} of {}? Answer "unknown" if they say nothing.'
    style = f"These are lines by {who}. Describe their tone, formality and turns of phrase, and not their topics."
    return {
        "chunk": {"personality": Question(traits, (), NOTE_TOKENS), "background": Question(facts, (), NOTE_TOKENS)},
        "personality": {"personality": Question(all_traits, (), 2 * NOTE_TOKENS)},
        "background": {"background": Question(all_facts, (), 2 * NOTE_TOKENS)},
        "attributes": {attribute: Question(one_fact.format(attribute, who), (), 40) for attribute in attributes},
        "style": {"style": Question(f'{style} Start with "You".', (), NOTE_TOKENS)},
    }[topic]


async def _speakers(caller: Caller, context: str, unattributed: Mapping[int, Question]) -> dict[int, str] | None:
    questions = {f"line_{number}": question for number, question in unattributed.items()}
    replies = await ask(caller, "writer", "speakers", context, questions) if questions else {}
    if isinstance(replies, Failure):
        return None
    return {int(key.removeprefix("line_")): r.text for key, r in replies.items() if max(r.weights) >= _SURE}


async def _answers(
    caller: Caller, purpose: str, context: str, questions: Mapping[str, Question], *, real: bool
) -> dict[str, str] | None:
    replies = await ask(caller, "writer", purpose, context, questions, **careful(caller)) if questions else {}
    if isinstance(replies, Failure):
        return None
    # Small local models make up a life where the text gives none. Traits and style need words of their own.
    source = set(keywords(context)) if is_local(caller, "writer") else None
    kept = {key: _sifted(r.text, None if key in _JUDGEMENTS else source, real=real) for key, r in replies.items()}
    return {key: text for key, text in kept.items() if text}


def _sifted(answer: str, source: set[str] | None, *, real: bool) -> str:
    """Drop sentences that say nothing, that are sensitive, or most of whose words are not in the source."""
    kept = [s.strip() for s in sentences(answer) if not (_UNKNOWN.match(s) or (real and _SENSITIVE.search(s)))]
    if source is not None:
        kept = [s for s in kept if (used := keywords(s)) and fmean(word in source for word in used) >= _GROUNDED]
    return " ".join(kept).strip()


async def _relations(services: Services, caller: Caller, context: str, chunk: Chunk) -> list[Relation] | None:
    """Ask for lines of `entity | link | entity`. A model that names an entity which the chunk lacks has made it up."""
    messages = [Message(role="user", content=services.prompts.render("ttm_relations", context=context))]
    most = max(_RELATIONS_TOKENS, caller.models["writer"].settings.answer_budget)
    answer = await caller.call("writer", "relations", messages, max_tokens=most, **careful(caller))
    if answer.outcome not in (Outcome.OK, Outcome.TRUNCATED):
        return None
    relations = []
    for line in answer.text.splitlines()[: -1 if answer.outcome is Outcome.TRUNCATED else None]:
        parts = [part.strip() for part in re.sub(r"^\s*(?:[-*]|\d+[.)])\s", "", line).strip(" |.").split("|")]
        if len(parts) == 3 and all(parts) and all(entity.lower() in chunk.text.lower() for entity in parts[::2]):
            relations.append(Relation(text=" ".join(parts) + ".", between=(parts[0], parts[2]), at=chunk.at))
    return relations
