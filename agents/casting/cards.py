"""Persona cards: YAML files that people and `threadsim cast` write, and what they make of an agent.

The user profiles of OASIS, another forum simulator, are read as cards too.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Self, TypeAlias

import yaml
from pydantic import BeforeValidator, Field, model_validator

from agents.draws import draws
from agents.persona import Example, Lore, Persona, State, Style
from agents.persona import traits as big_five
from agents.persona.cast import Cast, agent_id
from agents.persona.traits import MARKERS, Level, Trait
from agents.settings.mind import MindSettings
from agents.settings.population import PopulationSettings, Position
from storage.config.base import Count, Positive, Settings, Text, Texts
from storage.config.files import read_list, refuse_mistakes, validate
from storage.errors import InputError
from storage.files import replacing

_OASIS_KEYS = frozenset({"username", "realname", "bio", "persona", "interested_topics"})
_OASIS_SENTENCES = {
    "persona": ("learned", "This describes you: {}"),
    "bio": ("learned", 'Your profile says: "{}"'),
    "interested_topics": ("learned", "You are interested in: {}."),
    "mbti": ("innate", "Your Myers-Briggs type is {}."),
    "country": ("circumstances", "Your country is {}."),
    "profession": ("circumstances", "Your line of work is {}."),
}
_OASIS_LABELS = ("gender", "mbti", "country", "profession")

FORMAT_VERSION = 1

_Scale: TypeAlias = Annotated[float, Field(ge=0, le=10)]

_PROFILE_PARTS = {
    "personality": ("name", "innate", "learned", "circumstances"),
    "memory": ("lore",),
    "style": ("style", "habits"),
}


def _levels(given: Any) -> Any:
    """Let scores stand for levels."""
    if not isinstance(given, dict):
        return given
    levels: dict[Any, Any] = {}
    for trait, value in given.items():
        if isinstance(value, int | float) and not isinstance(value, bool):
            if not big_five.LOWEST <= value <= big_five.HIGHEST:
                raise ValueError(f"{trait} is {value}, and scores run from 1 to 7")
            if level := big_five.level_of(value):
                levels[trait] = level
        else:
            levels[trait] = " ".join(value.lower().split()) if isinstance(value, str) else value
    return levels


class Baseline(Settings):
    """The state that an agent starts in and relaxes toward."""

    affect: _Scale = 5
    """0 is miserable, 10 elated."""
    meaning: _Scale = 5
    """0 is pointless, 10 full of purpose."""
    strain: _Scale = 5
    """0 is at ease, 10 overwhelmed."""


class Card(Settings):
    """One persona. Write sentences in the second person, in any language."""

    id: Text | None = None
    """What networks and groups can call it. It reaches no prompt."""
    name: Text | None = None
    """What the persona is called."""
    gender: Text | None = None
    """In any words."""
    age: Count | None = None
    """In years."""
    big_five: Annotated[dict[Trait, Level], BeforeValidator(_levels)] = {}
    """The traits to play, each with a level such as `very high`, or a score from 1 to 7."""
    descriptors: dict[Trait, Texts] = {}
    """Adjectives for each trait of `big_five`. Default: three of its markers."""
    experience: Text | None = None
    """A sentence about the persona's life. It joins the learned traits."""
    innate: Texts = ()
    """L layer: temperament."""
    learned: Texts = ()
    """L layer: beliefs, skills and values."""
    circumstances: Texts = ()
    """L layer: the present situation."""
    habits: Texts = ()
    """How the persona writes."""
    traits: dict[Text, Text] = {}
    """Labels to group results by, such as `{role: nurse}`. They reach no prompt."""
    beliefs: dict[Text, Position] = {}
    """Where it starts on a scenario's claims, such as `{homework: 80}`, from 0 (against) to 100 (for)."""
    baseline: Baseline = Baseline()
    activity: Positive = 1
    """How often it takes a turn in a forum, relative to the others."""
    reactivity: Annotated[float, Field(ge=0)] = 1
    """How strongly events move it under the lexical appraiser."""
    style: Style | None = None
    """How a character speaks. `threadsim cast --character` fills it from a text."""
    memory: Lore | None = None
    """What a character knows."""

    @model_validator(mode="after")
    def _descriptors_fit(self) -> Self:
        for trait, level in self.big_five.items():
            contrary = MARKERS[trait, "low" if big_five.pole_of(level) == "high" else "high"]
            for word in self.descriptors.get(trait, ()):
                if word in contrary:
                    raise ValueError(f"'{word}' contradicts {level} {trait}. Change or delete its descriptors")
        return self

    def personality(self) -> tuple[str, ...]:
        """Return one sentence for each of the card's Big Five traits."""
        return tuple(big_five.described(t, level, self._descriptors(t)) for t, level in self.big_five.items())

    def persona(self, identifier: str, source: str = "cards") -> Persona:
        """Return the agent that the card describes."""
        age = (f"You are {self.age} years old.",) if self.age else ()
        gender = (f"Your gender is {self.gender}.",) if self.gender else ()
        # Its utterances are its history, so that every voice can draw on them.
        said = enumerate(self.style.utterances if self.style else ())
        return Persona(
            identifier,
            source,
            source_id=self.id,
            name=self.name,
            innate=(*self.personality(), *self.innate),
            learned=(*([self.experience] if self.experience else ()), *self.learned),
            circumstances=(*age, *gender, *self.circumstances),
            habits=self.habits,
            traits=(*big_five.labels(self.big_five), *(f"{name}={level}" for name, level in self.traits.items())),
            beliefs=self.beliefs,
            activity=self.activity,
            reactivity=self.reactivity,
            baseline=State(self.baseline.affect, self.baseline.meaning, self.baseline.strain),
            history=tuple(Example(f"u{number}", "A conversation", u.answers, u.text) for number, u in said),
            style=self.style,
            lore=self.memory,
        )

    def _descriptors(self, trait: Trait) -> Sequence[str]:
        if trait in self.descriptors:
            return self.descriptors[trait]
        return big_five.descriptors(trait, self.big_five[trait], draws(0, self.name or "", 0, trait))


class CardFile(Settings):
    """A file of persona cards."""

    format_version: Count = FORMAT_VERSION
    """The version of this format."""
    cards: Annotated[list[Any], Field(min_length=1)]
    """The cards. The first becomes agent `a0`."""


def cast_cards(settings: PopulationSettings) -> Cast:
    """Cast the cards of the scenario's files, in order. A smaller population has the first ones."""
    cards = [card for path in settings.cards for card in read_cards(path)][: settings.size]
    return Cast([card.persona(agent_id(number)) for number, card in enumerate(cards)], settings.size, settings.seed)


def read_cards(path: Path) -> list[Card]:
    """Read a file of cards, or of OASIS's users. An `InputError` has a line for each mistake, which names the card."""
    listed = read_list(path, CardFile, "cards", newest=FORMAT_VERSION, entry="one `- name: ...` for each persona")
    cards, mistakes = [], []
    for number, given in enumerate(listed, 1):
        if isinstance(given, dict) and len(_OASIS_KEYS & given.keys()) > 1:  # One alone is likelier a card's mistake.
            given = _oasis_card(given)
        name = f" ({given['name']})" if isinstance(given, dict) and given.get("name") else ""
        try:
            cards.append(validate(Card, given, f"{path}, card {number}{name}", path.parent))
        except InputError as error:
            mistakes.append(error)
    refuse_mistakes(mistakes, "cards")
    return cards


def write_cards(path: Path, cards: Sequence[Card]) -> None:
    """Write a file of cards, all or nothing. Keys at their default are left out."""
    listed = [card.model_dump(mode="json", exclude_defaults=True) for card in cards]
    data = {"format_version": FORMAT_VERSION, "cards": listed}
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as scratch:
        text = yaml.safe_dump(data, allow_unicode=True, sort_keys=False, default_flow_style=None, width=200)
        scratch.write_text(text, encoding="utf-8")


def with_lent_parts(cast: Cast, mind: MindSettings) -> Cast:
    """Return the cast with the parts that `mind.ttm` names in place of each agent's own."""
    lent: dict[str, Any] = {}
    for part, fields in _PROFILE_PARTS.items():
        if mind.voice == "ttm" and (path := getattr(mind.ttm, part)):
            card, *others = read_cards(path)
            if others:
                raise InputError(f"mind.ttm.{part}: {path} holds {1 + len(others)} cards. Name a file with one.")
            if part != "personality" and getattr(card, part) is None:
                raise InputError(f"mind.ttm.{part}: {path} has no `{part}`. Make it with `threadsim cast --character`.")
            lender = card.persona("lender")
            lent |= {field: getattr(lender, field) for field in fields}
    return cast.recast([replace(persona, **lent) for persona in cast.originals]) if lent else cast


def _oasis_card(user: dict[str, Any]) -> dict[str, Any]:
    """Return the keys of the card that a profile describes."""
    user = {key: ", ".join(map(str, value)) if isinstance(value, list) else value for key, value in user.items()}
    user = {key: value for key, value in user.items() if value is not None and str(value).strip()}
    card: dict[str, Any] = {"id": user.get("username"), "name": user.get("realname")}
    card |= {"age": user.get("age"), "gender": user.get("gender")}
    card["traits"] = {key: user[key] for key in _OASIS_LABELS if key in user}
    for key, (layer, sentence) in _OASIS_SENTENCES.items():
        if key in user:
            card.setdefault(layer, []).append(sentence.format(user[key]))
    return card
