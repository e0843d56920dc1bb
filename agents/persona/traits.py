"""The Big Five: how a score becomes a level, and a level becomes words."""

import math
from collections.abc import Iterable, Mapping, Sequence
from random import Random
from typing import Literal, TypeAlias, get_args

Trait: TypeAlias = Literal["openness", "conscientiousness", "extraversion", "agreeableness", "neuroticism"]
Level: TypeAlias = Literal["extremely low", "very low", "a bit low", "a bit high", "very high", "extremely high"]

TRAITS: tuple[Trait, ...] = get_args(Trait)
LEVELS: tuple[Level, ...] = get_args(Level)
LOWEST, MIDDLE, HIGHEST = 1, 4, 7

# Goldberg's (1992) marker pairs, low then high, as extended by Safdari et al. (2023) and listed in PsyPlay's table 19.
_PAIRS: dict[Trait, str] = {
    "openness": "unimaginative/imaginative, uncreative/creative, artistically unappreciative/artistically "
    "appreciative, unaesthetic/aesthetic, unreflective/reflective, emotionally closed/emotionally aware, "
    "uninquisitive/curious, predictable/spontaneous, unintelligent/intelligent, unanalytical/analytical, "
    "unsophisticated/sophisticated, socially conservative/socially progressive",
    "conscientiousness": "unsure/self-efficacious, messy/orderly, irresponsible/responsible, lazy/hardworking, "
    "undisciplined/self-disciplined, impractical/practical, extravagant/thrifty, disorganized/organized, "
    "negligent/conscientious, careless/thorough",
    "extraversion": "unfriendly/friendly, introverted/extraverted, silent/talkative, timid/bold, "
    "unassertive/assertive, inactive/active, unenergetic/energetic, unadventurous/adventurous and daring, "
    "gloomy/cheerful",
    "agreeableness": "distrustful/trustful, immoral/moral, dishonest/honest, unkind/kind, stingy/generous, "
    "unaltruistic/altruistic, uncooperative/cooperative, self-important/humble, unsympathetic/sympathetic, "
    "selfish/unselfish, disagreeable/agreeable",
    "neuroticism": "relaxed/tense, at ease/nervous, easygoing/anxious, calm/angry, patient/irritable, "
    "happy/depressed, unselfconscious/self-conscious, level-headed/impulsive, contented/discontented, "
    "emotionally stable/emotionally unstable",
}
MARKERS: dict[tuple[Trait, str], tuple[str, ...]] = {
    (trait, pole): tuple(pair.split("/")[side] for pair in pairs.split(", "))
    for trait, pairs in _PAIRS.items()
    for side, pole in enumerate(("low", "high"))
}
"""The adjectives of each trait and pole."""


def level_of(score: float) -> Level | None:
    """Return the level of a score from 1 to 7; None for the middle, which is not played.

    Scores round to the nearest half. A tie goes away from the middle, so that a reversed score mirrors its level.
    """
    halves = math.floor(round(abs(score - MIDDLE) * 2, 6) + 0.5)
    if not halves:
        return None
    degree = (halves - 1) // 2
    return LEVELS[3 + degree] if score > MIDDLE else LEVELS[2 - degree]


def pole_of(level: str) -> str:
    """Return `high` or `low`."""
    return level.rpartition(" ")[2]


def degree_of(level: str) -> str:
    """Return `a bit`, `very` or `extremely`."""
    return level.rpartition(" ")[0]


def is_positive(trait: str, pole: str) -> bool:
    """Tell whether a pole is the socially desirable one: high, except in neuroticism."""
    return (pole == "high") != (trait == "neuroticism")


def steps(level: Level | None) -> int:
    """Return a level's distance from the middle, -3 to 3."""
    return 0 if level is None else (-3, -2, -1, 1, 2, 3)[LEVELS.index(level)]


def descriptors(trait: Trait, level: Level, draw: Random) -> tuple[str, ...]:
    """Draw three of the markers of a level's pole."""
    return tuple(draw.sample(MARKERS[trait, pole_of(level)], 3))


def described(trait: Trait, level: Level, adjectives: Sequence[str]) -> str:
    """Return the sentence of the L layer for one trait."""
    words = f": {degree_of(level)} {', '.join(adjectives)}" if adjectives else ""
    return f"You are {level} in {trait}{words}."


def labels(levels: Mapping[Trait, Level]) -> tuple[str, ...]:
    """Return `Persona.traits`: each trait's pole, which makes large groups, and its level."""
    return tuple(
        label for trait, level in levels.items() for label in (f"{trait}={pole_of(level)}", f"{trait}_level={level}")
    )


def assigned(given: Iterable[str]) -> dict[Trait, Level]:
    """Read the levels back from `Persona.traits`."""
    found = set(given)
    return {trait: level for trait in TRAITS for level in LEVELS if f"{trait}_level={level}" in found}
