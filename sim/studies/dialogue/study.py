"""Casts the speakers, holds their dialogues in every arm, and measures how well the traits came across."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from agents.persona.cast import Cast
from agents.persona.traits import assigned, pole_of
from agents.view import Line, alias
from sim.engine.inputs import StudyInputs
from sim.engine.jobs import ServicesSpec
from sim.engine.stream import Replicate, TickStream
from sim.engine.study import Findings
from sim.engine.tasks import together
from sim.studies.dialogue import DialogueScenario
from sim.studies.dialogue.backtest import HEADLINE, Panel, Subject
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
from sim.studies.dialogue.metrics import FULL, ablation_metrics, dialogue_metrics, drift_metrics, held_out_metrics
from storage.errors import InputError
from storage.schemas.mind import MIND_TABLES
from storage.schemas.run import AGENTS, METRICS
from storage.schemas.studies import DIALOGUES, DRIFTS, EVALUATION, LABEL_SHEET, PORTRAYALS, SETS, UTTERANCES
from storage.tables import Row, Table

_LETTERS = (alias(0), alias(1))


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
        files = {
            f"{table.name}.jsonl": as_chats(rows, self._specs, self._scenario.dialogue)
            for table, rows in {DIALOGUES: dialogues, **sets}.items()
        }
        frames = {**sets, LABEL_SHEET: sheet, AGENTS: self._cast.table(), METRICS: pl.concat(metrics)}
        return Findings(
            {table: frame.lazy() for table, frame in frames.items()},
            (*HEADLINE, "label_agreement", "label_chance_agreement", "portrayal_change", "drift", "mean_turns"),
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
