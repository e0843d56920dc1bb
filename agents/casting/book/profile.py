"""A character's profile: what its source, a book or a corpus's user, shows by itself, and what a model reads in it."""

import asyncio
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from statistics import fmean
from typing import TypeAlias

from agents.casting.book import Book, SpokenLine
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
_QUOTED_CHARACTERS = 200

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
class UnattributedLine:
    """A line whose speaker the text does not settle."""

    line: int
    text: str
    candidates: tuple[str, ...]


@dataclass(frozen=True)
class CharacterText:
    """A chunk, and what there is to ask about it."""

    chunk: Chunk
    shows_character: bool = True
    unattributed: tuple[UnattributedLine, ...] = ()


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
        asked = set()
        for chunk in chunks_of(book.paragraphs, tokenizer):
            lines = {n: line for n, line in enumerate(book.lines) if line.paragraph in chunk.paragraphs}
            named = {book.names[name] for name in book.names.pattern.findall(chunk.text)}
            present = named | {line.speaker for line in lines.values()}
            unknown = [n for n, line in lines.items() if not line.speaker and line.may_be(self.character)]
            unsure = [self._unattributed(n) for n in unknown if n not in asked and self.character in present]
            asked |= {each.line for each in unsure}
            readings.append(CharacterText(chunk, self.character in present, tuple(unsure)))
        return readings

    def card(self, speakers: Mapping[int, str]) -> Card:
        """Return the profile without the model's descriptions, given the speakers that it named."""
        book = self._book
        own = [
            line for n, line in enumerate(book.lines) if line.speaker == self.character or speakers.get(n) == self.name
        ]
        said = [_utterance(line) for line in own]
        texts = [utterance.text for utterance in said]
        entities = {entity.name: entity.aliases for entity in book.names.entities}
        return Card(
            name=self.name,
            habits=_habits(texts),
            style=Style(words=common_words(texts), utterances=tuple(said)),
            memory=Lore(entities=entities, passages=tuple(passages_of(book.paragraphs))),
        )

    def _unattributed(self, number: int) -> UnattributedLine:
        lines, line = self._book.lines, self._book.lines[number]
        near = sorted(range(max(0, number - _NEIGHBOURS), number + _NEIGHBOURS), key=lambda n: abs(n - number))
        others = (lines[n].speaker for n in near if n < len(lines))
        names = dict.fromkeys(s.name for s in (self.character, *others) if s and line.may_be(s))
        return UnattributedLine(number, line.text[:_QUOTED_CHARACTERS], tuple(sorted(list(names)[:_CANDIDATES])))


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
    """What a model made of one chunk. A text is empty where it had nothing to say."""

    personality: str
    background: str
    relations: tuple[Relation, ...]
    speakers: Mapping[int, str]
    failures: int


@dataclass(frozen=True)
class ReadChunk:
    """Finds a chunk's relations; and where the character is in it, its traits, its circumstances and its lines."""

    agent_id: str
    name: str | None
    reading: CharacterText

    async def run(self, services: Services, caller: Caller) -> Notes:
        context = services.prompts.render("ttm_chunk", name=self.name, text=self.reading.chunk.text)
        questions = _note_questions(self.name) if self.reading.shows_character else {}
        notes, relations, speakers = await asyncio.gather(
            _answers(caller, "notes", context, questions, real=not self.name),
            self._relations(services, caller, context),
            self._speakers(caller, context),
        )
        failures = [notes, relations, speakers].count(None)
        said = notes or {}
        return Notes(said.get("personality", ""), said.get("background", ""), relations or (), speakers or {}, failures)

    async def _relations(self, services: Services, caller: Caller, context: str) -> tuple[Relation, ...] | None:
        prompt = services.prompts.render("ttm_relations", context=context)
        most = max(_RELATIONS_TOKENS, caller.models["writer"].settings.answer_budget)
        messages = [Message(role="user", content=prompt)]
        answer = await caller.call("writer", "relations", messages, max_tokens=most, **careful(caller))
        if answer.outcome not in (Outcome.OK, Outcome.TRUNCATED):
            return None
        lines = answer.text.splitlines()[: -1 if answer.outcome is Outcome.TRUNCATED else None]
        found = (_relation(line, self.reading.chunk.text, self.reading.chunk.at) for line in lines)
        return tuple(relation for relation in found if relation and (self.name or not _SENSITIVE.search(relation.text)))

    async def _speakers(self, caller: Caller, context: str) -> dict[int, str] | None:
        unsure = {f"line_{each.line}": each for each in self.reading.unattributed}
        questions = {key: Question(f'Who says "{d.text}"?', (*d.candidates, _NOBODY)) for key, d in unsure.items()}
        replies = await ask(caller, "writer", "speakers", context, questions) if questions else {}
        if isinstance(replies, Failure):
            return None
        return {unsure[key].line: r.text for key, r in replies.items() if max(r.weights) >= _SURE and r.text != _NOBODY}


@dataclass(frozen=True)
class Summarise:
    """Answers open questions about some texts: notes on the character, or its utterances."""

    agent_id: str
    name: str | None
    texts: Sequence[str]
    questions: Mapping[str, Question]

    async def run(self, services: Services, caller: Caller) -> dict[str, str] | None:
        """Return the answers that say something, or None if the model gave none."""
        if not self.texts:
            return {}
        text = "\n".join(f"- {services.builder.clip(text, 2 * NOTE_TOKENS)}" for text in self.texts)
        context = services.prompts.render("ttm_chunk", name=self.name, text=text)
        return await _answers(caller, "summary", context, self.questions, real=not self.name)


@dataclass(frozen=True)
class Index:
    """Embeds passages and puts them in Qdrant. The vectors stay cached on disk, so that later starts are quick."""

    agent_id: str
    passages: Sequence[Passage]

    async def run(self, services: Services, caller: Caller) -> None:
        await TextSearch(self.passages, 0).ranked(services.recall, "")


def _utterance(line: SpokenLine) -> Utterance:
    heard = line.follows.text[-_QUOTED_CHARACTERS:] if line.follows else None
    return Utterance(text=line.text, at=line.at, answers=heard)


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


def attributes_of(name: str | None) -> tuple[str, ...]:
    """Return what a background may state. A real account has no name, and little is asked about it."""
    return (*_OF_FICTION, *_OF_ANYONE) if name else _OF_ANYONE


def merging(name: str | None, topic: str) -> dict[str, Question]:
    """Return the question that makes one note of several, on `personality` or on `background`."""
    who = name or "the writer"
    wanted = {
        "personality": f'Combine these notes into the personality of {who}. Keep what is peculiar. Start with "You".',
        "background": f"Combine these notes into the facts of the life of {who}.",
    }
    return {topic: Question(wanted[topic], max_tokens=2 * NOTE_TOKENS)}


def background_questions(name: str | None) -> dict[str, Question]:
    """Return a question for each attribute."""
    who = name or "the writer"
    asked = 'In a few words, what do the notes say of the {} of {}? Answer "unknown" if they say nothing.'
    return {attribute: Question(asked.format(attribute, who), max_tokens=40) for attribute in attributes_of(name)}


def style_questions(name: str | None) -> dict[str, Question]:
    """Return the question about a sample of utterances."""
    asked = f"These are lines by {name or 'the writer'}. Describe their tone, formality and turns of phrase"
    return {"style": Question(f'{asked}, and not their topics. Start with "You".', max_tokens=NOTE_TOKENS)}


def _note_questions(name: str | None) -> dict[str, Question]:
    who, attributes = name or "the writer", ", ".join(attributes_of(name))
    traits = f"In one sentence, what personality does {who} show here? Name faults too, and nothing true of everyone."
    facts = f'In one sentence, what does this tell of {who} ({attributes})? Answer "unknown" if nothing.'
    return {"personality": Question(traits, (), NOTE_TOKENS), "background": Question(facts, (), NOTE_TOKENS)}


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


def _relation(line: str, chunk: str, at: float) -> Relation | None:
    """Read `entity | link | entity`. A model that names an entity which the chunk lacks has made it up."""
    parts = [part.strip() for part in re.sub(r"^\s*(?:[-*]|\d+[.)])\s", "", line).strip(" |.").split("|")]
    if len(parts) != 3 or not all(parts) or not all(entity.lower() in chunk.lower() for entity in parts[::2]):
        return None
    return Relation(text=" ".join(parts) + ".", between=(parts[0], parts[2]), at=at)
