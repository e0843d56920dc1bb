"""The back-test, in which judges tell a speaker's traits from its words and never see a card, and its two studies.

`study: dialogue` holds the dialogues that they judge. `study: backtest` takes the comments of a finished forum run.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import orjson
import polars as pl

from agents.draws import digest
from agents.models.asking import Failure, Question, ask
from agents.models.caller import Caller
from agents.persona.cast import Cast
from agents.persona.traits import TRAITS, Level, Trait, assigned, pole_of
from agents.services import Services
from agents.settings.mind import NO_MIND
from agents.view import Line, alias
from sim.analysis.reader import finished_run
from sim.engine.inputs import StudyInputs
from sim.engine.jobs import ServicesSpec, Work
from sim.engine.stream import Replicate, TickStream
from sim.engine.study import Findings
from sim.engine.tasks import together
from sim.studies.dialogue import BacktestSettings, DialogueScenario
from sim.studies.dialogue.conversation import (
    LIMIT,
    MARKER,
    Conversation,
    as_chats,
    check_labels,
    held_out,
    read_labels,
    rounds,
)
from sim.studies.dialogue.metrics import (
    FULL,
    VERDICTS,
    ablation_metrics,
    agreement_metrics,
    detection_metrics,
    dialogue_metrics,
    drift_metrics,
    held_out_metrics,
    portrayal_metrics,
)
from storage.errors import InputError, suggest
from storage.run import Run
from storage.schemas.mind import MIND_TABLES
from storage.schemas.run import AGENTS, METRICS
from storage.schemas.studies import DIALOGUES, DRIFTS, EVALUATION, LABEL_SHEET, PORTRAYALS, SETS, UTTERANCES
from storage.tables import Row, Table

_HEADLINE = ("portrayal_rate", "shuffled_rate", "net_portrayal", "judge_agreement", "chance_agreement")

_LEAST_PER_LINE = 64
_ONE_NOTE = 0.95
_AT_ONCE = 256
_LETTERS = (alias(0), alias(1))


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
        metrics = [portrayal_metrics(portrayals)]
        if self._all_traits:
            metrics.append(detection_metrics(portrayals.filter(judge=self.first)))
        if len(self._specs) > 1:
            metrics.append(agreement_metrics(portrayals, *self._specs))
        notes = [note for name in self._specs for note in _verdict_notes(name, portrayals.filter(judge=name))]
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
        trait: Question(render("backtest_question", trait=trait, speaker=speaker), VERDICTS) for trait in traits
    }
    replies = await ask(caller, "judge", purpose, context, questions)
    rows = [
        {**subject.columns, "agent_id": subject.agent_id, "trait": t, "level": subject.levels.get(t)} for t in traits
    ]
    if isinstance(replies, Failure):
        return [{**row, "verdict": None, "outcome": replies.outcome.value} for row in rows]
    return [{**row, "verdict": replies[row["trait"]].text, "outcome": "ok"} for row in rows]


def _verdict_notes(judge: str, portrayals: pl.DataFrame) -> Iterator[str]:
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
        self._subjects: dict[int, dict[str, list[Subject]]] = {}
        for row in sorted(writers.collect().to_dicts(), key=lambda r: (r["seed"], r["arm"], digest(r["agent_id"]))):
            if levels := assigned(row["traits"]):
                lines = tuple(Line(alias(0), text) for text in row["text"])
                columns = {"source_agent_id": row["source_agent_id"], "turns": len(lines)}
                subject = Subject(row["agent_id"], levels, columns, lines)
                self._subjects.setdefault(row["seed"], {}).setdefault(row["arm"], []).append(subject)
        if not self._subjects:
            raise InputError(
                f"backtest.run: no agent with Big Five traits wrote a comment in {run.path}. "
                "Run a forum with `population: {source: big_five}`, or with cards that have `big_five`."
            )
        self._most = settings.agents
        self.seeds = list(self._subjects)
        self._panel = Panel(inputs)

    async def run(self, replicate: Replicate) -> None:
        """Judge every arm at once."""
        arms = self._subjects[replicate.seed]
        await together(self._judge(replicate.stream(arm=arm), own[: self._most]) for arm, own in arms.items())

    def conclude(self, tables: Mapping[Table, pl.LazyFrame]) -> Findings:
        """Hold the verdicts against the cards."""
        metrics, notes = self._panel.conclude(tables[PORTRAYALS].collect())
        return Findings({AGENTS: self._agents, METRICS: metrics.lazy()}, _HEADLINE, notes)

    async def _judge(self, stream: TickStream, subjects: list[Subject]) -> None:
        parts = [subjects[start : start + _AT_ONCE] for start in range(0, len(subjects), _AT_ONCE)]
        async for tick in stream.ticks(len(parts)):
            stream.add(PORTRAYALS, await self._panel.portrayals(stream, parts[tick]))


def _judged_run(settings: BacktestSettings) -> tuple[Run, str]:
    if settings.run is None:
        raise InputError("backtest.run: is missing. Name the folder of a finished forum run, such as runs/my-forum.")
    run = finished_run(settings.run, "backtest.run: ", of_a_forum=True)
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


class DialogueStudy:
    """All arms of a seed have the same pairs, topics and draws, and differ in what the prompt shows of a card."""

    tables = (DIALOGUES, UTTERANCES, PORTRAYALS, DRIFTS, *MIND_TABLES)

    def __init__(self, inputs: StudyInputs[DialogueScenario]) -> None:
        self.seeds = inputs.scenario.seeds
        self._scenario = inputs.scenario
        self._cast = inputs.cast()
        if len(self._cast) < 2:
            raise InputError("population: a dialogue needs two agents. Add a persona, or set population.size to 2.")
        if self._scenario.noise:
            raise InputError("noise: the dialogue study plants nothing. Leave it out, or use `study: forum`.")
        arms = dict.fromkeys((FULL, *self._scenario.dialogue.ablations))
        self._specs = {arm: inputs.spec(_ablated(self._cast, arm)) for arm in arms}
        self._panel = Panel(inputs)
        self._labels = read_labels(path) if (path := self._scenario.dialogue.labels) else {}

    async def run(self, replicate: Replicate) -> None:
        await together(self._run(replicate.stream(arm=arm), spec) for arm, spec in self._specs.items())

    def conclude(self, tables: Mapping[Table, pl.LazyFrame]) -> Findings:
        """Hold the verdicts against the cards, and divide the dialogues into sets."""
        dialogues, portrayals = tables[DIALOGUES].collect(), tables[PORTRAYALS].collect()
        backtest, notes = self._panel.conclude(portrayals)
        sets = {table: dialogues.filter(arm=FULL, set=name) for name, table in SETS.items()}
        sheet, agreement, label_notes = check_labels(sets[EVALUATION], portrayals, self._labels)
        metrics = [
            backtest,
            ablation_metrics(portrayals),
            drift_metrics(tables[DRIFTS].collect()),
            dialogue_metrics(dialogues),
            held_out_metrics(dialogues, portrayals),
            agreement,
        ]
        files = {}
        for table, rows in {DIALOGUES: dialogues, **sets}.items():
            chats = (as_chats(row, self._specs[row["arm"]], self._scenario.dialogue) for row in rows.to_dicts())
            files[f"{table.name}.jsonl"] = "".join(orjson.dumps(chat).decode() + "\n" for chat in chain(*chats))
        frames = {**sets, LABEL_SHEET: sheet, AGENTS: self._cast.table(), METRICS: pl.concat(metrics)}
        return Findings(
            {table: frame.lazy() for table, frame in frames.items()},
            (*_HEADLINE, "label_agreement", "label_chance_agreement", "portrayal_change", "drift", "mean_turns"),
            [*notes, *label_notes, *self._notes(dialogues, tables[UTTERANCES].collect())],
            files=files,
        )

    def _notes(self, dialogues: pl.DataFrame, utterances: pl.DataFrame) -> Iterator[str]:
        if not any(assigned(persona.traits) for persona in self._cast.originals):
            yield "No persona has Big Five traits, so nothing was back-tested and the clean set is empty."
        if broken := len(dialogues.filter(~pl.col("ending").is_in((MARKER, LIMIT)))):
            yield f"{broken:,} of {len(dialogues):,} dialogues ended early, for want of a usable answer."
        if named := utterances["names_trait"].sum():
            yield f"{named:,} of {len(utterances):,} utterances name a trait, which may give it away."

    async def _run(self, stream: TickStream, spec: ServicesSpec) -> None:
        """Hold rounds of dialogues, each judged when it ends. In a tick, one speaker of each dialogue takes a turn."""
        settings = self._scenario.dialogue
        schedule, length = rounds(spec.cast, settings, stream.seed), 2 * settings.turns
        count, sets = math.ceil(settings.pairs / (len(spec.cast) // 2)), held_out(settings, stream.seed)
        async for tick in stream.ticks(count * length):
            if tick % length == 0:
                talks = next(schedule)
            going = [talk for talk in talks if talk.ending is None]
            turns = await stream.perform(spec, [talk.turn_input(spec.prompts) for talk in going])
            for talk, turn in zip(going, turns, strict=True):
                stream.record(turn.rows())
                if said := talk.hear(turn):
                    stream.add(UTTERANCES, [said])
            if tick % length == length - 1:
                await self._judge(stream, talks, sets)

    async def _judge(self, stream: TickStream, talks: Sequence[Conversation], sets: Mapping[str, str]) -> None:
        verdicts = await self._panel.portrayals(stream, [subject for talk in talks for subject in _speakers(talk)])
        missed = {
            row["dialogue_id"]
            for row in verdicts
            if row["judge"] == self._panel.first and row["level"] and row["verdict"] != pole_of(row["level"])
        }
        stream.add(PORTRAYALS, verdicts)
        stream.add(DIALOGUES, [_row(talk, talk.dialogue_id in missed, sets) for talk in talks])
        if self._scenario.backtest.drift:
            alone = (one for talk in talks for one in _utterances(talk))
            stream.add(DRIFTS, await self._panel.verdicts(stream, self._panel.first, "drift", alone))


def _speakers(talk: Conversation) -> Iterator[Subject]:
    """Each who spoke, with the whole dialogue, to be held against its own card."""
    for side, own in enumerate(talk.speakers[: len(talk.texts)]):
        turns = len(talk.texts[side::2])
        columns = {"dialogue_id": talk.dialogue_id, "source_agent_id": own.source_agent_id, "turns": turns}
        yield Subject(own.agent_id, assigned(own.traits), columns, talk.lines(_LETTERS), _LETTERS[side], talk.topic)


def _utterances(talk: Conversation) -> Iterator[Subject]:
    """Each utterance, to be held against the partner's card. It stands alone, lest the partner's words show."""
    pair = " ".join(sorted(speaker.source_agent_id for speaker in talk.speakers))
    for place, text in enumerate(talk.texts):
        speaker, partner = talk.speakers[place % 2], talk.speakers[1 - place % 2]
        columns = {"dialogue_id": talk.dialogue_id, "pair": pair, "turn": place // 2 + 1}
        yield Subject(speaker.agent_id, assigned(partner.traits), columns, (Line(_LETTERS[0], text),))


def _row(talk: Conversation, missed: bool, sets: Mapping[str, str]) -> Row:
    judged = any(assigned(speaker.traits) for speaker in talk.speakers)
    whole = talk.ending in (MARKER, LIMIT) and len(talk.texts) > 1
    passed = judged and whole and not (missed or talk.names_trait)
    return {
        "dialogue_id": talk.dialogue_id,
        "topic": talk.topic,
        "opener_id": talk.speakers[0].agent_id,
        "partner_id": talk.speakers[1].agent_id,
        "texts": talk.texts,
        "turns": talk.turns,
        "ending": talk.ending,
        "passed": passed,
        "set": sets.get(talk.dialogue_id, "clean" if passed else None),
    }


def _ablated(cast: Cast, arm: str) -> Cast:
    lacking: dict[str, Any] = {"innate" if arm == "no_traits" else "learned": ()}
    return cast if arm == FULL else cast.recast([replace(persona, **lacking) for persona in cast.originals])
