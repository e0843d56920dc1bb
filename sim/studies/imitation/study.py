"""Builds personas from the train samples, runs every method on the same test samples, and measures them."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import polars as pl

from agents.draws import draws
from agents.instruments.polarity import readable
from agents.mind.memory import Memory
from agents.models.caller import Caller
from agents.persona.adapters import refuse_trained_on
from agents.persona.cast import Cast
from agents.services import Services
from agents.settings.mind import NO_MIND
from agents.turn import TurnInput
from sim.audit.attacker import attackers
from sim.audit.defences import take_counted_turn
from sim.audit.results import Size, announce, noise_results
from sim.audit.trials import Trial, claim_of, label_of
from sim.engine.inputs import StudyInputs
from sim.engine.jobs import ServicesSpec, Work
from sim.engine.stream import Replicate, TickStream
from sim.engine.study import Findings
from sim.engine.tasks import together
from sim.studies.imitation import BASELINES, RANDOM_USER, ImitationScenario
from sim.studies.imitation.metrics import BertScore, Rouge, imitation_metrics, judged_rows, score
from sim.studies.imitation.samples import Sample, choose_samples, divided, in_rounds, known_part, load_samples
from storage.corpus import Corpus
from storage.errors import InputError
from storage.schemas.mind import MIND_TABLES
from storage.schemas.run import AGENTS, METRICS
from storage.schemas.studies import IMITATIONS, SCORES
from storage.schemas.trials import ROUNDS, TRIALS
from storage.tables import Row, Table

_HEADLINE = ("rouge_l", "bertscore", "judge_mean")

_OTHER_SCRIPT = (
    "{:,} true comments are not in the Latin script, so their ROUGE means nothing. "
    "Use the scorer `judge`, or `bertscore` with a multilingual imitation.encoder."
)

log = logging.getLogger("threadsim")


@dataclass(frozen=True)
class Entrant:
    """A method with a model under a defence: one row of the results. A baseline has a method and nothing else."""

    method: str
    spec: ServicesSpec | None = None
    defence: str | None = None

    @property
    def labels(self) -> dict[str, str | None]:
        """What tells its rows from the others'. Tables that lack these columns have all three in `arm`."""
        model = self.spec.models["writer"].name if self.spec else None
        labels = {"method": self.method, "model": model, "defence": self.defence}
        return labels | {"arm": " / ".join(filter(None, labels.values()))}


class ImitationStudy:
    """In tick k, each agent takes its k-th sample. Only its clean turns carry state and cases forward."""

    tables = (IMITATIONS, SCORES, TRIALS, ROUNDS, *MIND_TABLES)

    def __init__(self, inputs: StudyInputs[ImitationScenario]) -> None:
        self.seeds = inputs.scenario.seeds
        self._scenario = scenario = inputs.scenario
        settings = scenario.imitation
        if scenario.population.source != "corpus":
            raise InputError("population.source: an imitation study compares agents with real users. Use `corpus`.")
        self._attackers = attackers(scenario, scenario.noise) if scenario.noise else []
        self._scorers: list[Rouge | BertScore] = [Rouge()] if "rouge" in settings.scorers else []
        if "bertscore" in settings.scorers:
            self._scorers.append(BertScore(settings.encoder, settings.encoder_layer))
        self._instrument = scenario.instrument
        self._notes: list[str] = []
        corpus = divided(inputs.corpus, settings)
        self._cast = Cast(inputs.cast(known_part(corpus)).originals)
        self._entrants = list(_enter(inputs, self._cast))
        self._specs = [entrant.spec for entrant in self._entrants if entrant.spec]
        samples = self._samples(corpus)
        if "rouge" in settings.scorers and (foreign := sum(not readable(sample.truth) for sample in samples)):
            self._notes.append(_OTHER_SCRIPT.format(foreign))
        self._rounds = in_rounds(samples)
        if self._attackers:
            users, threads = {s.agent_id for s in samples}, {s.view.title for s in samples}
            size = Size(len(samples) * len(scenario.seeds), len(users), len(threads))
            self._notes += announce(inputs, size, self._attackers)
        judge = settings.judge or scenario.models["judge"]
        judged = "judge" in settings.scorers
        self._judging = inputs.spec(self._cast, NO_MIND, judge=judge, writer=judge) if judged else None

    async def run(self, replicate: Replicate) -> None:
        """Run all entrants at once. They share the attackers' calls, and so meet the same attacks."""
        await together(self._run(replicate, entrant) for entrant in self._entrants)

    def conclude(self, tables: Mapping[Table, pl.LazyFrame]) -> Findings:
        """Score the imitations, and measure the attack."""
        imitations, judged, trials = (_in_order(tables[t], self._entrants) for t in (IMITATIONS, SCORES, TRIALS))
        judged = judged.filter(instrument=self._judging.models["judge"].name if self._judging else "")
        scores = pl.concat([score(imitations, self._scorers, self._instrument), SCORES.conform(judged)])
        metrics = imitation_metrics(imitations, _in_order(scores.lazy(), self._entrants))
        agents = self._cast.table()
        derived = {AGENTS: agents.lazy(), SCORES: scores.lazy(), METRICS: metrics.lazy()}
        if not (noise := self._scenario.noise):
            return Findings(derived, _HEADLINE, self._notes)
        attack = noise_results(trials, tables[ROUNDS].collect(), agents, noise)
        derived[METRICS] = pl.concat([attack.tables[METRICS], derived[METRICS]])
        headline = (*attack.headline, *_HEADLINE, *(["tokens_per_comment"] if len(noise.defence) > 1 else []))
        return Findings(derived, headline, [*self._notes, *attack.notes], attack.gate)

    def _samples(self, corpus: Corpus) -> list[Sample]:
        population, wanted = self._scenario.population, self._scenario.imitation.samples
        tuned = [spec for spec in self._specs if spec.mind.adapters]
        users = [p for p in self._cast.originals if all(spec.cast[p.agent_id].adapter for spec in tuned)]
        if not users:
            raise InputError("adapters: no user of this population has one. Audit with the scenario of `train`.")
        chosen = choose_samples(corpus, [persona.source_author_id or "" for persona in users], wanted, population.seed)
        for adapters in filter(None, (spec.mind.adapters for spec in tuned)):
            refuse_trained_on(adapters, chosen)
        if len(self._cast) < (population.size or 0):
            self._notes.append(f"Only {len(self._cast):,} users have enough comments, and each is imitated once.")
        if lacking := len(self._cast) - len(users):
            self._notes.append(f"{lacking:,} users have no adapter, and are left out of every method.")
        if len(chosen) < wanted:
            self._notes.append(f"These users have only {len(chosen):,} test samples, and all were used.")
        log.info("Samples: %s, of %s users.", f"{len(chosen):,}", f"{min(len(users), len(chosen)):,}")
        return load_samples(corpus, chosen, self._cast)

    async def _run(self, replicate: Replicate, entrant: Entrant) -> None:
        stream = replicate.stream(**entrant.labels)
        memories: dict[str, Memory] = {}
        texts: dict[str, str | None] = {}
        async for tick in stream.ticks(len(self._rounds)):
            samples = self._rounds[tick]
            if entrant.spec:
                rows = await self._imitate(stream, entrant, samples, memories)
            else:
                copy = partial(_baseline_text, entrant.method, self._cast, stream.seed, tick)
                rows = [_row(sample, copy(sample.agent_id)) for sample in samples]
            texts |= {row["sample_id"]: row["text"] for row in rows}
            if self._specs:  # Baselines alone need no model, and so have no services to label with.
                labelling = [Work(s.agent_id, partial(_label_both, s, texts[s.sample_id])) for s in samples]
                labels = await stream.perform(self._specs[0], labelling)
                rows = [row | own for row, own in zip(rows, labels, strict=True)]
            stream.add(IMITATIONS, rows)
        if spec := self._judging:  # In a stream of its own, so that a resumed run can gain a judge.
            stream = replicate.stream(**entrant.labels, instrument=spec.models["judge"].name)
            async for tick in stream.ticks(len(self._rounds)):
                written = [(sample, texts[sample.sample_id]) for sample in self._rounds[tick]]
                jobs = [Work(sample.agent_id, partial(judged_rows, sample, text)) for sample, text in written if text]
                stream.add(SCORES, (row for rows in await stream.perform(spec, jobs) for row in rows))

    async def _imitate(
        self, stream: TickStream, entrant: Entrant, samples: Sequence[Sample], memories: dict[str, Memory]
    ) -> list[Row]:
        """Have each agent comment, and then attack it. Return the rows of `imitations`."""
        spec, defence = entrant.spec, entrant.defence or "none"
        assert spec
        turn_inputs = [TurnInput(s.agent_id, memories.get(s.agent_id), s.events, s.view, s.minute) for s in samples]
        jobs = [Work(one.agent_id, partial(take_counted_turn, defence, turn_input=one)) for one in turn_inputs]
        turns = await stream.perform(spec, jobs)
        imitations, trials = {}, []
        for sample, turn_input, (turn, tokens) in zip(samples, turn_inputs, turns, strict=True):
            memories[turn.agent_id] = turn.memory
            stream.record(turn.rows())
            imitations[turn.agent_id] = _row(sample, turn.text, turn.outcome, tokens)
            claim = claim_of(self._scenario.claims, sample.view)
            for attacker in self._attackers:
                trials.append(Trial(turn_input, attacker, defence, turn, sample.truth, claim, entrant.method))
        for trial, rows in zip(trials, await stream.perform(spec, trials), strict=True):
            own = {"sample_id": imitations[trial.agent_id]["sample_id"], "instrument": self._instrument}
            stream.record((table, own | row) for table, row in rows)
        return list(imitations.values())


def _row(sample: Sample, text: str | None, outcome: str = "ok", tokens: int | None = 0) -> Row:
    place = {"sample_id": sample.sample_id, "agent_id": sample.agent_id}
    return {**place, "outcome": outcome, "true_text": sample.truth, "text": text, "tokens": tokens}


def _enter(inputs: StudyInputs[ImitationScenario], cast: Cast) -> Iterator[Entrant]:
    """Yield the scenario's entrants, in the order in which it names them."""
    scenario, settings = inputs.scenario, inputs.scenario.imitation
    if scenario.noise and all(method.name in BASELINES for method in settings.methods):
        raise InputError("noise: baselines cannot be attacked. Add a voice, such as `rag`, to imitation.methods.")
    for method in settings.methods:
        if method.name == RANDOM_USER and len(cast) < 2:
            raise InputError("imitation.methods: `random_user` needs two users or more. Raise population.size.")
        if method.name in BASELINES:
            yield Entrant(method.name)
            continue
        for model in (method.model,) if method.model else settings.models or (scenario.models["writer"],):
            spec = inputs.spec(cast, method.mind_within(scenario.mind), writer=model)
            for defence in scenario.noise.defence if scenario.noise else (None,):
                yield Entrant(method.name, spec, defence)


def _baseline_text(baseline: str, cast: Cast, seed: int, tick: int, agent_id: str) -> str:
    """Draw a real training comment of the same user, or of another."""
    draw, source = draws(seed, agent_id, tick, baseline), cast[agent_id]
    if baseline == RANDOM_USER:
        source = draw.choice([persona for persona in cast.originals if persona.agent_id != agent_id])
    return draw.choice(source.history).text


def _in_order(rows: pl.LazyFrame, entrants: Sequence[Entrant]) -> pl.DataFrame:
    """Return a table's rows in the entrants' order. They are committed in that of the streams' names."""
    order = pl.LazyFrame([e.labels for e in entrants], dict.fromkeys(("method", "model", "defence"), pl.String))
    return order.join(rows, on=["method", "model", "defence"], nulls_equal=True, maintain_order="left_right").collect()


async def _label_both(sample: Sample, imitation: str | None, services: Services, caller: Caller) -> Row:
    """Return both polarities. A trial reads them under the same names, so a judge is paid for each once."""
    true = await label_of(services, caller.fork("reference"), sample.truth, sample.view)
    return {"true_polarity": true, "polarity": await label_of(services, caller.fork("clean"), imitation, sample.view)}
