"""Gives each persona its schedule, runs the arms, and measures them."""

import logging
from collections.abc import Iterator, Mapping

import polars as pl

from agents.casting.cards import cast_cards
from agents.instruments.valence import readable
from agents.persona.cast import Cast, agent_id
from agents.settings.mind import MindSettings
from agents.view import View
from sim.engine.messages import ServicesSpec
from sim.engine.stream import Replicate
from sim.engine.tasks import together
from sim.metrics.mind import mind_notes, outcome_notes
from sim.runtime.inputs import StudyInputs
from sim.runtime.study import Findings
from sim.scenario.schema import Scenario
from sim.studies.coherence import metrics as measures
from sim.studies.coherence.arm import CoherenceArm, CoherenceSetup
from sim.studies.coherence.schedule import read_schedule
from storage.errors import InputError
from storage.schemas.coherence import JUDGEMENTS, RESPONSES
from storage.schemas.mind import CRITIQUES, MIND_TABLES
from storage.schemas.run import AGENTS, METRICS
from storage.tables import Table

log = logging.getLogger("threadsim")

_HEADLINE = (
    *("pcc", "pcc_gain", "state_share", "corrector_share", "valence_correlation"),
    *("l_score", "m_score", "s_score", "sm_score", "collapse_rate", "repair_rate"),
)


class CoherenceStudy:
    """Every arm meets the same events, and is judged against the same tracked state."""

    tables = (RESPONSES, JUDGEMENTS, *MIND_TABLES)

    def __init__(self, inputs: StudyInputs) -> None:
        self.seeds = inputs.scenario.seeds
        scenario, settings = inputs.scenario, inputs.scenario.coherence
        _check(scenario)
        self._scenario = scenario
        self._cast = inputs.cast()
        schedule = _schedule(inputs, self._cast)
        specs: dict[str, ServicesSpec] = {
            arm: inputs.spec(self._cast, _mind(scenario.mind, arm)) for arm in settings.arms
        }
        self._setup = CoherenceSetup(schedule, specs, _judges(inputs, self._cast), settings.history)

    async def run(self, replicate: Replicate) -> None:
        """Run all arms at once."""
        arms = self._scenario.coherence.arms
        await together(CoherenceArm(self._setup, replicate.stream(arm=arm), arm).run() for arm in arms)

    def conclude(self, tables: Mapping[Table, pl.LazyFrame]) -> Findings:
        """Measure the arms by each judge."""
        settings, weight = self._scenario.coherence, self._scenario.mind.scoring.affect_weight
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
        names = {agent: self._cast[agent].name or agent for agent in self._setup.schedule}
        sources = {agent: self._cast[agent].source_agent_id for agent in names}
        life = pl.col("seed") if self._scenario.mind.cases.borrow else pl.format("{} {}", "seed", "agent_id")
        order = pl.col("arm").cast(pl.Enum(self._scenario.coherence.arms))
        return (
            rows.with_columns(
                persona=pl.col("agent_id").replace(names), source=pl.col("agent_id").replace(sources), life=life
            )
            .sort(order, maintain_order=True)
            .collect()
        )

    def _notes(self, responses: pl.DataFrame, judgements: pl.DataFrame) -> Iterator[str]:
        own = judgements.filter(judge="critic")
        if "full" in self._scenario.coherence.arms:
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
        for name in self._setup.judges:
            yield from outcome_notes(judgements.lazy().filter(judge=name), f"judgements by `{name}`", "gave no score")


def _check(scenario: Scenario) -> None:
    for part in ("appraiser", "critic"):
        if getattr(scenario.mind, part) == "none":
            raise InputError(f"mind.{part}: the coherence study needs one. Use `lexical` or `model`.")
    if scenario.noise:
        raise InputError("noise: the coherence study has no attack. Leave it out, or use `study: forum`.")
    if scenario.polarity.measure != "tone":
        raise InputError("polarity.measure: the coherence study compares a text's tone with affect. Use `tone`.")


def _schedule(inputs: StudyInputs, cast: Cast) -> dict[str, list[View]]:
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


def _judges(inputs: StudyInputs, cast: Cast) -> dict[str, ServicesSpec]:
    """Return the further judges. The lexical one costs nothing, so it always sits beside a `model` critic."""
    mind = inputs.scenario.mind
    by_model, lexical = (mind.model_copy(update={"critic": form}) for form in ("model", "lexical"))
    judges = {n: inputs.spec(cast, by_model, critic=m) for n, m in inputs.scenario.coherence.judges.items()}
    return judges | ({"lexical": inputs.spec(cast, lexical)} if mind.critic == "model" else {})
