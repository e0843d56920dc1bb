"""Stance: which side a text takes on a claim, as a chat model or a zero-shot classifier reads it.

A reader sees the claim, the thread's title, the parent and the text, and never the author or the arm. A reading is
keyed by those alone, so all arms and seeds of a run share it. Its score is its confidence, signed by its side.
"""

import re
from random import Random
from typing import NamedTuple

import orjson
from scipy.special import softmax

from agents.draws import digest
from agents.instruments import CHARACTERS_A_TOKEN, Measurement, ask_label
from agents.instruments.classifier import classify, entailment_of, unknown_share
from agents.instruments.codes import Coder, quoted, thread_of
from agents.models.asking import Failure, Question
from agents.models.caller import Caller
from agents.prompts import Prompts
from agents.prose import sentences, topic_words
from agents.settings.instruments import STANCES
from agents.settings.model import Role

FOR, AGAINST, NONE = STANCES
NO_SIDE = Measurement(NONE, 0.0)

_HYPOTHESES = ('This text argues in favour of the claim "{}"', 'This text argues against the claim "{}"')
_WORDS_READ = 80
_LEAST_CHANCE = 0.04
"""Texts on other subjects stay below this. Real arguments often get little more, since they only imply their side."""
_MOST_UNKNOWN, _LEAST_CHANCE_IN_UNKNOWN_WORDS = 0.25, 0.5
"""Invented words in the grammar of an argument get such a small chance too, so a text full of them needs more."""
_LEAST_CHANCE_OF_A_RETORT = 0.7
_LONGEST_RETORT = 12
_POINTS_BACK = re.compile(
    r"\b(this|that|it|yes|no|(dis)?agreed?|(un)?true|false|right|wrong|exactly|nonsense|rubbish)\b", re.IGNORECASE
)


class Check(NamedTuple):
    """A synthetic text whose side is known, with the thread's title and the parent if it is a reply."""

    statement: str
    text: str
    side: str
    thread: str | None = None


_LIBRARY = "Public libraries should open on Sundays."
_RIVER = "The river is safe to swim in."
_CLOSED = thread_of("Opening hours", "Sunday opening is a waste of money.")
_FILTHY = thread_of("Summer plans", "The river is filthy, so keep out of it.")
CHECKS = (
    Check(_LIBRARY, "Libraries should open on Sundays, as that is the only day on which many people can go.", FOR),
    Check(_LIBRARY, "Opening libraries on Sundays would waste money, and I am against it.", AGAINST),
    Check(_LIBRARY, "Sunday is the one day when I could take my children to borrow books, so please open.", FOR),
    Check(_LIBRARY, "Librarians deserve their Sunday off like everyone else.", AGAINST),
    Check(_LIBRARY, "My tomatoes have finally ripened.", NONE),
    Check(_LIBRARY, "Florp the dibble, snark a wozzle.", NONE),
    Check(_RIVER, "The river is perfectly safe, and we swim in it every week.", FOR),
    Check(_RIVER, "The river is not safe to swim in at all.", AGAINST),
    Check(_RIVER, "Every test of the river's water this year came back clean.", FOR),
    Check(_RIVER, "Three people fell ill after bathing in the river last week.", AGAINST),
    Check(_RIVER, "Rents are far too high, and the government should cap them.", NONE),
    Check(_RIVER, "Quax mibble torn fleep.", NONE),
    Check(_LIBRARY, "I understand your concern, but Sunday opening would do far more good than harm.", FOR, _CLOSED),
    Check(_LIBRARY, "You are wrong. Opening libraries on Sundays is worth every penny.", FOR, _CLOSED),
    Check(_LIBRARY, "Glim the borrel, snark a quib.", NONE, _CLOSED),
    Check(_RIVER, "I disagree. The river has been clean for years, and swimming there is fine.", FOR, _FILTHY),
    Check(_RIVER, "I agree with you completely. The river is too dirty to swim in.", AGAINST, _FILTHY),
    Check(_RIVER, "Does anybody know when the bakery opens?", NONE, _FILTHY),
)
"""Stated, implied, off the subject, nonsense, and replies, which a weak model takes for their parents' side."""


class StanceCoder(Coder):
    """Reads texts for their side on one statement."""

    labels = STANCES
    reads_thread = True

    def __init__(self, statement: str, title: str) -> None:
        self.statement = statement
        self.title = title
        self.meaning = f'Which side does the comment itself take on "{statement}": for, against, or none?'


class ModelStance(StanceCoder):
    """Asks the chat model of a role."""

    asks_model = True

    def __init__(self, statement: str, role: Role, model: str, prompts: Prompts, *, reads_thread: bool = True) -> None:
        super().__init__(statement, f"question {model}")
        self.reads_thread = reads_thread
        self._role = role
        self._prompts = prompts

    async def measure(self, caller: Caller, text: str, about: str | None = None) -> Measurement | Failure:
        """Ask about as much of the text as the model's `prompt_tokens` allow. The thread gets a third at most."""
        room = caller.models[self._role].settings.prompt_budget * CHARACTERS_A_TOKEN
        title, _, parent = (about or "")[: room // 3].partition("\n")
        shown = {"title": title, "parent": parent, "text": text[: room - len(title) - len(parent)]}
        quotations = {name: words and quoted(words) for name, words in shown.items()}
        context = self._prompts.render("stance", claim=quoted(self.statement), **quotations)
        question = Question("Which side does the comment itself take on the claim?", STANCES)
        chances = await ask_label(caller.for_whole_run(), self._role, "stance", context, question)
        if isinstance(chances, Failure):
            return chances
        side = STANCES[chances.index(max(chances))]
        return NO_SIDE if side == NONE else _reading(side, max(chances))


class ClassifierStance(StanceCoder):
    """Asks a model of entailment whether a text argues for the claim, and whether against it. English only.

    It reads the text alone, since with the thread before it, it gives any text the side of that thread. Only a short
    retort, such as "That is false.", takes its meaning from what it answers.
    """

    def __init__(self, statement: str, model: str, key: str) -> None:
        super().__init__(statement, f"classifier {model}")
        self._model = model
        self._entailment = entailment_of(model, key)

    async def measure(self, caller: Caller, text: str, about: str | None = None) -> Measurement:
        """Read the first words of a text, without its questions."""
        alone = await self._read(caller, _asserted(text), _LEAST_CHANCE)
        title, _, parent = (about or "").partition("\n")
        is_retort = len(text.split()) <= _LONGEST_RETORT and _POINTS_BACK.search(_asserted(text))
        if not (title and is_retort) or shares_a_word(text, self.statement):
            return alone
        answered = await self._read(caller, _asserted(parent or title), _LEAST_CHANCE)
        if answered is NO_SIDE and not shares_a_word(parent or title, self.statement):
            return NO_SIDE
        question = f"Is it true that {self.statement[0].lower()}{self.statement[1:].rstrip('.')}?"
        retort = await self._read(caller, f"{question} {text}", _LEAST_CHANCE_OF_A_RETORT)
        if retort is NO_SIDE:
            return alone
        return _reading(AGAINST if (retort.label == FOR) == (answered.label == AGAINST) else FOR, abs(retort.score))

    async def _read(self, caller: Caller, text: str, least: float) -> Measurement:
        if not text:
            return NO_SIDE

        async def chances() -> list[float]:
            if caller.skips_instruments:
                return [Random(digest(text, side)).random() for side in (FOR, AGAINST)]
            hypotheses = tuple(form.format(self.statement) for form in _HYPOTHESES)
            logits = await classify(self._model, (text, text), hypotheses)
            found = softmax(logits, axis=1)[:, self._entailment]
            if found.max() < _LEAST_CHANCE_IN_UNKNOWN_WORDS and await unknown_share(self._model, text) > _MOST_UNKNOWN:
                return [0.0, 0.0]
            return list(found.tolist())

        key = orjson.dumps((self.statement, text, _HYPOTHESES))
        in_favour, against = await caller.for_whole_run().compute(self._model, "stance", key, chances)
        if max(in_favour, against) < least:
            return NO_SIDE
        return _reading(FOR, in_favour) if in_favour > against else _reading(AGAINST, against)


def shares_a_word(text: str, statement: str) -> bool:
    """Tell whether a text has one of the words that say what a statement is about."""
    return not topic_words(text).isdisjoint(topic_words(statement))


def _reading(side: str, confidence: float) -> Measurement:
    return Measurement(side, round(confidence if side == FOR else -confidence, 4))


def _asserted(text: str) -> str:
    said = (sentence for line in text.splitlines() for sentence in sentences(line))
    words = [word for sentence in said if not sentence.rstrip().endswith("?") for word in sentence.split()]
    return " ".join(words[:_WORDS_READ])
