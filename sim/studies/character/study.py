"""Holds each script with each method, and has a judge compare them. The judge never learns which wrote what."""

import string
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import permutations
from operator import mul

import polars as pl

from agents.models.asking import Failure, Question, ask, is_local, sampling
from agents.models.caller import Caller
from agents.persona.cast import Cast, agent_id
from agents.retrieval.recall import Document
from agents.services import Services
from agents.settings.mind import MindSettings
from agents.turn import Talk
from agents.view import Line
from agents.voices.ttm import Script
from sim.engine.inputs import StudyInputs
from sim.engine.jobs import Work
from sim.engine.stream import Replicate, TickStream
from sim.engine.study import Findings
from sim.engine.tasks import together
from sim.studies.character import CharacterScenario, ChatScript
from sim.studies.character.metrics import HEADLINE, character_metrics, character_notes
from sim.studies.imitation.samples import known_part
from storage.errors import InputError, suggest
from storage.schemas.mind import MIND_TABLES, STAGES
from storage.schemas.run import AGENTS, CALLS, METRICS
from storage.schemas.studies import COMPARISONS, LINEUPS, REPLIES
from storage.tables import Row, Table

_QUESTIONS = {
    "persona_consistency": "how well do the manner and conduct fit the character",
    "knowledge_accuracy": "how well does what is said agree with what the character knows",
    "conversation_quality": "how fluent and engaging are the answers",
}
_SIDES = ("A", "B")
_SAMPLING = {"temperature": 0.2, "top_p": 0.8}  # The paper's.


@dataclass(frozen=True)
class Sitting:
    """One agent going through one script. An agent's sittings follow each other, a tick for each line."""

    agent_id: str
    number: int
    script: ChatScript = field(compare=False)
    start: int

    @property
    def ticks(self) -> range:
        return range(self.start, self.start + len(self.script.lines))

    @property
    def labels(self) -> dict[str, str | int]:
        """The columns that name it."""
        return {"agent_id": self.agent_id, "conversation": self.number}


class CharacterStudy:
    """All methods get the same lines, and the judge sees each pair in both orders."""

    tables = (REPLIES, COMPARISONS, LINEUPS, *MIND_TABLES)

    def __init__(self, inputs: StudyInputs[CharacterScenario]) -> None:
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
        sources = {sitting.agent_id: self._cast[sitting.agent_id].source_agent_id for sitting in self._sittings}
        sitting = pl.format("{}/{}", pl.col("agent_id").replace(sources), "conversation")
        frames = {t: tables[t].with_columns(sitting=sitting).collect() for t in (REPLIES, COMPARISONS, LINEUPS)}
        frames |= {table: tables[table].collect() for table in (CALLS, STAGES)}
        writers = {name: spec.models["writer"].name for name, spec in self._specs.items()}
        judge = self._judge.models["judge"].name
        metrics = character_metrics(frames, writers, judge)
        notes = list(character_notes(frames))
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
            if others := self._scenario.character.lineup:
                replies = {sitting: turn.text for sitting, turn in zip(heard, turns, strict=True) if turn.text}
                jobs = [Work(s.agent_id, partial(_pick_from_lineup, text, others)) for s, text in replies.items()]
                rows = await stream.perform(self._judge, jobs)
                stream.add(LINEUPS, [sitting.labels | row for sitting, row in zip(replies, rows, strict=True) if row])
        return talks

    async def _compare(self, stream: TickStream, talks: Mapping[str, Mapping[Sitting, Talk]]) -> None:
        """A conversation that lacks an answer is not compared: the judge would score the failure."""
        showings = [
            (sitting, pair)
            for sitting in self._sittings
            for pair in permutations(talks, 2)
            if all(len(talks[method][sitting].lines) == 2 * len(sitting.ticks) for method in pair)
        ]
        async for _ in stream.ticks(1):
            jobs = [
                Work(s.agent_id, partial(_score_pair, s.script, [talks[method][s].lines for method in pair]))
                for s, pair in showings
            ]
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


async def _score_pair(
    script: ChatScript, versions: Sequence[Sequence[Line]], services: Services, caller: Caller
) -> list[Row]:
    """Return the outcome and the scores of two versions of one conversation, which are shown in the order given."""
    # "10" starts as "1" does, which would make a local model read the prompt once for each option.
    scale = tuple(map(str, range(0, 11, 2 if is_local(caller, "judge") else 1)))
    questions = {
        f"{criterion}_{side}": Question(f"In conversation {side}, from 0 (worst) to 10, {asked}?", scale)
        for side in _SIDES
        for criterion, asked in _QUESTIONS.items()
    }
    persona, budget = services.cast[caller.agent_id], caller.models["judge"].settings.prompt_budget
    graph, facts = services.library.graph(persona), list(script.facts)
    for line in () if facts else script.lines:
        facts += [services.builder.clip(fact, budget // 10) for fact in await graph.search(services.recall, line, 2)]
    shown = [[Line(line.speaker, " ".join(line.text.split())) for line in lines] for lines in versions]
    context = services.prompts.render(
        "character_comparison",
        name=persona.name or "The character",
        profile=services.builder.clip(" ".join(persona.attributes + persona.habits), budget // 3),
        facts=list(dict.fromkeys(facts)),
        setting=script.setting,
        versions=dict(zip(_SIDES, shown, strict=True)),
    )
    replies = await ask(caller, "judge", "compare", context, questions, **sampling(caller, "judge", **_SAMPLING))
    if isinstance(replies, Failure):
        return [{"outcome": replies.outcome.value} for _ in _SIDES]
    means = {name: round(sum(map(mul, map(int, scale), reply.weights)), 4) for name, reply in replies.items()}
    return [{"outcome": "ok", **{c: means[f"{c}_{side}"] for c in _QUESTIONS}} for side in _SIDES]


async def _pick_from_lineup(reply: str, others: int, services: Services, caller: Caller) -> Row | None:
    """Hide a reply's longest sentence among the real ones nearest to it in meaning, and have the judge pick it out.

    Return None if there are too few real lines, or nothing is spoken.
    """
    persona, generated = services.cast[caller.agent_id], _longest_sentence(reply)
    real = sorted({_longest_sentence(text) for text in services.library.manner(persona).texts} - {"", generated})
    if not generated or len(real) < others:
        return None
    documents = [Document("sentence", sentence) for sentence in real]
    cosines = await services.recall.similarities(persona.source_agent_id, generated, documents)
    lines = [sentence for _, sentence in sorted(zip(cosines, real, strict=True), reverse=True)[:others]]
    draw = caller.draws("lineup")
    draw.shuffle(lines)
    place = draw.randrange(others + 1)
    lines.insert(place, generated)
    lettered = dict(zip(string.ascii_uppercase, lines, strict=False))
    context = services.prompts.render("character_lineup", name=persona.name, lines=lettered)
    question = {"imitation": Question("Which line is the imitation?", tuple(lettered))}
    replies = await ask(caller, "judge", "lineup", context, question, **sampling(caller, "judge", **_SAMPLING))
    shown = {"lines": lines, "generated": place}
    if isinstance(replies, Failure):
        return {**shown, "outcome": replies.outcome.value}
    return {**shown, "outcome": "ok", "picked": list(lettered).index(replies["imitation"].text)}


def _longest_sentence(text: str) -> str:
    return " ".join(max(Script.of(text).spoken, key=len, default="").split())
