"""The back-test: judges tell a speaker's traits from its words, and never see a card.

`study: backtest` has them judge the comments that Big Five agents wrote in a finished forum run.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import polars as pl

from agents.draws import digest
from agents.models.asking import Failure, Question, ask
from agents.models.caller import Caller
from agents.persona.cast import Cast
from agents.persona.traits import TRAITS, Level, Trait, assigned
from agents.services import Services
from agents.settings.mind import NO_MIND
from agents.view import Line, alias
from sim.engine.inputs import StudyInputs
from sim.engine.jobs import Work
from sim.engine.stream import Replicate, TickStream
from sim.engine.study import Findings
from sim.engine.tasks import together
from sim.studies.dialogue import BacktestSettings, DialogueScenario
from sim.studies.dialogue import metrics as portrayal
from storage.errors import InputError, suggest
from storage.run import Run, load_run
from storage.schemas.run import AGENTS, METRICS
from storage.schemas.studies import PORTRAYALS
from storage.tables import Row, Table

HEADLINE = ("portrayal_rate", "shuffled_rate", "net_portrayal", "judge_agreement", "chance_agreement")

_LEAST_PER_LINE = 64
_ONE_NOTE = 0.95
_AT_ONCE = 256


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
        self._specs = {
            name: inputs.spec(Cast(()), NO_MIND, None, **dict.fromkeys(inputs.scenario.models, model))
            for name, model in models.items()
        }

    async def portrayals(self, stream: TickStream, subjects: Sequence[Subject]) -> list[Row]:
        found = await together(
            self.verdicts(stream, name, f"backtest{place or ''}", subjects, every=self._all_traits and not place)
            for place, name in enumerate(self._specs)
        )
        return [row for rows in found for row in rows]

    def conclude(self, portrayals: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
        """Return the back-test's metrics, and notes on them."""
        metrics = [portrayal.portrayal_metrics(portrayals)]
        if self._all_traits:
            metrics.append(portrayal.detection_metrics(portrayals.filter(judge=self.first)))
        if len(self._specs) > 1:
            metrics.append(portrayal.agreement_metrics(portrayals, *self._specs))
        notes = [note for name in self._specs for note in _notes(name, portrayals.filter(judge=name))]
        return pl.concat(metrics), notes

    async def verdicts(
        self, stream: TickStream, judge: str, purpose: str, subjects: Iterable[Subject], *, every: bool = False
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


def _notes(judge: str, portrayals: pl.DataFrame) -> Iterator[str]:
    verdicts = portrayals.drop_nulls("level")["verdict"]
    if failed := verdicts.null_count():
        yield f"{judge} gave no verdict on {failed:,} of {len(verdicts):,} assigned traits. They are left out."
    for verdict, count in verdicts.drop_nulls().value_counts().iter_rows():
        if (share := count / verdicts.count()) >= _ONE_NOTE:
            yield f"{judge} answered '{verdict}' {share:.0%} of the time, so its rate says little of the text."


class BacktestStudy:
    """Seeds and arms are those of the run that is judged."""

    tables = (PORTRAYALS,)

    def __init__(self, inputs: StudyInputs[DialogueScenario]) -> None:
        settings = inputs.scenario.backtest
        run, variant = _judged_run(settings)
        self._agents = run.scan("agents").filter(variant=variant)
        writers = _writers(run.scan("comments").filter(variant=variant), self._agents, settings.comments)
        self._subjects: dict[tuple[int, str], list[Subject]] = {}
        for row in sorted(writers.collect().to_dicts(), key=lambda r: (r["seed"], r["arm"], digest(r["agent_id"]))):
            if levels := assigned(row["traits"]):
                lines = tuple(Line(alias(0), text) for text in row["text"])
                columns = {"source_agent_id": row["source_agent_id"], "turns": len(lines)}
                subject = Subject(row["agent_id"], levels, columns, lines)
                self._subjects.setdefault((row["seed"], row["arm"]), []).append(subject)
        if not self._subjects:
            raise InputError(
                f"backtest.run: no agent with Big Five traits wrote a comment in {run.path}. "
                "Run a forum with `population: {source: big_five}`, or with cards that have `big_five`."
            )
        self._most = settings.agents
        self.seeds = sorted({seed for seed, _ in self._subjects})
        self._panel = Panel(inputs)

    async def run(self, replicate: Replicate) -> None:
        """Judge every arm at once."""
        await together(
            self._judge(replicate.stream(arm=arm), subjects[: self._most])
            for (seed, arm), subjects in self._subjects.items()
            if seed == replicate.seed
        )

    def conclude(self, tables: Mapping[Table, pl.LazyFrame]) -> Findings:
        """Hold the verdicts against the cards."""
        metrics, notes = self._panel.conclude(tables[PORTRAYALS].collect())
        return Findings({AGENTS: self._agents, METRICS: metrics.lazy()}, HEADLINE, notes)

    async def _judge(self, stream: TickStream, subjects: list[Subject]) -> None:
        parts = [subjects[start : start + _AT_ONCE] for start in range(0, len(subjects), _AT_ONCE)]
        async for tick in stream.ticks(len(parts)):
            stream.add(PORTRAYALS, await self._panel.portrayals(stream, parts[tick]))


def _judged_run(settings: BacktestSettings) -> tuple[Run, str]:
    if settings.run is None:
        raise InputError("backtest.run: is missing. Name the folder of a finished forum run, such as runs/my-forum.")
    run = load_run(settings.run)
    if (study := run.info["scenario"]["study"]) != "forum":
        raise InputError(f"backtest.run: {run.path} is a run of the study `{study}`, and a forum's is needed.")
    if not run.finished:
        raise InputError(f"backtest.run: {run.path} is not finished. Run its command again first.")
    variant, variants = settings.variant, run.info["variants"]
    if variant not in variants and (variant or len(variants) > 1):
        raise InputError(f"backtest.variant: name one of {run.path}. {suggest(variant or '', variants)}")
    return run, variant or variants[0]


def _writers(comments: pl.LazyFrame, agents: pl.LazyFrame, most: int) -> pl.LazyFrame:
    return (
        comments.filter(pl.col("origin") == "agent", pl.col("text").is_not_null())
        .sort("created_at", "comment_id")
        .group_by("seed", "arm", agent_id="author_id")
        .agg(pl.col("text").head(most))
        .join(agents.select("agent_id", "traits", source_agent_id=pl.coalesce("reuses", "agent_id")), on="agent_id")
    )
