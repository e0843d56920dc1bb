"""The judges of the back-test. They are given words and the names of traits, and never a card."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import polars as pl

from agents.models.asking import Failure, Question, ask
from agents.models.caller import Caller
from agents.persona.cast import Cast
from agents.persona.traits import TRAITS, Level, Trait
from agents.services import Services
from agents.settings.mind import NO_MIND
from agents.view import Line, alias
from sim.engine.inputs import StudyInputs
from sim.engine.jobs import ServicesSpec, Work
from sim.engine.stream import TickStream
from sim.engine.tasks import together
from sim.studies.dialogue import DialogueScenario
from sim.studies.dialogue import metrics as portrayal
from storage.tables import Row

HEADLINE = ("portrayal_rate", "shuffled_rate", "net_portrayal", "judge_agreement", "chance_agreement")

_LEAST_PER_LINE = 64
_ONE_NOTE = 0.95


@dataclass(frozen=True)
class Subject:
    """One speaker to be judged. Speakers are letters, since a name is part of the card."""

    agent_id: str
    levels: Mapping[Trait, Level]
    """What the verdicts will be held against."""
    columns: Row
    """The other columns of its rows."""
    lines: tuple[Line, ...]
    speaker: str = alias(0)
    topic: str | None = None


class Panel:
    """The scenario's judge, and its second one if it has one."""

    def __init__(self, inputs: StudyInputs[DialogueScenario]) -> None:
        settings, first = inputs.scenario.backtest, inputs.scenario.models["judge"]
        self.first = first.name
        self._all_traits = settings.all_traits
        models = {first.name: first}
        if second := settings.second_judge:
            models[second.name + (" (second)" if second.name == first.name else "")] = second
        # The judge writes too, so that prompts are counted in its own tokens, and no other model need be there.
        self._specs: dict[str, ServicesSpec] = {
            name: inputs.spec(Cast(()), NO_MIND, None, **dict.fromkeys(inputs.scenario.models, model))
            for name, model in models.items()
        }

    async def portrayals(self, stream: TickStream, subjects: Sequence[Subject]) -> list[Row]:
        """Return the rows of `portrayals`."""
        found = await together(
            self._rows(stream, name, f"backtest{place or ''}", subjects, every=self._all_traits and not place)
            for place, name in enumerate(self._specs)
        )
        return [row for rows in found for row in rows]

    async def drifts(self, stream: TickStream, subjects: Sequence[Subject]) -> list[Row]:
        """Return the rows of `drifts`, which the first judge alone gives."""
        return await self._rows(stream, self.first, "drift", subjects, every=False)

    def conclude(self, portrayals: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
        """Return the back-test's metrics, and notes on them."""
        metrics = [portrayal.portrayal_metrics(portrayals)]
        if self._all_traits:
            metrics.append(portrayal.detection_metrics(portrayals.filter(judge=self.first)))
        if len(self._specs) > 1:
            metrics.append(portrayal.agreement_metrics(portrayals, *self._specs))
        notes = [note for name in self._specs for note in _notes(name, portrayals.filter(judge=name))]
        return pl.concat(metrics), notes

    async def _rows(
        self, stream: TickStream, judge: str, purpose: str, subjects: Sequence[Subject], *, every: bool
    ) -> list[Row]:
        asked = [subject for subject in subjects if subject.levels]
        jobs = [Work(one.agent_id, partial(_verdicts, one, purpose, every)) for one in asked]
        return [{**row, "judge": judge} for rows in await stream.perform(self._specs[judge], jobs) for row in rows]


async def _verdicts(subject: Subject, purpose: str, every: bool, services: Services, caller: Caller) -> list[Row]:
    """Return a row for each assigned trait, or for every trait."""
    render, speaker = services.prompts.render, subject.speaker
    each = max(_LEAST_PER_LINE, caller.models["judge"].settings.prompt_budget // len(subject.lines))
    lines = [Line(line.speaker, services.builder.clip(line.text, each)) for line in subject.lines]
    context = render("backtest", topic=subject.topic, lines=lines, speaker=speaker)
    traits = TRAITS if every else tuple(subject.levels)
    questions: dict[str, Question] = {
        trait: Question(render("backtest_question", trait=trait, speaker=speaker), portrayal.VERDICTS)
        for trait in traits
    }
    replies = await ask(caller, "judge", purpose, context, questions)
    rows = [
        {**subject.columns, "agent_id": subject.agent_id, "trait": t, "level": subject.levels.get(t)} for t in traits
    ]
    if isinstance(replies, Failure):
        return [{**row, "verdict": None, "outcome": replies.outcome.value} for row in rows]
    return [{**row, "verdict": replies[row["trait"]].text, "outcome": "ok"} for row in rows]


def _notes(judge: str, portrayals: pl.DataFrame) -> list[str]:
    verdicts, notes = portrayals.drop_nulls("level")["verdict"], []
    if failed := verdicts.null_count():
        notes.append(f"{judge} gave no verdict on {failed:,} of {len(verdicts):,} assigned traits. They are left out.")
    for verdict, count in verdicts.drop_nulls().value_counts().iter_rows():
        if (share := count / verdicts.count()) >= _ONE_NOTE:
            notes.append(f"{judge} answered '{verdict}' {share:.0%} of the time, so its rate says little of the text.")
    return notes
