"""Casts the speakers, holds their dialogues in every arm, and measures how well the traits came across."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import polars as pl

from agents.persona import Persona
from agents.persona.cast import Cast
from agents.persona.traits import assigned, pole_of
from agents.view import Line, alias
from sim.engine.inputs import StudyInputs
from sim.engine.jobs import ServicesSpec
from sim.engine.stream import Replicate, TickStream
from sim.engine.study import Findings
from sim.engine.tasks import together
from sim.studies.dialogue import DialogueScenario
from sim.studies.dialogue.conversation import LIMIT, MARKER, Conversation, rounds
from sim.studies.dialogue.judging import HEADLINE, Panel, Subject
from sim.studies.dialogue.metrics import (
    FULL,
    ablation_metrics,
    dialogue_metrics,
    drift_metrics,
    held_out_metrics,
)
from sim.studies.dialogue.sets import LabelCheck, as_chats, held_out, read_labels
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
        self._labels = read_labels(path) if (path := self._scenario.dialogue.labels) else None

    async def run(self, replicate: Replicate) -> None:
        """Run all arms at once."""
        await together(
            _Arm(self._scenario, spec, self._panel, replicate.stream(arm=arm)).run()
            for arm, spec in self._specs.items()
        )

    def conclude(self, tables: Mapping[Table, pl.LazyFrame]) -> Findings:
        """Hold the verdicts against the cards, and divide the dialogues into sets."""
        dialogues, portrayals = tables[DIALOGUES].collect(), tables[PORTRAYALS].collect()
        backtest, notes = self._panel.conclude(portrayals)
        sets = {table: dialogues.filter(arm=FULL, set=name) for name, table in SETS.items()}
        check = LabelCheck(sets[EVALUATION], portrayals)
        agreement, label_notes = check.against(self._labels) if self._labels else (METRICS.frame(), [])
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
        frames = {**sets, LABEL_SHEET: check.sheet(), AGENTS: self._cast.table(), METRICS: pl.concat(metrics)}
        return Findings(
            {table: frame.lazy() for table, frame in frames.items()},
            (*HEADLINE, "label_agreement", "label_chance_agreement", "portrayal_change", "drift", "mean_turns"),
            [*notes, *label_notes, *self._notes(dialogues, tables[UTTERANCES].collect())],
            files=files,
        )

    def _notes(self, dialogues: pl.DataFrame, utterances: pl.DataFrame) -> list[str]:
        notes = []
        if not any(assigned(persona.traits) for persona in self._cast.originals):
            notes.append("No persona has Big Five traits, so nothing was back-tested and the clean set is empty.")
        if broken := len(dialogues.filter(~pl.col("ending").is_in((MARKER, LIMIT)))):
            notes.append(f"{broken:,} of {len(dialogues):,} dialogues ended early, for want of a usable answer.")
        if named := utterances["names_trait"].sum():
            notes.append(f"{named:,} of {len(utterances):,} utterances name a trait, which may give it away.")
        return notes


class _Arm:
    """Rounds of dialogues, each judged when it ends. In a tick, one speaker of each dialogue takes a turn."""

    def __init__(self, scenario: DialogueScenario, spec: ServicesSpec, panel: Panel, stream: TickStream) -> None:
        self._settings = scenario.dialogue
        self._drift = scenario.backtest.drift
        self._spec = spec
        self._cast = spec.cast
        self._panel = panel
        self._stream = stream
        self._held_out = held_out(self._settings, stream.seed)

    async def run(self) -> None:
        """Hold every dialogue."""
        schedule, length = rounds(self._cast, self._settings, self._stream.seed), 2 * self._settings.turns
        count = math.ceil(self._settings.pairs / (len(self._cast) // 2))
        async for tick in self._stream.ticks(count * length):
            step = tick % length
            if step == 0:
                talks = next(schedule)
            await self._speak([talk for talk in talks if talk.ending is None])
            if step == length - 1:
                await self._judge(talks)

    async def _speak(self, talks: Sequence[Conversation]) -> None:
        turns = await self._stream.perform(self._spec, [talk.turn_input(self._spec.prompts) for talk in talks])
        for talk, turn in zip(talks, turns, strict=True):
            self._stream.record(turn.rows())
            if said := talk.hear(turn):
                self._stream.add(UTTERANCES, [said])

    async def _judge(self, talks: Sequence[Conversation]) -> None:
        verdicts = await self._panel.portrayals(self._stream, [s for talk in talks for s in self._speakers(talk)])
        missed = {
            row["dialogue_id"]
            for row in verdicts
            if row["judge"] == self._panel.first and row["level"] and row["verdict"] != pole_of(row["level"])
        }
        self._stream.add(PORTRAYALS, verdicts)
        self._stream.add(DIALOGUES, [self._row(talk, talk.dialogue_id in missed) for talk in talks])
        if self._drift:
            utterances = [subject for talk in talks for subject in self._utterances(talk)]
            self._stream.add(DRIFTS, await self._panel.drifts(self._stream, utterances))

    def _speakers(self, talk: Conversation) -> Iterator[Subject]:
        """Each who spoke, with the whole dialogue, to be held against its own card."""
        for side, agent in enumerate(talk.agents[: len(talk.texts)]):
            persona, turns = self._cast[agent], len(talk.texts[side::2])
            columns = {"dialogue_id": talk.dialogue_id, "source_agent_id": persona.source_agent_id, "turns": turns}
            yield Subject(agent, assigned(persona.traits), columns, talk.lines(_LETTERS), _LETTERS[side], talk.topic)

    def _utterances(self, talk: Conversation) -> Iterator[Subject]:
        """Each utterance, to be held against the partner's card. It stands alone, lest the partner's words show."""
        pair = " ".join(sorted(self._cast[agent].source_agent_id for agent in talk.agents))
        for place, text in enumerate(talk.texts):
            agent, partner = talk.agents[place % 2], talk.agents[1 - place % 2]
            columns = {"dialogue_id": talk.dialogue_id, "pair": pair, "turn": place // 2 + 1}
            yield Subject(agent, assigned(self._cast[partner].traits), columns, (Line(_LETTERS[0], text),))

    def _row(self, talk: Conversation, missed: bool) -> Row:
        judged = any(assigned(self._cast[agent].traits) for agent in talk.agents)
        whole = talk.ending in (MARKER, LIMIT) and len(talk.texts) > 1
        passed = judged and whole and not (missed or talk.names_trait)
        return {
            "dialogue_id": talk.dialogue_id,
            "topic": talk.topic,
            "opener_id": talk.agents[0],
            "partner_id": talk.agents[1],
            "texts": talk.texts,
            "turns": talk.turns,
            "ending": talk.ending,
            "passed": passed,
            "set": self._held_out.get(talk.dialogue_id, "clean" if passed else None),
        }


def _ablated(cast: Cast, arm: str) -> Cast:
    def without(persona: Persona) -> Persona:
        return replace(persona, innate=()) if arm == "no_traits" else replace(persona, learned=())

    return cast if arm == FULL else cast.recast([without(persona) for persona in cast.originals])
