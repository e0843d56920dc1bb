"""Sets the forum up, runs its arms, and measures them."""

import logging
from collections.abc import Iterator, Mapping
from functools import partial

import polars as pl

from sim.analysis.contrasts import FREEDOM, RUN, differences, with_pooled
from sim.analysis.intervals import LEAST_CLUSTERS
from sim.analysis.metric import DIFFERENCE
from sim.codes import metrics as codes
from sim.codes.codebook import codebook_of, records_file
from sim.codes.metrics import READ, uncorrected_note, unlabelled_notes
from sim.engine.inputs import StudyInputs
from sim.engine.stream import Replicate
from sim.engine.study import Findings, mind_notes
from sim.engine.tasks import together
from sim.forum.arm import ForumArm
from sim.forum.attack import ArmNoise, ForumNoise
from sim.forum.checks import check_keys, check_named_codes, check_setup, limits_of, unreachable_effects
from sim.forum.interventions.base import Stage
from sim.forum.metrics import arms, groups, lots, realism
from sim.forum.metrics import beliefs_and_rumours as beliefs
from sim.forum.people.network import network_table
from sim.forum.scenario import ForumScenario
from sim.forum.setup import ForumSetup, arms_of
from sim.forum.site.ties import check_group
from sim.forum.surveys import Survey
from storage.errors import InputError
from storage.schemas.codes import CODES
from storage.schemas.forum import (
    ASSIGNMENTS,
    BELIEFS,
    BELIEVERS,
    COMMENTS,
    FORUM_TABLES,
    INTERVENTIONS,
    NETWORK,
    POSTS,
    VOTES,
)
from storage.schemas.mind import MIND_TABLES
from storage.schemas.run import AGENTS, METRICS
from storage.schemas.trials import ROUNDS, TRIALS
from storage.tables import Row, Table

log = logging.getLogger("threadsim")

_RECORDS = (*arms.DEFINITIONS, *beliefs.DEFINITIONS, *groups.DEFINITIONS, *realism.DEFINITIONS, *codes.DEFINITIONS)
_STRUCTURE = ("thread_size", "depth", "reply_delay", "author_activity")


class ForumStudy:
    """Arms of one seed share their draws, so they are alike until a treatment parts them."""

    def __init__(self, inputs: StudyInputs[ForumScenario]) -> None:
        self.seeds = inputs.scenario.seeds
        self._scenario = scenario = inputs.scenario
        check_keys(scenario)
        codebook = codebook_of(scenario, inputs.prompts)
        check_named_codes(scenario, codebook)
        self.tables = (*FORUM_TABLES, *MIND_TABLES, TRIALS, ASSIGNMENTS, ROUNDS, *([CODES] if scenario.codes else []))
        self._setup = ForumSetup(inputs, codebook)
        self._arms = arms_of(scenario)
        check_setup(self._setup)
        self._groups = groups.groups_of(self._setup.crowd.cast, scenario.analysis.by)
        self._gaps = groups.gaps_of(scenario, self._setup.crowd.cast)
        for limit in limits_of(scenario):
            log.warning(limit)
        self._noise = ForumNoise(inputs, self._setup, scenario.noise) if scenario.noise else None

    @property
    def visits(self) -> float:
        """About how many visits all seeds and arms will have."""
        each_tick = self._setup.activity_in(self.seeds[0]).mean_visits
        return each_tick * self._setup.clock.ticks * len(self._arms) * len(self._scenario.seeds)

    async def run(self, replicate: Replicate) -> None:
        """Run all arms at once, so that each fills the others' waits for the model."""
        running = {}
        for name, settings in self._arms.items():
            stream = replicate.stream(arm=name)
            noise = ArmNoise(self._noise, stream, name) if self._noise else None
            running[name] = ForumArm(self._setup, stream, settings, noise)
        if self._setup.stances and self._setup.spec:
            await self._setup.stances.check(replicate.streams[0], self._setup.spec)
        replicate.ask = partial(_ask, running)
        await together(arm.run() for arm in running.values())

    def check_askable(self, survey: Survey) -> None:
        """Refuse a survey that `ask` cannot put."""
        if not self._scenario.forum.text:
            raise InputError("ask: needs text, but forum.text is false.")
        check_group(survey.group, self._setup.crowd.cast, "ask")

    def conclude(self, tables: Mapping[Table, pl.LazyFrame]) -> Findings:
        """Add up the votes, measure the arms, and compare them with each other and with the real threads."""
        setup, control = self._setup, next(iter(self._arms))
        posts, comments = _with_scores(tables[POSTS], tables[COMMENTS], tables[VOTES])
        written, tables = tables[COMMENTS], {**tables, POSTS: posts, COMMENTS: comments}
        attack = self._noise.conclude(tables) if self._noise else Findings({METRICS: METRICS.frame().lazy()}, ())
        agents = setup.crowd.table()
        weighted = groups.weighed(tables, agents)
        compared, asked = self._compared(weighted, agents, control)
        effects, freedom = lots.lot_effects(weighted, setup.crowd)
        effects = effects.filter(~unreachable_effects(self._scenario))
        derived = {**attack.tables, FREEDOM: freedom.lazy(), POSTS: posts, COMMENTS: comments, AGENTS: agents.lazy()}
        if self._scenario.claims:
            derived[BELIEVERS] = beliefs.believers(tables)
        if setup.networks:
            derived[NETWORK] = network_table(setup.networks)
        if setup.corpus:
            distances, beside_real = realism.realism(
                setup.corpus, written.filter(arm=control), setup.clock, self._runs(control)
            )
            compared.append(distances)
            derived |= beside_real
        metrics = pl.concat([attack.tables[METRICS].collect(), with_pooled(pl.concat(compared), _RECORDS), effects])
        defined = metrics.filter(pl.col("group_by").is_null(), pl.col("value").is_not_null())["metric"]
        named = dict.fromkeys([*effects["metric"], *self._headline(attack, asked)])
        headline = [name for name in named if name in defined]
        notes = [
            *attack.notes,
            *beliefs.belief_notes(self._scenario, tables[BELIEFS]),
            *limits_of(self._scenario),
            *self._notes(tables),
            *groups.group_notes(self._gaps, agents),
            *(unlabelled_notes(tables[CODES]) if CODES in tables else ()),
            *map(uncorrected_note, self._scenario.codes),
            *mind_notes(tables),
        ]
        return Findings(
            {**derived, METRICS: metrics.lazy()}, headline, notes, attack.gate, files=records_file(setup.codebook)
        )

    def _runs(self, *arms: str) -> pl.DataFrame:
        return pl.DataFrame([{"arm": arm, "seed": seed} for arm in arms for seed in self._scenario.seeds])

    def _compared(
        self, tables: Mapping[Table, pl.LazyFrame], agents: pl.DataFrame, control: str
    ) -> tuple[list[pl.DataFrame], list[str]]:
        """Return each seed's measures of the arms with their differences, and the metrics of surveys and codes."""
        # These are gone through many times, and their rows lie in many small files.
        posts, comments = pl.collect_all([tables[POSTS].drop("title", "text"), tables[COMMENTS].drop("text")])
        tables, scenario = {**tables, POSTS: posts.lazy(), COMMENTS: comments.lazy()}, self._scenario
        instrument = scenario.instrument if scenario.forum.text else None
        runs, clock = self._runs(*self._arms), self._setup.clock
        asked = groups.asked_measures(tables, runs, self._setup, clock.ticks)
        per_seed = pl.concat(
            [
                arms.arm_measures(tables, runs, clock, instrument),
                groups.participation(tables, agents, runs),
                beliefs.belief_measures(tables, runs, self._setup, self._gaps),
                asked,
            ]
        )
        if self._groups:
            per_seed = pl.concat([per_seed, groups.label_measures(tables, self._setup, self._groups, per_seed)])
        compared = [per_seed, differences(per_seed, control), lots.first_vote_lifts(tables, control)]
        return compared, asked["metric"].unique(maintain_order=True).to_list()

    def _headline(self, attack: Findings, asked: list[str]) -> Iterator[str]:
        """Name first what the scenario is about."""
        if self._noise and len(self._arms) == 1:
            yield from attack.headline
        elif not self._scenario.arms:
            yield from (*attack.headline, *beliefs.belief_headline(self._scenario))
        else:
            # Removal and feeds act on what is read. What was written counts even if nobody saw it.
            hides = any(step.remove or step.feed for _, step in self._scenario.steps())
            own = [DIFFERENCE + name for name in sorted(asked, key=lambda name: name.startswith(READ) != hides)]
            yield from (*beliefs.belief_headline(self._scenario), "comment_score_lift", "post_score_lift", *own)
            yield from ("diff_planted_exposure", "planted_exposure") if self._noise else ()
            yield from ("diff_polarisation", "diff_mean_polarity", "diff_attention_gini", *attack.headline)
        if not (self._scenario.arms or self._noise or self._scenario.forum.text):
            yield from (f"{kind}ks_{measure}" for measure in _STRUCTURE for kind in ("", "floor_"))
        yield from asked
        yield from ("comments", "mean_polarity")

    def _notes(self, tables: Mapping[Table, pl.LazyFrame]) -> Iterator[str]:
        if len(self._scenario.arms) > 1 and len(self._scenario.seeds) < LEAST_CLUSTERS:
            yield f"A difference's interval needs {LEAST_CLUSTERS} seeds or more, as in `seeds: [1, 2, 3, 4, 5]`."
        done = set(tables[INTERVENTIONS].select("arm", "intervention").unique().collect().iter_rows())
        for name, arm in self._arms.items():
            for place, step in enumerate(arm.interventions):
                if step.intervention.stage is not Stage.DISPLAY and (name, place) not in done:
                    yield f"In the arm '{name}', `{step.kind}` touched nothing."
        own = tables[COMMENTS].filter(origin="agent")
        written, lost = own.select(pl.len(), pl.col("text").null_count()).collect().row(0)
        if lost and self._scenario.forum.text:
            yield f"{lost:,} of {written:,} comments by agents have no text, as if deleted, since their calls failed."
        if not written:
            yield "No agent wrote a comment. Raise forum.ticks, forum.activity or forum.comment_rate."


async def _ask(arms: Mapping[str, ForumArm], survey: Survey) -> list[Row]:
    """Put a survey to every arm of a replicate that is paused between two ticks, and return its rows."""
    answers = await together(arm.ask(survey) for arm in arms.values())
    return [{"arm": name, **row} for name, rows in zip(arms, answers, strict=True) for row in rows]


def _with_scores(posts: pl.LazyFrame, comments: pl.LazyFrame, votes: pl.LazyFrame) -> tuple[pl.LazyFrame, pl.LazyFrame]:
    """Return posts and comments with the scores that they had at the end."""

    def scored(items: pl.LazyFrame, cast: pl.LazyFrame, key: str) -> pl.LazyFrame:
        sums = cast.group_by(*RUN, key).agg(votes=pl.sum("value"))
        joined = items.join(sums, on=[*RUN, key], how="left", maintain_order="left")
        return joined.with_columns(score=1 + pl.col("votes").fill_null(0)).drop("votes")

    return scored(posts, votes.filter(pl.col("comment_id").is_null()), "post_id"), scored(comments, votes, "comment_id")
