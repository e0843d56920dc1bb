"""Reads an experiment that people took: who they were, what each read and was asked, and what each answered."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from agents.casting.table import table_personas
from agents.casting.template import PersonaTemplate, is_missing
from agents.draws import digest
from agents.persona import Persona
from agents.settings.population import PopulationSettings
from sim.scenario.replication import ReplicationSettings
from sim.studies.replication.materials import Materials
from storage.errors import InputError, suggest
from storage.inputs.user_tables import UserRow, UserTable


@dataclass(frozen=True)
class Participant:
    """One person. Only `persona`, `text` and `asked` go to a model."""

    persona: Persona
    condition: str
    block: str | None
    message: str | None
    text: str | None
    asked: str
    value: float


@dataclass(frozen=True)
class Experiment:
    """The participants who have an outcome."""

    participants: Sequence[Participant]
    control: str
    unanswered: int

    def sample(self, size: int | None, seed: int) -> list[Participant]:
        """Draw from each condition in turn. A larger sample begins with a smaller one."""
        drawn: Counter[str] = Counter()
        turns = []
        for one in sorted(self.participants, key=lambda one: digest(seed, one.persona.agent_id)):
            drawn[one.condition] += 1
            turns.append((drawn[one.condition], one))
        return [one for _, one in sorted(turns, key=lambda turn: turn[0])[:size]]

    def controls(self) -> Mapping[str | None, list[Participant]]:
        """Return the controls of each block."""
        found = defaultdict(list)
        for one in self.participants:
            if one.condition == self.control:
                found[one.block].append(one)
        return found


def read_experiment(population: PopulationSettings, settings: ReplicationSettings) -> Experiment:
    """Read the tables, and refuse what would spoil the comparison."""
    _check_population(population)
    table, personas = table_personas(population, {})
    design = _design_columns(table, settings)
    _check_blind(table, population, settings)
    spellings = {row[settings.condition].lower(): row[settings.condition] for row in reversed(table.rows)}
    if (control := spellings.get(settings.control.lower())) is None:
        hint = suggest(settings.control, spellings.values())
        raise InputError(f"replication.control: nobody in {table.source} is in '{settings.control}'. {hint}")
    materials, participants = Materials(settings), []
    for row, persona in zip(table.rows, personas, strict=True):
        if (value := _outcome(row, settings)) is None:
            continue
        for column in filter(None, (settings.condition, settings.block)):
            if not row[column]:
                raise row.error(f"{column} is empty. Fill it in, or leave the row out with population.where.")
        condition, block = spellings[row[settings.condition].lower()], row[settings.block] or None
        traits = tuple(trait for trait in persona.traits if trait.partition("=")[0] not in design)
        read = materials.read_by(row, needed=condition != control)
        participants.append(
            Participant(replace(persona, traits=traits), condition, block, *read, materials.asked_of(row), value)
        )
    experiment = Experiment(participants, control, len(personas) - len(participants))
    _check_comparable(experiment, table.source)
    return experiment


def _check_population(population: PopulationSettings) -> None:
    if population.source != "table":
        raise InputError("population.table: is missing. A replication needs a table with a row for each participant.")
    if population.weight:
        raise InputError("population.weight: a replication counts each participant once. Leave it out.")


def _design_columns(table: UserTable, settings: ReplicationSettings) -> set[str]:
    """Return the columns that are no part of a participant's background."""

    def found() -> Iterator[str]:
        for key in ("condition", "outcome", "message", "block"):
            try:
                yield from [table.column(name)] if (name := getattr(settings, key)) else []
            except InputError as error:
                raise InputError(f"replication.{key}: {error}") from None

    return set(found())


def _check_blind(table: UserTable, population: PopulationSettings, settings: ReplicationSettings) -> None:
    """Refuse a persona that holds the outcome or the condition, or a copy of either under another name."""
    assert population.persona
    for key in ("outcome", "condition"):
        hidden = table.column(getattr(settings, key))
        for column in PersonaTemplate(population.persona).columns:
            if all(row[column] == row[hidden] for row in table.rows):
                raise InputError(
                    f"population.persona: '{column}' holds the {key}, which no agent may be told. Leave it out."
                )


def _outcome(row: UserRow, settings: ReplicationSettings) -> float | None:
    cell, options = row[settings.outcome], [option.lower() for option in settings.options]
    if cell.lower() in options:
        return settings.on_scale(options.index(cell.lower()) / (len(options) - 1))
    if is_missing(cell):
        return None
    try:
        value = row.number(settings.outcome)
    except InputError as error:
        raise InputError(f"{error} If the answers are words, list them in order in replication.options.") from None
    low, high = sorted(settings.ends)
    if value is not None and not low <= value <= high:
        raise row.error(
            f"{settings.outcome} is {value:g}, off the scale from {low:g} to {high:g}. "
            "Leave the cell empty if the answer is missing, or mend replication.scale."
        )
    return value


def _check_comparable(experiment: Experiment, source: str) -> None:
    controls = experiment.controls()
    treated = [one for one in experiment.participants if one.condition != experiment.control]
    if not treated:
        raise InputError(f"{source}: nobody outside the control has an outcome, so there is nothing to compare.")
    for block in dict.fromkeys(one.block for one in treated):
        if len(controls[block]) < 2:
            where, mend = (f" in '{block}'", " Leave that block out with population.where.") if block else ("", "")
            raise InputError(f"{source}: fewer than two controls{where} have an outcome.{mend}")
