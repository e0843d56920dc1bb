"""Builds personas from the train samples, runs every method on the same test samples, and measures them."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import polars as pl

from agents.casting.cast import Cast
from agents.memory import Memory
from agents.settings.mind import MindSettings
from agents.training.adapters import refuse_trained_on
from sim.engine.messages import Stage
from sim.engine.tasks import together
from sim.metrics.imitation import imitation_metrics
from sim.noise import results as noise
from sim.noise.attacker import attackers
from sim.noise.trials import Trial
from sim.scenario.imitation import FLOORS, RANDOM_USER
from sim.session import Session, Stream
from sim.studies import Findings
from sim.studies.imitation.jobs import Copy, Imitate
from sim.studies.imitation.judge import Judge
from sim.studies.imitation.samples import Sample, choose_samples, divided, in_rounds, known_part, load_samples
from sim.studies.imitation.scoring import open_scorers, score
from sim.workshop import Workshop
from storage.corpus import Corpus
from storage.errors import InputError
from storage.schemas.imitation import IMITATIONS, SCORES
from storage.schemas.mind import MIND_TABLES
from storage.schemas.run import AGENTS, METRICS
from storage.schemas.trials import TRIALS
from storage.tables import Row, Table

_HEADLINE = ("rouge_l", "bertscore", "judge_mean")
_NO_MIND = MindSettings(voice="persona", appraiser="none", critic="none")

log = logging.getLogger("threadsim")


@dataclass(frozen=True)
class Entrant:
    """One method with one model under one defence. A floor has neither of the two."""

    stage: Stage
    method: str
    model: str | None = None
    defence: str | None = None

    @property
    def labels(self) -> dict[str, str | None]:
        """What tells its rows from the others'. Tables that lack these columns have all three in `arm`."""
        arm = " / ".join(filter(None, (self.method, self.model, self.defence)))
        return {"method": self.method, "model": self.model, "defence": self.defence, "arm": arm}


class ImitationStudy:
    """In tick k, each agent takes its k-th sample. Only its clean turns carry state and cases forward."""

    tables = (IMITATIONS, SCORES, TRIALS, *MIND_TABLES)

    def __init__(self, workshop: Workshop) -> None:
        self._scenario = scenario = workshop.scenario
        self._settings = settings = scenario.imitation
        if scenario.population.source != "corpus":
            raise InputError("population.source: an imitation study compares agents with real users. Use `corpus`.")
        self._attackers = attackers(scenario, scenario.noise) if scenario.noise else []
        self._scorers = open_scorers(settings)
        self._instrument = scenario.polarity.title(scenario.models["polarity"].name)
        self._notes: list[str] = []
        corpus = divided(workshop.corpus, settings)
        self._cast = Cast(workshop.cast(known_part(corpus)).originals)
        self._entrants = list(self._enter(workshop))
        self._rounds = in_rounds(self._samples(corpus))
        judge = settings.judge or scenario.models["judge"]
        self._judging = workshop.stage(self._cast, _NO_MIND, judge=judge) if "judge" in settings.scorers else None

    async def run(self, session: Session) -> None:
        """Run all seeds and entrants at once. They share the attackers' calls, and so meet the same attacks."""
        await together(self._run(session, seed, entrant) for seed in self._scenario.seeds for entrant in self._entrants)

    def conclude(self, tables: Mapping[Table, pl.LazyFrame]) -> Findings:
        """Score the imitations, and measure the attack."""
        imitations, agents = tables[IMITATIONS].collect(), self._cast.table()
        judge = self._judging and self._judging.models["judge"].name
        judged = tables[SCORES].filter(pl.col("instrument") == (judge or "")).collect()
        scores = pl.concat([score(imitations, self._scorers, self._instrument), judged])
        metrics = imitation_metrics(imitations, scores, [method.name for method in self._settings.methods])
        headline, notes, missed = list(_HEADLINE), self._notes, None
        if settings := self._scenario.noise:
            attack, attack_notes = noise.noise_results(tables[TRIALS].collect(), agents)
            metrics, notes = pl.concat([attack, metrics]), notes + attack_notes
            headline = [*noise.HEADLINE, *headline, *(["tokens_per_comment"] if len(settings.defence) > 1 else [])]
            missed = noise.limit_missed(attack, settings.fail_above)
        return Findings(
            {AGENTS: agents.lazy(), SCORES: scores.lazy(), METRICS: metrics.lazy()}, headline, notes, missed
        )

    def _enter(self, workshop: Workshop) -> Iterator[Entrant]:
        scenario, settings = self._scenario, self._settings
        if scenario.noise and all(method.name in FLOORS for method in settings.methods):
            raise InputError("noise: floors cannot be attacked. Add a voice, such as `rag`, to imitation.methods.")
        for method in settings.methods:
            if method.name == RANDOM_USER and len(self._cast) < 2:
                raise InputError("imitation.methods: `random_user` needs two users or more. Raise population.size.")
            if method.name in FLOORS:
                yield Entrant(workshop.stage(self._cast, _NO_MIND), method.name)
                continue
            for model in (method.model,) if method.model else settings.models or (scenario.models["writer"],):
                stage = workshop.stage(self._cast, method.mind_within(scenario.mind), writer=model)
                for defence in scenario.noise.defence if scenario.noise else (None,):
                    yield Entrant(stage, method.name, model.name, defence)

    def _samples(self, corpus: Corpus) -> list[Sample]:
        tuned = [entrant.stage for entrant in self._entrants if entrant.stage.mind.adapters]
        users = [p for p in self._cast.originals if all(stage.cast[p.agent_id].adapter for stage in tuned)]
        if not users:
            raise InputError("adapters: no user of this population has one. Audit with the scenario of `train`.")
        if lacking := len(self._cast) - len(users):
            self._notes.append(f"{lacking:,} users have no adapter, and are left out of every method.")
        authors = [persona.source_author_id or "" for persona in users]
        chosen = choose_samples(corpus, authors, self._settings.samples, self._scenario.population.seed)
        for adapters in filter(None, (stage.mind.adapters for stage in tuned)):
            refuse_trained_on(adapters, chosen)
        if len(chosen) < self._settings.samples:
            self._notes.append(f"These users have only {len(chosen):,} test samples, and all were used.")
        log.info("Samples: %s, of %s users.", f"{len(chosen):,}", f"{min(len(users), len(chosen)):,}")
        return load_samples(corpus, chosen, self._cast)

    async def _run(self, session: Session, seed: int, entrant: Entrant) -> None:
        stream = session.stream(seed, **entrant.labels)
        memories: dict[str, Memory] = {}
        texts: dict[str, str | None] = {}
        for tick in stream.ticks(len(self._rounds)):
            if entrant.model:
                rows = await self._imitate(stream, entrant, self._rounds[tick], memories)
            else:
                rows = await stream.perform(entrant.stage, [Copy(s, entrant.method) for s in self._rounds[tick]])
            stream.add(IMITATIONS, rows)
            texts |= {row["sample_id"]: row["text"] for row in rows}
        if stage := self._judging:  # In a stream of its own, so that a resumed run can gain a judge.
            stream = session.stream(seed, **entrant.labels, instrument=stage.models["judge"].name)
            for tick in stream.ticks(len(self._rounds)):
                jobs = [Judge(sample, text) for sample in self._rounds[tick] if (text := texts[sample.sample_id])]
                stream.add(SCORES, (row for rows in await stream.perform(stage, jobs) for row in rows))

    async def _imitate(
        self, stream: Stream, entrant: Entrant, samples: list[Sample], memories: dict[str, Memory]
    ) -> list[Row]:
        defence = entrant.defence or "none"
        jobs = [Imitate(sample, memories.get(sample.agent_id), defence) for sample in samples]
        results = await stream.perform(entrant.stage, jobs)
        trials = [
            (job.sample, Trial(job.sample.cue(job.memory), attacker, defence, turn, job.sample.truth))
            for attacker in self._attackers
            for job, (turn, _) in zip(jobs, results, strict=True)
        ]
        tried = await stream.perform(entrant.stage, [trial for _, trial in trials])
        for (sample, _), rows in zip(trials, tried, strict=True):
            stream.add(TRIALS, (row | {"sample_id": sample.sample_id, "instrument": self._instrument} for row in rows))
        for turn, _ in results:
            memories[turn.agent_id] = turn.memory
            stream.record(turn.rows())
        return [row for _, row in results]
