"""Judges the comments that Big Five agents wrote in a finished forum run."""

from collections.abc import Mapping

import polars as pl

from agents.draws import digest
from agents.persona.traits import assigned
from agents.view import Line, alias
from sim.engine.inputs import StudyInputs
from sim.engine.stream import Replicate, TickStream
from sim.engine.study import Findings
from sim.engine.tasks import together
from sim.studies.dialogue import BacktestSettings, DialogueScenario
from sim.studies.dialogue.judging import HEADLINE, Panel, Subject
from storage.errors import InputError, suggest
from storage.run import Run, load_run
from storage.schemas.run import AGENTS, METRICS
from storage.schemas.studies import PORTRAYALS
from storage.tables import Row, Table

_AT_ONCE = 256


class BacktestStudy:
    """Seeds and arms are those of the run that is judged."""

    tables = (PORTRAYALS,)

    def __init__(self, inputs: StudyInputs[DialogueScenario]) -> None:
        settings = inputs.scenario.backtest
        run = _forum_run(settings)
        self._agents = _of_variant(run, "agents", settings.variant)
        writers = _writers(_of_variant(run, "comments", settings.variant), self._agents, settings.comments)
        self._subjects: dict[tuple[int, str], list[Subject]] = {}
        for row in sorted(writers.collect().to_dicts(), key=lambda r: (r["seed"], r["arm"], digest(r["agent_id"]))):
            if (subject := _subject(row)).levels:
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


def _forum_run(settings: BacktestSettings) -> Run:
    if settings.run is None:
        raise InputError("backtest.run: is missing. Name the folder of a finished forum run, such as runs/my-forum.")
    run = load_run(settings.run)
    if (study := run.info["scenario"]["study"]) != "forum":
        raise InputError(f"backtest.run: {run.path} is a run of the study `{study}`, and a forum's is needed.")
    if not run.finished:
        raise InputError(f"backtest.run: {run.path} is not finished. Run its command again first.")
    return run


def _of_variant(run: Run, table: str, variant: str | None) -> pl.LazyFrame:
    variants = run.info["variants"]
    if variant not in variants and (variant or len(variants) > 1):
        raise InputError(f"backtest.variant: name one of {run.path}. {suggest(variant or '', variants)}")
    return run.scan(table).filter(variant=variant or variants[0])


def _writers(comments: pl.LazyFrame, agents: pl.LazyFrame, most: int) -> pl.LazyFrame:
    return (
        comments.filter(pl.col("origin") == "agent", pl.col("text").is_not_null())
        .sort("created_at", "comment_id")
        .group_by("seed", "arm", agent_id="author_id")
        .agg(pl.col("text").head(most))
        .join(agents.select("agent_id", "traits", source_agent_id=pl.coalesce("reuses", "agent_id")), on="agent_id")
    )


def _subject(writer: Row) -> Subject:
    lines = tuple(Line(alias(0), text) for text in writer["text"])
    columns = {"source_agent_id": writer["source_agent_id"], "turns": len(writer["text"])}
    return Subject(writer["agent_id"], assigned(writer["traits"]), columns, lines)
