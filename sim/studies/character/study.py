"""Holds each script with each method, and has the judge compare them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import permutations

import polars as pl

from agents.persona.cast import Cast, agent_id
from agents.settings.mind import MindSettings
from agents.turn import Talk
from sim.engine.stream import Replicate, TickStream
from sim.engine.tasks import together
from sim.runtime.inputs import StudyInputs
from sim.runtime.study import Findings
from sim.samples.heldout import known_part
from sim.scenario.studies import ChatScript
from sim.studies.character.judging import Compare, Lineup
from sim.studies.character.metrics import HEADLINE, character_metrics, character_notes
from storage.errors import InputError, suggest
from storage.schemas.character import COMPARISONS, LINEUPS, REPLIES
from storage.schemas.mind import MIND_TABLES, STAGES
from storage.schemas.run import AGENTS, CALLS, METRICS
from storage.tables import Table


@dataclass(frozen=True)
class Sitting:
    """One agent going through one script. An agent's sittings follow each other, a tick for each line."""

    agent_id: str
    number: int
    script: ChatScript = field(compare=False)
    start: int

    @property
    def ticks(self) -> range:
        """When its lines are said."""
        return range(self.start, self.start + len(self.script.lines))

    @property
    def labels(self) -> dict[str, str | int]:
        """The columns that name it."""
        return {"agent_id": self.agent_id, "conversation": self.number}


class CharacterStudy:
    """All methods get the same lines, and the judge sees each pair in both orders."""

    tables = (REPLIES, COMPARISONS, LINEUPS, *MIND_TABLES)

    def __init__(self, inputs: StudyInputs) -> None:
        self.seeds = inputs.scenario.seeds
        scenario = self._scenario = inputs.scenario
        if not scenario.character.conversations:
            raise InputError(
                "character.conversations: is missing. Give at least one, such as `- lines: [Who are you?]`."
            )
        from_corpus = scenario.population.source == "corpus"
        self._cast = inputs.cast(known_part(inputs.corpus) if from_corpus else None)
        self._sittings = _sittings(self._cast, scenario.character.conversations)
        self._specs = {
            method.name: inputs.spec(
                self._cast, method.mind_within(scenario.mind), writer=method.model or scenario.models["writer"]
            )
            for method in scenario.character.methods
        }
        self._judge = inputs.spec(self._cast, MindSettings(voice="ttm", ttm=scenario.mind.ttm))

    async def run(self, replicate: Replicate) -> None:
        """Hold the scripts with all methods at once, and then compare them."""
        held = await together(self._converse(replicate.stream(arm=name), name) for name in self._specs)
        await self._compare(replicate.stream(), dict(zip(self._specs, held, strict=True)))

    def conclude(self, tables: Mapping[Table, pl.LazyFrame]) -> Findings:
        """Average the judge's scores and picks, and count the cost."""
        replies, comparisons, lineups = (tables[table].collect() for table in (REPLIES, COMPARISONS, LINEUPS))
        writers = {name: spec.models["writer"].name for name, spec in self._specs.items()}
        judge = self._judge.models["judge"].name
        sources = {sitting.agent_id: self._cast[sitting.agent_id].source_agent_id for sitting in self._sittings}
        source = pl.col("agent_id").replace(sources)
        replies, comparisons, lineups = (rows.with_columns(source=source) for rows in (replies, comparisons, lineups))
        metrics = character_metrics(replies, comparisons, lineups, tables[CALLS].collect(), writers, judge)
        notes = character_notes(replies, comparisons, lineups, tables[STAGES].collect())
        if judge in writers.values():
            notes.append("The judge is also a writer, and may favour its own manner. `roles.judge` can name another.")
        return Findings({AGENTS: self._cast.table().lazy(), METRICS: metrics.lazy()}, HEADLINE, notes)

    async def _converse(self, stream: TickStream, method: str) -> dict[Sitting, Talk]:
        talks = {sitting: Talk(sitting.agent_id, sitting.script.setting) for sitting in self._sittings}
        async for tick in stream.ticks(max(sitting.ticks.stop for sitting in self._sittings)):
            heard = {s: talks[s].hearing(s.script.lines[tick - s.start]) for s in self._sittings if tick in s.ticks}
            turns = await stream.perform(self._specs[method], list(heard.values()))
            for (sitting, talk), turn in zip(heard.items(), turns, strict=True):
                talks[sitting] = talk.after(turn)
                said = {"line": talk.lines[-1].text, "text": turn.text, "outcome": turn.outcome}
                stream.record([(REPLIES, sitting.labels | said), *turn.rows()])
            await self._line_up(stream, {s: turn.text for s, turn in zip(heard, turns, strict=True) if turn.text})
        return talks

    async def _line_up(self, stream: TickStream, replies: Mapping[Sitting, str]) -> None:
        if others := self._scenario.character.lineup:
            rows = await stream.perform(self._judge, [Lineup(s.agent_id, text, others) for s, text in replies.items()])
            stream.add(LINEUPS, [sitting.labels | row for sitting, row in zip(replies, rows, strict=True) if row])

    async def _compare(self, stream: TickStream, talks: Mapping[str, Mapping[Sitting, Talk]]) -> None:
        """A conversation that lacks an answer is not compared: the judge would score the failure."""
        showings = [
            (sitting, pair)
            for sitting in self._sittings
            for pair in permutations(talks, 2)
            if all(len(talks[method][sitting].lines) == 2 * len(sitting.ticks) for method in pair)
        ]
        async for _ in stream.ticks(1):
            jobs = [Compare(s.agent_id, s.script, [talks[method][s].lines for method in pair]) for s, pair in showings]
            for (sitting, pair), scores in zip(showings, await stream.perform(self._judge, jobs), strict=True):
                places = [{"method": pair[n], "against": pair[1 - n], "shown_first": n == 0} for n in (0, 1)]
                stream.add(COMPARISONS, [{**sitting.labels, **p, **s} for p, s in zip(places, scores, strict=True)])


def _sittings(cast: Cast, scripts: Sequence[ChatScript]) -> list[Sitting]:
    names = {persona.name.lower(): persona.name for persona in cast.originals if persona.name}
    for number, script in enumerate(scripts):
        if script.character and script.character.lower() not in names:
            hint = suggest(script.character, names.values()) if names else "These agents have no names."
            raise InputError(
                f"character.conversations.{number}.character: nobody is called '{script.character}'. {hint}"
            )
    sittings = []
    for persona in (cast[agent_id(number)] for number in range(len(cast))):
        start = 0
        for number, script in enumerate(scripts):
            if not script.character or script.character.lower() == (persona.name or "").lower():
                sittings.append(Sitting(persona.agent_id, number, script, start))
                start += len(script.lines)
    return sittings
