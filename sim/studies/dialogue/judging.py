"""The judges of the back-test. They are given words and the names of traits, and never a card."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from agents.models.asking import Failure, Question, ask
from agents.models.caller import Caller
from agents.persona.cast import Cast
from agents.persona.traits import TRAITS, Level, Trait
from agents.services import Services
from agents.settings.mind import NO_MIND
from agents.view import Line
from sim.engine.inputs import StudyInputs
from sim.engine.jobs import ServicesSpec
from sim.engine.stream import TickStream
from sim.engine.tasks import together
from sim.studies.dialogue import metrics as portrayal
from sim.studies.settings import DialogueScenario
from storage.journal import Outcome
from storage.tables import Row

HEADLINE = ("portrayal_rate", "shuffled_rate", "net_portrayal", "judge_agreement", "chance_agreement")

_LEAST_PER_LINE = 64
_ONE_NOTE = 0.95


@dataclass(frozen=True)
class Transcript:
    """All that a judge reads. Speakers are letters, since a name is part of the card."""

    topic: str | None
    lines: tuple[Line, ...]
    speaker: str


@dataclass(frozen=True)
class FindTraits:
    """A job that returns a verdict on each of some traits."""

    agent_id: str
    purpose: str
    transcript: Transcript
    traits: tuple[Trait, ...]

    async def run(self, services: Services, caller: Caller) -> dict[str, str] | Failure:
        """Ask the judge."""
        read, speaker = self.transcript, self.transcript.speaker
        each = max(_LEAST_PER_LINE, caller.models["judge"].settings.prompt_budget // len(read.lines))
        lines = [Line(line.speaker, services.builder.clip(line.text, each)) for line in read.lines]
        context = services.prompts.render("backtest", topic=read.topic, lines=lines, speaker=speaker)
        questions: dict[str, Question] = {
            trait: Question(
                services.prompts.render("backtest_question", trait=trait, speaker=speaker), portrayal.VERDICTS
            )
            for trait in self.traits
        }
        replies = await ask(caller, "judge", self.purpose, context, questions)
        return replies if isinstance(replies, Failure) else {trait: reply.text for trait, reply in replies.items()}


@dataclass(frozen=True)
class Subject:
    """One speaker's words, the levels that verdicts will be held against, and the other columns of their rows."""

    agent_id: str
    transcript: Transcript
    levels: Mapping[Trait, Level]
    columns: Row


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
            name: inputs.spec(Cast(()), NO_MIND, **dict.fromkeys(inputs.scenario.models, model))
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
        jobs = [FindTraits(s.agent_id, purpose, s.transcript, TRAITS if every else tuple(s.levels)) for s in asked]
        results = await stream.perform(self._specs[judge], jobs)
        return [
            {**subject.columns, "agent_id": job.agent_id, "judge": judge, "level": subject.levels.get(trait)}
            | _verdict(trait, result)
            for subject, job, result in zip(asked, jobs, results, strict=True)
            for trait in job.traits
        ]


def _verdict(trait: Trait, result: Mapping[str, str] | Failure) -> Row:
    if isinstance(result, Failure):
        return {"trait": trait, "verdict": None, "outcome": result.outcome.value}
    return {"trait": trait, "verdict": result[trait], "outcome": Outcome.OK.value}


def _notes(judge: str, portrayals: pl.DataFrame) -> list[str]:
    verdicts, notes = portrayals.drop_nulls("level")["verdict"], []
    if failed := verdicts.null_count():
        notes.append(f"{judge} gave no verdict on {failed:,} of {len(verdicts):,} assigned traits. They are left out.")
    for verdict, count in verdicts.drop_nulls().value_counts().iter_rows():
        if (share := count / verdicts.count()) >= _ONE_NOTE:
            notes.append(f"{judge} answered '{verdict}' {share:.0%} of the time, so its rate says little of the text.")
    return notes
