"""Casts the speakers, holds their dialogues in every arm, and measures how well the traits came across."""

from collections.abc import Mapping
from dataclasses import replace

import polars as pl

from agents.persona import Persona
from agents.persona.cast import Cast
from agents.persona.traits import assigned
from sim.engine.stream import Replicate
from sim.engine.tasks import together
from sim.metrics.intervals import clustered_mean
from sim.runtime.inputs import StudyInputs
from sim.runtime.study import Findings
from sim.studies.backtest.judging import HEADLINE, Panel
from sim.studies.backtest.metrics import ablation_metrics, drift_metrics, portrayal_metrics
from sim.studies.dialogue.arm import DialogueArm
from sim.studies.dialogue.conversation import LIMIT, MARKER
from sim.studies.dialogue.labels import LabelCheck, read_labels
from sim.studies.dialogue.sets import as_chats
from storage.errors import InputError
from storage.schemas.dialogue import DIALOGUES, DRIFTS, EVALUATION, LABEL_SHEET, PORTRAYALS, SETS, UTTERANCES
from storage.schemas.mind import MIND_TABLES
from storage.schemas.run import AGENTS, METRICS
from storage.tables import Table

FULL = "full"


class DialogueStudy:
    """All arms of a seed have the same pairs, topics and draws, and differ in what the prompt shows of a card."""

    tables = (DIALOGUES, UTTERANCES, PORTRAYALS, DRIFTS, *MIND_TABLES)

    def __init__(self, inputs: StudyInputs) -> None:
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
            DialogueArm(self._scenario, spec, self._panel, replicate.stream(arm=arm)).run()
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
            ablation_metrics(portrayals, FULL),
            drift_metrics(tables[DRIFTS].collect()),
            _dialogue_metrics(dialogues),
            _test_set_metrics(dialogues, portrayals),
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


def _ablated(cast: Cast, arm: str) -> Cast:
    def without(persona: Persona) -> Persona:
        return replace(persona, innate=()) if arm == "no_traits" else replace(persona, learned=())

    return cast if arm == FULL else cast.recast([without(persona) for persona in cast.originals])


def _test_set_metrics(dialogues: pl.DataFrame, portrayals: pl.DataFrame) -> pl.DataFrame:
    """Return the rates again on the test set alone, where the paper reports them. Every arm has the same test set."""
    tested = portrayals.join(dialogues.filter(set="test"), on=["seed", "arm", "dialogue_id"], how="semi")
    rows = pl.concat([portrayal_metrics(tested), ablation_metrics(tested, FULL)]).filter(pl.col("seed").is_null())
    return rows.with_columns(
        group_by=pl.format("{} in the test set", "group_by").fill_null("set"), group=pl.col("group").fill_null("test")
    )


def _dialogue_metrics(dialogues: pl.DataFrame) -> pl.DataFrame:
    return METRICS.frame(
        [
            {"metric": metric, "arm": arm, **vars(clustered_mean(rows, pl.col(column), cluster="opener_id"))}
            for metric, column in {"mean_turns": "turns", "pass_rate": "passed"}.items()
            for (arm,), rows in dialogues.sort("arm").group_by("arm", maintain_order=True)
        ]
    )
