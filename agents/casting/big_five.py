"""Casts people from their Big Five scores, with no model call. Their names and lives are invented."""

from collections.abc import Mapping
from random import Random

from agents.casting.cards import Card
from agents.casting.scores import Scores, read_scores, sample_scores
from agents.draws import digest, draws
from agents.persona.cast import Cast, agent_id
from agents.persona.traits import TRAITS, Level, Trait, descriptors, level_of, pole_of, steps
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


AGES = range(18, 76)

_NAMES = {
    "female": "Ada Amara Anika Bea Carmen Chloe Dalia Edith Elena Farah Freya Grace Hana Ines Iris Joy Keiko Lara "
    "Leila Lucy Maya Mei Nadia Nora Olga Priya Rosa Ruth Sana Sofia Tess Uma Vera Wendy Yara Zoe",
    "male": "Aaron Amir Arjun Ben Bruno Carlos Colin Dev Diego Emil Felix George Hassan Hugo Ivan Jonas Kenji Kofi "
    "Leo Luca Marek Milo Nils Omar Oscar Pavel Rafael Ravi Samuel Simon Theo Tomas Victor Wei Yusuf Zane",
}
_JOBS = (
    "a nurse, a bus driver, a teacher, a cook, an accountant, a programmer, a shop assistant, an electrician, "
    "a librarian, a farmer, a cleaner, a lawyer, a mechanic, a designer, a care worker, a postal worker, a chemist, "
    "a hairdresser, a builder, a translator, a receptionist, a musician, a bank clerk, a gardener"
)
# For each pole, things that went well and things that did not.
_EVENTS: dict[tuple[Trait, str], tuple[str, ...]] = {
    ("openness", "high"): (
        "taught yourself three languages for fun",
        "spent your savings on an art project that nobody saw",
        "keep changing course to try something new",
    ),
    ("openness", "low"): (
        "have taken the same holiday for years",
        "were passed over for refusing new methods",
        "are trusted for doing things the old way",
    ),
    ("conscientiousness", "high"): (
        "have never missed a deadline",
        "wore yourself out checking everything twice",
        "paid off your debts by a strict plan",
    ),
    ("conscientiousness", "low"): (
        "lost your last job for turning up late",
        "have a drawer full of unopened bills",
        "get by happily without ever making plans",
    ),
    ("extraversion", "high"): (
        "host a party nearly every month",
        "once talked your way out of a promotion",
        "know everyone in your street",
    ),
    ("extraversion", "low"): (
        "spend your evenings contentedly alone",
        "lost touch with your friends by never calling",
        "go unnoticed at every meeting",
    ),
    ("agreeableness", "high"): (
        "nursed a neighbour through a long illness",
        "lent money that you never got back",
        "are the one who settles the family's quarrels",
    ),
    ("agreeableness", "low"): (
        "fell out with your family over money",
        "won a long feud with your landlord",
        "have driven away two business partners",
    ),
    ("neuroticism", "high"): (
        "lie awake most nights over small mistakes",
        "walked out of an interview in a panic",
        "once averted a disaster by fearing the worst",
    ),
    ("neuroticism", "low"): (
        "kept your head when your home was flooded",
        "shrugged off being laid off",
        "are the one whom people call in a crisis",
    ),
}


def compose_life(levels: Mapping[Trait, Level], draw: Random) -> dict[str, str | int]:
    """Return a name, a gender, an age, and an experience that follows from the two strongest traits."""
    gender = draw.choice(list(_NAMES))
    life: dict[str, str | int] = {"name": draw.choice(_NAMES[gender].split()), "gender": gender}
    job = draw.choice(_JOBS.split(", "))
    strongest = sorted(levels, key=lambda trait: (-abs(steps(levels[trait])), draw.random()))[:2]
    events = [f"you {draw.choice(_EVENTS[trait, pole_of(levels[trait])])}" for trait in strongest]
    return life | {"age": draw.choice(AGES), "experience": f"{', and '.join([f'You are {job}', *events])}."}
