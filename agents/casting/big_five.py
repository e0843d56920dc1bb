"""Casts people from Big Five scores, which are read from a user's table or sampled from published norms.

Their names and lives are invented: composed from lists, or on request written by a model.
"""

import logging
import re
from collections.abc import Mapping
from random import Random
from typing import Any, TypeAlias

import numpy as np

from agents.casting.cards import Baseline, Card
from agents.draws import digest, draws
from agents.models import Message
from agents.models.asking import ATTEMPTS, Failure, Question, ask, is_local, write_anew
from agents.models.caller import Caller
from agents.persona.cast import Cast, agent_id
from agents.persona.traits import HIGHEST, LOWEST, TRAITS, Level, Trait, descriptors, level_of, pole_of, steps
from agents.prompts.builder import worked_examples
from agents.services import Services
from agents.settings.population import PopulationSettings
from storage.errors import InputError
from storage.inputs.user_tables import UserRow, UserTable, read_table
from storage.journal import Outcome

Scores: TypeAlias = dict[Trait, float]

# In the order of TRAITS. docs/populations.md gives the sources.
MEANS = (5.38, 5.40, 4.44, 5.23, 3.17)
DEVIATIONS = (1.07, 1.32, 1.45, 1.11, 1.42)
CORRELATIONS = (
    (1.00, 0.14, 0.31, 0.14, -0.12),
    (0.14, 1.00, 0.21, 0.31, -0.32),
    (0.31, 0.21, 1.00, 0.18, -0.26),
    (0.14, 0.31, 0.18, 1.00, -0.26),
    (-0.12, -0.32, -0.26, -0.26, 1.00),
)

# A trait's long spellings may stand anywhere in a column's name. Its short ones must be all of it, but for `_FRILL`.
_SPELLINGS: tuple[tuple[Trait, bool, str, str], ...] = (
    ("openness", False, "open+es|open_?minded|intellect", "o|op[en]?|open|imagination"),
    ("conscientiousness", False, "cons?c?ien[tc]i?o?u", "c|co|con|cons|consc|csn"),
    ("extraversion", False, "extr[ao]ver", "e|ex|ext|extra|extr"),
    ("extraversion", True, "introver", "introversion"),
    ("agreeableness", False, "agg?ree?abl", "a|ag|agr|agre|agree"),
    ("neuroticism", False, "neuroti|negative_?emotion|instabil", "n|ne|neu|neur|neuro"),
    ("neuroticism", True, "(?<!in)stabil", "es|est|ems|sta|stab"),
)
_FRILL = re.compile(r"(?<![a-z])(big_?(5|five)|b5|bfi_?\d*|tipi|ipip|neo|ocean|personality|trait|score|mean|total)")
_ENOUGH_TO_TELL_THE_SCALE = 25

_SAMPLED = 100
MOST_SAMPLED = 10_000
"""Beyond this many, further agents reuse a sampled person, which costs a few numbers each."""

_TRAITS_IN_DIALOGUES = 2

_AGES = range(18, 76)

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

# Left to themselves, models give nearly everyone a happy life.
_FORTUNES = ("a success", "a setback", "an everyday matter")
_LINE = re.compile(r"([^,\n]+), *(female|male|non-binary), *(\d\d)\W+([^\n]+)", re.IGNORECASE)
_QUESTIONS = {
    "name": Question("A first name.", max_tokens=8),
    "gender": Question("The gender.", ("female", "male", "non-binary")),
    "age": Question("The age.", tuple(map(str, _AGES[1::3]))),
    "experience": Question("The experience.", max_tokens=80),
}
_LONGEST_NAME = 40

log = logging.getLogger("threadsim")


def cast_big_five(settings: PopulationSettings, *, dialogue: bool = False) -> Cast:
    """Cast the people of a table of scores, or sampled ones."""
    cards = big_five_cards(settings, dialogue=dialogue)
    return Cast([card.persona(agent_id(n), "big_five") for n, card in enumerate(cards)], settings.size, settings.seed)


def big_five_cards(settings: PopulationSettings, *, dialogue: bool = False) -> list[Card]:
    """Return a card for each person. A population that is smaller than the table is a seeded sample of its rows."""
    if settings.scores:
        people = read_scores(settings)
    else:
        people = sample_scores(min(settings.size or _SAMPLED, MOST_SAMPLED), settings.seed)
    rows = sorted(sorted(range(len(people)), key=lambda row: digest(settings.seed, row))[: settings.size])
    played = settings.traits_per_card or (_TRAITS_IN_DIALOGUES if dialogue else len(TRAITS))
    return [_card(people[row], played, settings.seed, row) for row in rows]


def _card(scores: Scores, played: int, seed: int, row: int) -> Card:
    draw = draws(seed, agent_id(row), 0, "card")
    marked = {trait: level for trait in TRAITS if trait in scores and (level := level_of(scores[trait]))}
    chosen = draw.sample(list(marked), min(played, len(marked)))
    levels = {trait: level for trait, level in marked.items() if trait in chosen}
    words = {trait: descriptors(trait, level, draw) for trait, level in levels.items()}
    # Extraverts post more and feel better; neurotic people feel worse and react more. The sizes are assumptions.
    outgoing, uneasy = steps(levels.get("extraversion")), steps(levels.get("neuroticism"))
    return Card(
        **_compose_life(levels, draw),
        big_five=levels,
        descriptors=words,
        activity=round(1.25**outgoing, 2),
        reactivity=round(1 + 0.15 * uneasy, 2),
        baseline=Baseline(affect=round(5 + 0.2 * (outgoing - uneasy), 1), strain=round(5 + 0.3 * uneasy, 1)),
    )


def _compose_life(levels: Mapping[Trait, Level], draw: Random) -> dict[str, Any]:
    """Return a name, a gender, an age, and an experience that follows from the two strongest traits."""
    gender = draw.choice(list(_NAMES))
    name = draw.choice(_NAMES[gender].split())
    job = draw.choice(_JOBS.split(", "))
    strongest = sorted(levels, key=lambda trait: (-abs(steps(levels[trait])), draw.random()))[:2]
    events = [f"you {draw.choice(_EVENTS[trait, pole_of(levels[trait])])}" for trait in strongest]
    experience = ", and ".join([f"You are {job}", *events])
    return {"name": name, "gender": gender, "age": draw.choice(_AGES), "experience": f"{experience}."}


def sample_scores(count: int, seed: int) -> list[Scores]:
    """Draw people from a normal distribution that is clipped to the scale. A larger sample starts with a smaller."""
    noise = np.random.default_rng(digest(seed, "scores")).standard_normal((count, len(TRAITS)))
    scores = np.array(MEANS) + noise @ np.linalg.cholesky(np.array(CORRELATIONS)).T * np.array(DEVIATIONS)
    return [dict(zip(TRAITS, row, strict=True)) for row in scores.clip(LOWEST, HIGHEST).tolist()]


def read_scores(settings: PopulationSettings) -> list[Scores]:
    """Read one person from each row, on the scale from 1 to 7. Missing scores are left out, and counted in the log."""
    assert settings.scores
    usual = (*TRAITS, *(f"personality_{trait}" for trait in TRAITS), "stability", *"ocean")
    table = read_table(settings.scores, (*usual, *settings.columns.values()))
    columns = _columns(table, {name: table.column(column) for name, column in settings.columns.items()})
    names = [name for name, _ in columns.values()]
    table = table.emptied(settings.missing_in(table.columns), names)
    people = [_person(row, columns, settings.scale or (LOWEST, HIGHEST)) for row in table.rows]
    given = [score for row in table.rows for name in names if (score := row.number(name)) is not None]
    if not given:
        raise InputError(f"{table.source} holds no score: every cell of {', '.join(names)} is missing.")
    # Scores from 1 to 5 fit the default scale, and would be cast as a population of misanthropes.
    if not settings.scale and len(given) >= _ENOUGH_TO_TELL_THE_SCALE and max(given) <= 5:
        raise InputError(
            f"{table.source} has no score above 5, so its scale may not be 1 to 7. "
            "State it, with `population.scale: [1, 5]` or `--scale 1 5`."
        )
    if {} in people:
        log.warning("%s: rows without any score cast no one: %s.", table.source, f"{people.count({}):,}")
    return [person for person in people if person]


def _columns(table: UserTable, given: Mapping[str, str]) -> dict[Trait, tuple[str, bool]]:
    """Return each trait's column, and whether its scores are reversed."""
    found = {trait: (given[trait], False) for trait in TRAITS if trait in given}
    if "stability" in given:
        found["neuroticism"] = (given["stability"], True)
    for trait, reverse, long, short in _SPELLINGS:
        names = [name for name in table.columns if re.search(long, name)] or [
            name for name in table.columns if re.fullmatch(short, _FRILL.sub("", name).strip("_"))
        ]
        if len(names) > 1 and trait not in found:
            raise InputError(
                f"{table.source} has several columns for {trait}: {', '.join(names)}. "
                f"Name the one with the whole score in population.columns, or with --column {trait}=NAME."
            )
        if names:
            found.setdefault(trait, (names[0], reverse))
    if not found:
        raise InputError(
            f"{table.source} has no column of Big Five scores. It has: {', '.join(table.columns[:12])}. "
            "Say which hold them in population.columns, or as in --column extraversion=NAME."
        )
    if absent := [trait for trait in TRAITS if trait not in found]:
        log.warning("%s has no column for %s, so no persona plays that.", table.source, " or ".join(absent))
    return found


def _person(row: UserRow, columns: Mapping[Trait, tuple[str, bool]], scale: tuple[float, float]) -> Scores:
    low, high = scale
    scores = {}
    for trait, (column, reverse) in columns.items():
        if (given := row.number(column)) is None:
            continue
        if not low <= given <= high:
            raise row.error(
                f"{column} is {row[column]}, off the scale from {low:g} to {high:g}. Mend the row, list the "
                "code in population.missing, or state the table's scale with population.scale or --scale."
            )
        share = (given - low) / (high - low)
        scores[trait] = LOWEST + (HIGHEST - LOWEST) * (1 - share if reverse else share)
    return scores


async def write_life(card: Card, services: Services, caller: Caller) -> Card | Failure:
    """Return a card with the model's life in place of the composed one. Ask again if the answer is no life."""
    fortune = caller.draws("fortune").choice(_FORTUNES)
    request = services.prompts.render("role_card", personality=card.personality(), fortune=fortune)
    for attempt in range(ATTEMPTS):
        life = await _life(services, caller.fork(f"again{attempt}") if attempt else caller, request)
        if isinstance(life, Failure):
            return life
        if life and 0 < len(life["name"]) <= _LONGEST_NAME and int(life["age"]) in _AGES and life["experience"]:
            return card.model_copy(update={**life, "age": int(life["age"])})
    return Failure(Outcome.MALFORMED)


async def _life(services: Services, caller: Caller, request: str) -> dict[str, str] | Failure:
    """A local model writes one line. Asked one at a time, its four answers would know nothing of each other."""
    if not is_local(caller, "writer"):
        replies = await ask(caller, "writer", "card", request, _QUESTIONS)
        return replies if isinstance(replies, Failure) else {name: reply.text for name, reply in replies.items()}
    examples = worked_examples(
        services.prompts,
        "role_card_examples",
        lambda given: services.prompts.render("role_card", personality=[given], fortune="true to life"),
    )
    messages = [*examples, Message(role="user", content=request)]
    text = await write_anew(caller, "writer", "card", messages, unlike=" ".join(m["content"] for m in messages))
    if isinstance(text, Failure):
        return text
    found = _LINE.match(text)
    return dict(zip(_QUESTIONS, map(str.strip, found.groups()), strict=True)) if found else {}
