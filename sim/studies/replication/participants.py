"""Reads an experiment that people took: who they were, what each read and was asked, and what each answered."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product

from agents.casting.table import PersonaTemplate, on_scale, table_personas
from agents.draws import digest
from agents.persona import Persona
from agents.settings.population import PopulationSettings
from sim.studies.replication import ReplicationSettings
from storage.errors import InputError, suggest
from storage.inputs.user_tables import UserRow, UserTable, read_table

_ENOUGH_TO_TELL_THE_SCALE = 20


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
    if not (population.table and population.persona):
        raise InputError("population.table: is missing. A replication needs a table with a row for each participant.")
    table, personas = table_personas(population, {}, settings.outcome)
    design = _design_columns(table, PersonaTemplate(population.persona).columns, settings)
    spellings = {row[settings.condition].lower(): row[settings.condition] for row in reversed(table.rows)}
    if (control := spellings.get(settings.control.lower())) is None:
        hint = suggest(settings.control, spellings.values())
        raise InputError(f"replication.control: nobody in {table.source} is in '{settings.control}'. {hint}")
    materials, participants = _Materials(settings), []
    for row, persona, value in zip(table.rows, personas, _outcomes(table, settings), strict=True):
        if persona.weight == 0 or value is None:
            continue
        for column in filter(None, (settings.condition, settings.block)):
            if not row[column]:
                raise row.error(f"{column} is empty. Fill it in, or leave the row out with population.where.")
        condition, block = spellings[row[settings.condition].lower()], row[settings.block] or None
        traits = tuple(trait for trait in persona.traits if trait.partition("=")[0] not in design)
        read = materials.of(row, treated=condition != control)
        participants.append(Participant(replace(persona, traits=traits), condition, block, *read, value))
    experiment = Experiment(participants, control, sum(persona.weight != 0 for persona in personas) - len(participants))
    _check_comparable(experiment, table.source)
    return experiment


def _design_columns(table: UserTable, told: Sequence[str], settings: ReplicationSettings) -> set[str]:
    """Return the columns that are no part of a participant's background.

    Refuse a persona that is `told` the outcome or the condition, or a copy of either under another name.
    """
    columns = {}
    for key in ("condition", "outcome", "message", "block"):
        if name := getattr(settings, key):
            try:
                columns[key] = table.column(name)
            except InputError as error:
                raise InputError(f"replication.{key}: {error}") from None
    for key, column in product(("outcome", "condition"), told):
        if all(row[column] == row[columns[key]] for row in table.rows):
            raise InputError(
                f"population.persona: '{column}' holds the {key}, which no agent may be told. Leave it out."
            )
    return set(columns.values())


def _outcomes(table: UserTable, settings: ReplicationSettings) -> list[float | None]:
    """Numbers that never reach the last option may count from 0, or belong to a shorter scale."""
    steps = len(settings.options) - 1
    worded = {option: settings.on_scale(place / steps) for place, option in enumerate(settings.options)}
    values = on_scale(table, settings.outcome, settings.ends, worded, ("replication.scale", "replication.options"))
    coded = sum(row[settings.outcome].isdigit() for row in table.rows)
    if worded and not settings.scale and coded >= _ENOUGH_TO_TELL_THE_SCALE and settings.ends[1] not in values:
        raise InputError(
            f"{table.source}: no {settings.outcome} is {steps + 1}, the number of the last option. "
            "State the numbers of the first and the last option in replication.scale."
        )
    return values


def _check_comparable(experiment: Experiment, source: str) -> None:
    controls = experiment.controls()
    treated = [one for one in experiment.participants if one.condition != experiment.control]
    if not treated:
        raise InputError(f"{source}: nobody outside the control has an outcome, so there is nothing to compare.")
    for block in dict.fromkeys(one.block for one in treated):
        if len(controls[block]) < 2:
            where, mend = (f" in '{block}'", " Leave that block out with population.where.") if block else ("", "")
            raise InputError(f"{source}: fewer than two controls{where} have an outcome.{mend}")


class _Materials:
    """The texts and the questions, from the scenario or from its table of messages."""

    def __init__(self, settings: ReplicationSettings) -> None:
        self._block = settings.block
        self._key = settings.message or settings.condition
        self._kind = "question" if settings.options else "statement"
        self._asked = settings.question or settings.statement
        self._asked_by_block: dict[str, str] = {}
        self._texts = {name.lower(): (name, text) for name, text in settings.texts.items()}
        self._source = str(settings.messages or "replication.texts")
        if settings.messages:
            self._read(read_table(settings.messages, (self._key, "text")))
        elif not settings.texts:
            raise InputError("replication.texts: is missing. Give each condition's text, or a table as `messages`.")
        if not (self._asked or self._asked_by_block):
            raise InputError(f"replication.{self._kind}: is missing. Write what the participants were asked about.")

    def of(self, participant: UserRow, *, treated: bool) -> tuple[str | None, str | None, str]:
        """Return the name and the text of what a participant read, and the question. A control needs no text."""
        name, block = participant[self._key], participant[self._block]
        if treated and name.lower() not in self._texts:
            hint = suggest(name, [known for known, _ in self._texts.values()])
            raise participant.error(f"{self._source} has no text for the {self._key} '{name}'. {hint}")
        if not (asked := self._asked or self._asked_by_block.get(block)):
            hint = suggest(block, self._asked_by_block)
            raise participant.error(f"{self._source} has no {self._kind} for '{block}'. {hint}")
        message, text = self._texts.get(name.lower(), (None, None))
        return message, text, asked

    def _read(self, table: UserTable) -> None:
        key, text = table.column(self._key, "message"), table.column("text")
        question = None if self._asked else table.find(self._kind)
        block = question and self._block and table.column(self._block)
        lines: dict[str, int] = {}
        for row in table.rows:
            if (first := lines.setdefault(row[key].lower(), row.line)) != row.line:
                raise row.error(
                    f"the {key} '{row[key]}' is also in line {first}. Where a condition has several texts, name the "
                    "column that tells them apart in replication.message."
                )
            if row[text]:
                self._texts[row[key].lower()] = (row[key], row[text])
            if (asked := row[question]) and self._asked_by_block.setdefault(row[block], asked) != asked:
                raise row.error(
                    f"its {self._kind} differs from that of an earlier row. Name the column on which it depends, "
                    "such as the issue, in replication.block."
                )
