"""Names, ages and experiences for role cards that no model writes. All are invented."""

from collections.abc import Mapping
from random import Random

from agents.casting.traits import Level, Trait, pole_of, steps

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
