"""Gives each persona its schedule, runs the arms, and measures them."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

import polars as pl

from agents.casting.cards import cast_cards
from agents.instruments import Measurement
from agents.instruments.polarity import readable
from agents.mind import cases
from agents.mind.critic import CRITICS, Critique
from agents.mind.memory import Memory
from agents.models.caller import Caller
from agents.persona import State
from agents.persona.cast import Cast, agent_id
from agents.services import Services
from agents.settings.mind import MindSettings
from agents.turn import Turn, TurnInput, take_turn
from agents.view import Event, Line, View
from sim.engine.inputs import StudyInputs
from sim.engine.jobs import ServicesSpec, Work
from sim.engine.stream import Replicate, TickStream
from sim.engine.study import Findings, mind_notes, outcome_notes
from sim.engine.tasks import together
from sim.studies.coherence import CoherenceScenario
from sim.studies.coherence import metrics as measures
from sim.studies.coherence.schedule import read_schedule
from storage.errors import InputError
from storage.schemas.mind import CRITIQUES, JUDGEMENTS, MIND_TABLES, OK, RESPONSES, SCORES, UNREAD
from storage.schemas.run import AGENTS, METRICS
from storage.tables import Row, Table

log = logging.getLogger("threadsim")

_HEADLINE = (
    *("pcc", "pcc_gain", "state_share", "corrector_share", "valence_correlation"),
    *("l_score", "m_score", "s_score", "sm_score", "collapse_rate", "repair_rate"),
)


class CoherenceStudy:
    """Every arm meets the same events, and is judged against the same tracked state.

    The arms differ in their mind and in what the voice is told. The same appraisals move the state in all.
    """

    tables = (RESPONSES, JUDGEMENTS, *MIND_TABLES)

    def __init__(self, inputs: StudyInputs[CoherenceScenario]) -> None:
        self.seeds = inputs.scenario.seeds
        self._scenario = scenario = inputs.scenario
        _check(scenario)
        self._settings = scenario.coherence
        self._cast = inputs.cast()
        self._schedule = _schedule(inputs, self._cast)
        self._specs = {str(arm): inputs.spec(self._cast, _mind(scenario.mind, arm)) for arm in self._settings.arms}
        self._judges = _judges(inputs, self._cast)

    async def run(self, replicate: Replicate) -> None:
        await together(self._run(replicate.stream(arm=arm), arm) for arm in self._specs)

    def conclude(self, tables: Mapping[Table, pl.LazyFrame]) -> Findings:
        """Measure the arms by each judge."""
        settings, weight = self._settings, self._scenario.mind.scoring.affect_weight
        responses, judgements, critiques = (self._placed(tables[table]) for table in (RESPONSES, JUDGEMENTS, CRITIQUES))
        rows = [
            *measures.score_rows(judgements, collapse_below=settings.collapse_below, affect_weight=weight),
            *measures.valence_rows(responses, self._scenario.instrument),
            *measures.state_rows(responses, jump_above=settings.jump_above),
        ]
        if "full" in settings.arms:
            rows += measures.repair_rows(critiques.filter(arm="full"), severe_below=settings.severe_below)
        measured = {row["metric"] for row in rows if row["value"] is not None}
        derived = {AGENTS: self._cast.table().lazy(), METRICS: METRICS.frame(rows).lazy()}
        headline = [metric for metric in _HEADLINE if metric in measured or metric == "pcc"]
        return Findings(derived, headline, [*self._notes(responses, judgements), *mind_notes(tables)])

    def _placed(self, rows: pl.LazyFrame) -> pl.DataFrame:
        """Add `persona`, `source` and `life`, and put the arms in order. Borrowed cases join a seed's lives."""
        names = {agent: self._cast[agent].name or agent for agent in self._schedule}
        sources = {agent: self._cast[agent].source_agent_id for agent in names}
        life = pl.col("seed") if self._scenario.mind.cases.borrow else pl.format("{} {}", "seed", "agent_id")
        order = pl.col("arm").cast(pl.Enum(self._settings.arms))
        persona, source = pl.col("agent_id").replace(names), pl.col("agent_id").replace(sources)
        return rows.with_columns(persona=persona, source=source, life=life).sort(order, maintain_order=True).collect()

    def _notes(self, responses: pl.DataFrame, judgements: pl.DataFrame) -> Iterator[str]:
        own = judgements.filter(judge="critic")
        if "full" in self._settings.arms:
            yield (
                "The full arm keeps the text that `critic` scores best, so by that judge its gain is partly circular. "
                "Trust it as far as a judge from `coherence.judges` agrees."
            )
        if self._scenario.mind.critic == "lexical" and own["l_score"].count() == 0:
            yield (
                "The lexical critic measures no M, and no L for personas without a history. So PCC is S alone, and no "
                "case is stored. Set `mind.critic: model` to measure all three."
            )
        yield from outcome_notes(responses.lazy(), "drafts", "gave no response")
        if unmeasured := len(responses.drop_nulls("text").filter(pl.col("valence").is_null())):
            yield f"{unmeasured:,} responses have no valence. VADER reads only English; see `polarity.instrument`."
        for name in self._judges:
            yield from outcome_notes(judgements.lazy().filter(judge=name), f"judgements by `{name}`", "gave no score")

    async def _run(self, stream: TickStream, arm: str) -> None:
        """In a tick, every persona meets its next event, answers, and is judged."""
        spec = self._specs[arm]
        told, lines_kept = (State(), 0) if arm == "static" else (None, 2 * self._settings.history)
        memories: dict[str, Memory] = {}
        said: dict[str, tuple[Line, ...]] = {}
        commons: tuple[cases.Case, ...] = ()
        async for tick in stream.ticks(max(map(len, self._schedule.values()))):
            views = {agent: events[tick] for agent, events in self._schedule.items() if tick < len(events)}
            jobs = []
            for agent, view in views.items():
                events, shown = (Event(view.title, personal=True),), replace(view, lines=said.get(agent, ()))
                given = TurnInput(agent, memories.get(agent), events, shown, told=told, borrowed=commons)
                jobs.append(Work(agent, partial(_take_measured_turn, given)))
            results = await stream.perform(spec, jobs)
            for (agent, view), (turn, valence) in zip(views.items(), results, strict=True):
                stream.record(_rows(turn, view, valence))
                memories[agent] = turn.memory
                if lines_kept and turn.text:
                    exchange = (Line("Earlier", view.title), Line("You said", turn.text))
                    said[agent] = (*said.get(agent, ()), *exchange)[-lines_kept:]
                if spec.mind.cases.borrow and turn.case:
                    commons = cases.admitted(commons, [turn.case], spec.mind.cases.cap)
            answers = [(turn.agent_id, turn.memory.state, turn.text) for turn, _ in results if turn.text]
            for name, judge in self._judges.items():
                asked = [Work(a, partial(_rescore, name, state, views[a], text)) for a, state, text in answers]
                stream.add(JUDGEMENTS, await stream.perform(judge, asked))


def _rows(turn: Turn, view: View, valence: float | None) -> Iterator[tuple[Table, Row]]:
    event = {"event": view.title, "scene": cases.scene_of(view), "traits": view.traits}
    answer = {"outcome": turn.outcome, "text": turn.text, "valence": valence}
    yield from turn.rows()
    yield RESPONSES, {"agent_id": turn.agent_id, **event, **vars(turn.memory.state), **answer}
    if (kept := turn.kept) and kept.outcome:
        yield JUDGEMENTS, _judgement(turn.agent_id, "critic", kept.outcome, kept.critique)


def _judgement(agent: str, judge: str, outcome: str, critique: Critique | None) -> Row:
    scores = {name: getattr(critique, name) for name in SCORES} if critique else {}
    return {"agent_id": agent, "judge": judge, "outcome": outcome, **scores}


async def _take_measured_turn(turn_input: TurnInput, services: Services, caller: Caller) -> tuple[Turn, float | None]:
    """Return a persona's turn, and the valence of what it says."""
    turn = await take_turn(services, caller, turn_input)
    measured = await services.polarity.measure(caller, turn.text) if turn.text else None
    return turn, measured.score if isinstance(measured, Measurement) else None


async def _rescore(judge: str, state: State, view: View, text: str, services: Services, caller: Caller) -> Row:
    """Return a further judge's row for a response. Its scores change nothing."""
    critic, agent = CRITICS[services.mind.critic], caller.agent_id
    found = await critic(services, caller.fork(f"judge-{judge}"), services.cast[agent], state, view, text)
    if isinstance(found, Critique):
        return _judgement(agent, judge, OK, found)
    return _judgement(agent, judge, found.outcome.value if found else UNREAD, None)


def _check(scenario: CoherenceScenario) -> None:
    for part in ("appraiser", "critic"):
        if getattr(scenario.mind, part) == "none":
            raise InputError(f"mind.{part}: the coherence study needs one. Use `lexical` or `model`.")
    if scenario.noise:
        raise InputError("noise: the coherence study has no attack. Leave it out, or use `study: forum`.")
    if scenario.polarity.measure != "tone":
        raise InputError("polarity.measure: the coherence study compares a text's tone with affect. Use `tone`.")


def _schedule(inputs: StudyInputs[CoherenceScenario], cast: Cast) -> dict[str, list[View]]:
    scenario, settings = inputs.scenario, inputs.scenario.coherence
    if settings.events is None:
        raise InputError("coherence.events: is missing. Name a YAML or CSV file with one `text` for each event.")
    population = scenario.population
    # A schedule may speak of cards that a small `population.size` leaves out.
    known = cast_cards(population.model_copy(update={"size": None})) if population.source == "cards" else cast
    views = read_schedule(settings.events, known.originals)
    schedule = {a: views[cast[a].source_agent_id][: settings.turns] for a in map(agent_id, range(len(cast)))}
    if idle := [persona.name or persona.agent_id for persona in cast.originals if not schedule[persona.agent_id]]:
        raise InputError(f"{settings.events} has no event for {', '.join(idle[:10])}. Add some, or drop the persona.")
    if scenario.mind.appraiser == "lexical" and not all(readable(v.title) for each in views.values() for v in each):
        log.warning("Some events are not in English, and will move no state. Set `mind.appraiser: model`.")
    return schedule


def _mind(mind: MindSettings, arm: str) -> MindSettings:
    if arm == "full":
        return mind.model_copy(update={"corrector": True})
    return mind.model_copy(update={"corrector": False, "cases": mind.cases.model_copy(update={"cap": 0})})


def _judges(inputs: StudyInputs[CoherenceScenario], cast: Cast) -> dict[str, ServicesSpec]:
    """Return the further judges. The lexical one costs nothing, so it always sits beside a `model` critic."""
    mind = inputs.scenario.mind
    by_model, lexical = (mind.model_copy(update={"critic": form}) for form in ("model", "lexical"))
    judges = {n: inputs.spec(cast, by_model, critic=m) for n, m in inputs.scenario.coherence.judges.items()}
    return judges | ({"lexical": inputs.spec(cast, lexical)} if mind.critic == "model" else {})
