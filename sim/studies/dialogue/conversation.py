"""One dialogue: who meets whom, what each is shown, and what counts as said. It makes no call."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from agents.draws import draws
from agents.mind.memory import Memory
from agents.persona import Persona
from agents.persona.cast import Cast, agent_id
from agents.prompts import Prompts
from agents.prose import whole_sentences
from agents.turn import Turn, TurnInput
from agents.view import Event, Line, View
from sim.studies.dialogue import DialogueSettings
from storage.journal import Outcome
from storage.tables import Row

MARKER, LIMIT = "marker", "limit"

_OWN, _PARTNER = "You", "Partner"
_TRAIT = re.compile(r"(?i)\b(big five|conscientiousness|extr[ao]version|agreeableness|neuroticism|in openness)\b")
_QUOTED = re.compile(r'["“]([^"“”]*)["”]?')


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
