"""Casts people from their Big Five scores, with no model call."""

from agents.casting.cards import Card
from agents.casting.cast import Cast, agent_id
from agents.casting.lives import compose_life
from agents.casting.scores import Scores, read_scores, sample_scores
from agents.casting.traits import TRAITS, Level, Trait, descriptors, level_of, steps
from agents.draws import digest, draws
from agents.settings.population import PopulationSettings

SAMPLED = 100
MOST_SAMPLED = 10_000
"""Beyond this many, further agents reuse a sampled person, which costs a few numbers each."""

_TRAITS_IN_DIALOGUES = 2


def cast_big_five(settings: PopulationSettings, *, dialogue: bool = False) -> Cast:
    """Cast the people of a table of scores, or sampled ones."""
    cards = big_five_cards(settings, dialogue=dialogue)
    return Cast([card.persona(agent_id(n), "big_five") for n, card in enumerate(cards)], settings.size, settings.seed)


def big_five_cards(settings: PopulationSettings, *, dialogue: bool = False) -> list[Card]:
    """Return a card for each person. A population that is smaller than the table is a seeded sample of its rows."""
    if settings.scores:
        people = read_scores(settings.scores, settings.scale)
    else:
        people = sample_scores(min(settings.size or SAMPLED, MOST_SAMPLED), settings.seed)
    rows = sorted(sorted(range(len(people)), key=lambda row: digest(settings.seed, row))[: settings.size])
    played = settings.traits_per_card or (_TRAITS_IN_DIALOGUES if dialogue else len(TRAITS))
    return [_card(people[row], played, settings.seed, row) for row in rows]


def _card(scores: Scores, played: int, seed: int, row: int) -> Card:
    draw = draws(seed, agent_id(row), 0, "card")
    marked = {trait: level for trait in TRAITS if trait in scores and (level := level_of(scores[trait]))}
    chosen = draw.sample(list(marked), min(played, len(marked)))
    levels = {trait: level for trait, level in marked.items() if trait in chosen}
    words = {trait: descriptors(trait, level, draw) for trait, level in levels.items()}
    return Card.model_validate(
        {**compose_life(levels, draw), "big_five": levels, "descriptors": words, **_temper(levels)}
    )


def _temper(levels: dict[Trait, Level]) -> dict[str, object]:
    """Extraverts post more and feel better; neurotic people feel worse and react more. The sizes are assumptions."""
    outgoing, uneasy = steps(levels.get("extraversion")), steps(levels.get("neuroticism"))
    return {
        "activity": round(1.25**outgoing, 2),
        "reactivity": round(1 + 0.15 * uneasy, 2),
        "baseline": {"affect": round(5 + 0.2 * (outgoing - uneasy), 1), "strain": round(5 + 0.3 * uneasy, 1)},
    }
