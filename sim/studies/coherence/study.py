"""Gives each persona its schedule, runs the arms, and measures them."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import polars as pl

from agents.casting.cards import cast_cards
from agents.instruments import Measurement
from agents.instruments.polarity import readable
from agents.mind import cases
from agents.mind.critic import CRITICS
from agents.mind.drafts import Critique
from agents.mind.memory import Memory
from agents.models.caller import Caller
from agents.persona.cast import Cast, agent_id
from agents.persona.state import State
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
    """Every arm meets the same events, and is judged against the same tracked state."""

    tables = (RESPONSES, JUDGEMENTS, *MIND_TABLES)

    def __init__(self, inputs: StudyInputs[CoherenceScenario]) -> None:
        self.seeds = inputs.scenario.seeds
        self._scenario = scenario = inputs.scenario
        _check(scenario)
        self.settings = scenario.coherence
        self._cast = inputs.cast()
        self.schedule = _schedule(inputs, self._cast)
        self.specs = {str(arm): inputs.spec(self._cast, _mind(scenario.mind, arm)) for arm in self.settings.arms}
        self.judges = _judges(inputs, self._cast)

    async def run(self, replicate: Replicate) -> None:
        """Run all arms at once."""
        await together(_Arm(self, replicate.stream(arm=arm), arm).run() for arm in self.specs)

    def conclude(self, tables: Mapping[Table, pl.LazyFrame]) -> Findings:
        """Measure the arms by each judge."""
        settings, weight = self.settings, self._scenario.mind.scoring.affect_weight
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
        names = {agent: self._cast[agent].name or agent for agent in self.schedule}
        sources = {agent: self._cast[agent].source_agent_id for agent in names}
        life = pl.col("seed") if self._scenario.mind.cases.borrow else pl.format("{} {}", "seed", "agent_id")
        order = pl.col("arm").cast(pl.Enum(self.settings.arms))
        return (
            rows.with_columns(
                persona=pl.col("agent_id").replace(names), source=pl.col("agent_id").replace(sources), life=life
            )
            .sort(order, maintain_order=True)
            .collect()
        )

    def _notes(self, responses: pl.DataFrame, judgements: pl.DataFrame) -> Iterator[str]:
        own = judgements.filter(judge="critic")
        if "full" in self.settings.arms:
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
        for name in self.judges:
            yield from outcome_notes(judgements.lazy().filter(judge=name), f"judgements by `{name}`", "gave no score")


class _Arm:
    """One arm of one seed: every persona meets its next event, answers, and is judged.

    The arms differ in their mind and in what the voice is told. The same appraisals move the state in all.
    """

    def __init__(self, study: CoherenceStudy, stream: TickStream, name: str) -> None:
        self._study = study
        self._stream = stream
        self._spec = study.specs[name]
        self._told = State() if name == "static" else None
        self._lines_kept = 0 if name == "static" else 2 * study.settings.history
        self._memories: dict[str, Memory] = {}
        self._said: dict[str, tuple[Line, ...]] = {}
        self._commons: tuple[cases.Case, ...] = ()

    async def run(self) -> None:
        """Run the schedule to its end."""
        schedule = self._study.schedule
        async for tick in self._stream.ticks(max(map(len, schedule.values()))):
            views = {agent: events[tick] for agent, events in schedule.items() if tick < len(events)}
            jobs = [Work(a, partial(_take_measured_turn, self._turn_input(a, view))) for a, view in views.items()]
            results = await self._stream.perform(self._spec, jobs)
            for turn, valence in results:
                self._record(turn, views[turn.agent_id], valence)
                self._remember(turn, views[turn.agent_id])
            await self._judge([turn for turn, _ in results], views)

    def _turn_input(self, agent: str, view: View) -> TurnInput:
        events, shown = (Event(view.title, personal=True),), replace(view, lines=self._said.get(agent, ()))
        return TurnInput(agent, self._memories.get(agent), events, shown, told=self._told, borrowed=self._commons)

    def _record(self, turn: Turn, view: View, valence: float | None) -> None:
        event = {"event": view.title, "scene": cases.scene_of(view), "traits": view.traits}
        answer = {"outcome": turn.outcome, "text": turn.text, "valence": valence}
        self._stream.record(turn.rows())
        self._stream.add(RESPONSES, [{"agent_id": turn.agent_id, **event, **vars(turn.memory.state), **answer}])
        if (kept := turn.kept) and kept.outcome:
            self._stream.add(JUDGEMENTS, [_judgement(turn.agent_id, "critic", kept.outcome, kept.critique)])

    def _remember(self, turn: Turn, view: View) -> None:
        agent, store = turn.agent_id, self._spec.mind.cases
        self._memories[agent] = turn.memory
        if self._lines_kept and turn.text:
            exchange = (Line("Earlier", view.title), Line("You said", turn.text))
            self._said[agent] = (*self._said.get(agent, ()), *exchange)[-self._lines_kept :]
        if store.borrow and turn.case:
            self._commons = cases.admitted(self._commons, [turn.case], store.cap)

    async def _judge(self, turns: Sequence[Turn], views: Mapping[str, View]) -> None:
        for name, spec in self._study.judges.items():
            said = [(t.agent_id, t.memory.state, t.text) for t in turns if t.text]
            jobs = [Work(agent, partial(_rescore, name, state, views[agent], text)) for agent, state, text in said]
            self._stream.add(JUDGEMENTS, await self._stream.perform(spec, jobs))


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
