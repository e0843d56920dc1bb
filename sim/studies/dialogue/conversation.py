"""A dialogue: who meets whom, what counts as said, its set, and its forms as a chat and as questions to label."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from agents.draws import digest, draws
from agents.mind.memory import Memory
from agents.models import Message
from agents.persona import Persona
from agents.persona.cast import Cast, agent_id
from agents.persona.traits import assigned
from agents.prompts import Prompts
from agents.prose import whole_sentences
from agents.turn import Turn, TurnInput
from agents.view import Event, Line, View, alias
from sim.engine.jobs import ServicesSpec
from sim.studies.dialogue import DialogueSettings
from sim.studies.dialogue.metrics import VERDICTS, label_metrics
from storage.errors import InputError, suggest
from storage.inputs.user_tables import read_table
from storage.journal import Outcome
from storage.schemas.run import METRICS
from storage.schemas.studies import LABEL_SHEET
from storage.tables import Row

MARKER, LIMIT = "marker", "limit"

_OWN, _PARTNER = "You", "Partner"
_TRAIT = re.compile(r"(?i)\b(big five|conscientiousness|extr[ao]version|agreeableness|neuroticism|in openness)\b")
_QUOTED = re.compile(r'["“]([^"“”]*)["”]?')
CHAT_FORMAT_VERSION = 1

_KEYS = ("variant", "seed", "arm", "dialogue_id", "topic", "set")


@dataclass
class Conversation:
    """A dialogue under way. Each agent comes to it with a fresh memory, so that dialogues are independent."""

    dialogue_id: str
    speakers: tuple[Persona, Persona]
    """The opener first."""
    topic: str
    settings: DialogueSettings
    texts: list[str] = field(default_factory=list)
    ending: str | None = None
    names_trait: bool = False
    _memories: dict[str, Memory] = field(default_factory=dict)

    @property
    def turns(self) -> int:
        """How many turns were begun."""
        return (len(self.texts) + 1) // 2

    def lines(self, names: Sequence[str]) -> tuple[Line, ...]:
        """Return what was said, with a name for the opener and one for the partner."""
        return tuple(Line(names[place % 2], text) for place, text in enumerate(self.texts))

    def turn_input(self, prompts: Prompts) -> TurnInput:
        """Return what the next speaker's turn starts from."""
        side = len(self.texts) % 2
        agent, partner = self.speakers[side].agent_id, names_of(self.speakers)[1 - side]
        lines = self.lines((_PARTNER, _OWN) if side else (_OWN, _PARTNER))
        view = View(
            self.topic,
            lines=lines,
            parent=lines[-1] if lines else None,
            words=self.settings.words,
            notes=(instruction(prompts, self.settings, partner, opening=not lines),),
            template="dialogue",
            own=_OWN,
        )
        event = Event(lines[-1].text, personal=True) if lines else Event(self.topic)
        return TurnInput(agent, self._memories.get(agent), (event,), view)

    def hear(self, turn: Turn) -> Row | None:
        """Take in a turn, and return its row of `utterances` if it said something. An opener cannot end at once."""
        self._memories[turn.agent_id] = turn.memory
        side, names = len(self.texts) % 2, names_of(self.speakers)
        answer, *after = (turn.text or "").split(self.settings.end_marker, 1)
        whole = own_words(answer, names[side], names[1 - side])
        if after and self.texts:
            self.ending = MARKER
        elif not whole:
            self.ending = (turn.failure.outcome if turn.failure else Outcome.EMPTY).value
        elif len(self.texts) + 1 == 2 * self.settings.turns:
            self.ending = LIMIT
        if not whole:
            return None
        self.texts.append(text := within(whole, self.settings.words))
        named = bool(_TRAIT.search(text))
        self.names_trait |= named
        place = {"agent_id": turn.agent_id, "dialogue_id": self.dialogue_id, "turn": self.turns}
        return {**place, "text": text, "shortened": text != whole, "names_trait": named}


def rounds(cast: Cast, settings: DialogueSettings, seed: int) -> Iterator[list[Conversation]]:
    """Pair agents at random, in rounds that have each at most once, so that all get like numbers of dialogues."""
    for first in range(0, settings.pairs, len(cast) // 2):
        numbers = range(first, min(first + len(cast) // 2, settings.pairs))
        order = draws(seed, "", first, "pairs").sample(range(len(cast)), 2 * len(numbers))
        talks = []
        for number, opener, partner in zip(numbers, order[::2], order[1::2], strict=True):
            speakers = cast[agent_id(opener)], cast[agent_id(partner)]
            topic = draws(seed, f"d{number}", 0, "topic").choice(settings.topics)
            talks.append(Conversation(f"d{number}", speakers, topic, settings))
        yield talks


def names_of(speakers: Sequence[Persona]) -> tuple[str, str]:
    """Return what the two call each other."""
    return speakers[0].name or "Alex", speakers[1].name or "Sam"


def instruction(prompts: Prompts, settings: DialogueSettings, partner: str, *, opening: bool) -> str:
    """Return what a speaker is told to do."""
    name = "dialogue_opening" if opening else "dialogue_reply"
    return prompts.render(name, partner=partner, words=settings.words, end_marker=settings.end_marker)


def own_words(answer: str, name: str, partner: str) -> str:
    """Return an answer without a label or quotes, and without what it goes on to invent for the partner."""
    label = r"\**(?:{}|You)(?: said| says)?\**:\**\s*"
    text = re.sub("^" + label.format(f"{re.escape(name)}|{re.escape(partner)}"), "", answer.strip())
    text = re.split(r"(?m)(?:^|(?<=[.!?\"”] ))" + label.format(re.escape(partner)), text)[0].strip()
    quoted = _QUOTED.fullmatch(text)
    return " ".join((quoted[1] if quoted else text).split())


def within(text: str, words: int) -> str:
    """Cut a text to the whole sentences that fit a number of words, or if none does, to the words."""
    if len(split := text.split()) <= words:
        return text
    head = " ".join(split[:words])
    return whole_sentences(head) or head + "…"


def held_out(settings: DialogueSettings, seed: int) -> dict[str, str]:
    """Draw the dialogues of the evaluation and the test set, before any is held, so that no verdict picks them."""
    order = sorted((f"d{number}" for number in range(settings.pairs)), key=lambda name: digest(seed, name, "set"))
    evaluation, test = (
        math.ceil(round(share * settings.pairs, 6)) for share in (settings.evaluation_share, settings.test_share)
    )
    return dict(zip(order, ["evaluation"] * evaluation + ["test"] * test, strict=False))


def as_chats(dialogue: Row, spec: ServicesSpec, settings: DialogueSettings) -> Iterator[Row]:
    """Yield a row of `dialogues` as a chat for each speaker, in which that speaker is the assistant."""
    speakers, texts = [spec.cast[dialogue[key]] for key in ("opener_id", "partner_id")], dialogue["texts"]
    for side, persona in enumerate(speakers[: len(texts)]):
        note = instruction(spec.prompts, settings, names_of(speakers)[1 - side], opening=not side)
        task = spec.prompts.render("dialogue", view=View(dialogue["topic"], notes=(note,)), mood=None)
        role = spec.prompts.render("persona", persona=persona)
        messages = [Message(role="system", content=f"{role}\n{task}" if side else role)]
        messages += [] if side else [Message(role="user", content=task)]
        messages += [Message(role="assistant" if n % 2 == side else "user", content=t) for n, t in enumerate(texts)]
        yield {
            "format_version": CHAT_FORMAT_VERSION,
            **{key: dialogue[key] for key in _KEYS},
            "agent_id": persona.agent_id,
            "traits": [f"{level} {trait}" for trait, level in assigned(persona.traits).items()],
            "messages": messages if messages[-1]["role"] == "assistant" else messages[:-1],
        }


def read_labels(path: Path) -> dict[str, str]:
    """Return a filled sheet's labels by id. A row without a label is skipped."""
    table = read_table(path, LABEL_SHEET.columns)
    id_column, label_column = table.column("id"), table.column("label")
    labels: dict[str, str] = {}
    for row in table.rows:
        id_, label = row[id_column].lower(), " ".join(row[label_column].lower().replace("_", " ").split())
        if not label:
            continue
        if label not in VERDICTS:
            raise row.error(f"{label!r:.60} is no label. {suggest(label, VERDICTS)}")
        if labels.setdefault(id_, label) != label:
            raise row.error(f"{id_!r:.60} is labelled both '{labels[id_]}' and '{label}'. Keep one.")
    if not labels:
        raise InputError(f"{path} has no label yet. Write high, low or not sure in the column `label`.")
    return labels


def check_labels(
    dialogues: pl.DataFrame, portrayals: pl.DataFrame, labels: Mapping[str, str]
) -> tuple[pl.DataFrame, pl.DataFrame, list[str]]:
    """Return the sheet for some dialogues, each judge's agreement with the labels, and a note on stray ones.

    The sheet asks about each assigned trait, and shows neither a card nor a verdict.
    """
    shown = dialogues.select("seed", "arm", "dialogue_id", "topic", "texts", "opener_id")
    verdicts = portrayals.drop_nulls("level").join(shown, on=["seed", "arm", "dialogue_id"], maintain_order="left")
    questions = LABEL_SHEET.frame([_question(row) for row in verdicts.iter_rows(named=True)])
    stray, agreement = len(labels.keys() - set(questions["id"])), METRICS.frame()
    if stray < len(labels):
        agreement = label_metrics(verdicts.with_columns(label=questions["id"].replace_strict(labels, default=None)))
    note = (
        f"{stray:,} of {len(labels):,} labels in dialogue.labels are for dialogues that are not in this "
        "evaluation set, and are left out. Give `--from` the run whose sheet was labelled."
    )
    return questions.unique("id").sort("topic", "dialogue", "speaker", "trait"), agreement, [note] if stray else []


def _question(verdict: Row) -> Row:
    """The id comes from the words, so that a label cannot be held against a dialogue that came out differently."""
    shown = {
        "topic": verdict["topic"],
        "dialogue": "\n".join(f"{alias(place % 2)}: {text}" for place, text in enumerate(verdict["texts"])),
        "speaker": alias(int(verdict["agent_id"] != verdict["opener_id"])),
        "trait": verdict["trait"],
    }
    return {"id": f"q{digest(*shown.values()):016x}", **shown}
