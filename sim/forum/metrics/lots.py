"""Effects on the threads, items or agents that got a treatment, against those that `lots` or the control spared."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy import special

from agents.persona.cast import agent_id
from agents.settings.instruments import NO, YES
from sim.analysis.contrasts import FREEDOM, RUN
from sim.analysis.intervals import LEAST_CLUSTERS, mean_over_seeds
from sim.analysis.metric import OVER_LOTS, OVER_SEEDS, POSITION_GAP, RELATIVE, SHARE_GAP, Metric, Unit, count, gap
from sim.analysis.weights import linearised
from sim.codes.metrics import code_metrics
from sim.forum.people.activity import Crowd
from sim.forum.site.world import EXPERIMENTER
from storage.schemas.codes import CODES
from storage.schemas.forum import ASSIGNMENTS, BELIEFS, COMMENTS, EXPOSURES, POSTS, SURVEYS, VOTES
from storage.schemas.run import METRICS
from storage.tables import Row, Table

_KEYS = {"thread": ("post_id",), "item": ("post_id", "comment_id"), "agent": ("agent_id",)}
_LOTS = ("arm", "lots")
_LEAST_FREEDOM = 10


class _Outcome(NamedTuple):
    """What is compared between the treated and their controls."""

    name: str
    events: pl.LazyFrame
    """Rows with a `tick` and a `value`."""
    summed: bool = False
    """Whether a unit's values are added up, or else averaged."""
    course: pl.LazyFrame | None = None
    """Earlier values of the same kind. A unit's last before its lot is what its outcome is adjusted for."""


def lot_effects(tables: Mapping[Table, pl.LazyFrame], crowd: Crowd) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return each outcome's mean among the treated less that among their controls, and the rows of `FREEDOM`."""
    newcomers = [*map(agent_id, range(len(crowd.cast) - len(crowd.newcomers), len(crowd.cast)))]
    assigned = tables[ASSIGNMENTS].collect()
    found: dict[tuple[str, ...], list[Row]] = {key: [] for key in assigned.select(_LOTS).iter_rows()}
    arms = [arm for arm, _ in found]
    for (unit,), units in assigned.group_by("unit", maintain_order=True):
        for outcome in _outcomes(tables, unit, newcomers):
            for (arm, name), values in _of_units(units, _KEYS[unit], outcome).group_by(_LOTS):
                labels = {"arm": arm, "metric": f"effect_{outcome.name}"}
                labels |= {"group_by": "lots", "group": name} if arms.count(arm) > 1 else {}
                weighted = adjusted(values).with_columns(linearised(pl.col("value")).over("seed", "treated").round(10))
                found[arm, name] += [labels | row for row in _effects(weighted)]
    rows = [row for own in found.values() for row in own]
    freedom = [row | {"value": row["freedom"]} for row in rows if "seed" not in row]
    return METRICS.frame(rows), FREEDOM.frame(freedom)


def _outcomes(tables: Mapping[Table, pl.LazyFrame], unit: str, newcomers: Sequence[str]) -> Iterator[_Outcome]:
    yield from _inner_outcomes(tables) if unit == "agent" else ()
    own = tables[COMMENTS].filter(origin="agent").drop("text").with_columns(agent_id="author_id", written="comment_id")
    own = (own.with_columns(comment_id="parent_id") if unit == "item" else own).collect().lazy()
    codes = tables.get(CODES, CODES.frame().lazy()).select(*RUN, "code", "label", written="comment_id").collect()
    given = codes.group_by("code").agg(pl.col("label").drop_nulls().unique().sort())
    writers = {"newcomer_": own.filter(pl.col("agent_id").is_in(newcomers))} if newcomers else {}
    for whose, comments in {**writers, "": own}.items():
        for code, labels in given.sort("code").rows():
            coded = comments.join(codes.lazy().filter(code=code), on=[*RUN, "written"])
            for name, label in code_metrics(code, (YES, NO) if set(labels) <= {YES, NO} else labels).items():
                yield _Outcome(whose + name, coded.with_columns(value=pl.col("label") == label))
        yield _Outcome(f"{whose}comments", comments.with_columns(value=1), summed=True)
        yield _Outcome(f"{whose}polarity", comments.with_columns(value="polarity_score"))
    if unit != "agent":
        yield _Outcome("votes", tables[VOTES].filter(pl.col("agent_id").str.starts_with("a")), summed=True)
        read = tables[EXPOSURES].filter(pl.col("via") == "opened" if unit == "thread" else pl.col("via") != "feed")
        yield _Outcome("readings", read.with_columns(value=1), summed=True)


def _inner_outcomes(tables: Mapping[Table, pl.LazyFrame]) -> Iterator[_Outcome]:
    """Yield what agents believe at the end, and what they answered when they were last asked."""
    held = tables[BELIEFS].with_columns(value="position").collect()
    for (claim,), rows in sorted(held.partition_by("claim", as_dict=True).items()):
        yield _Outcome(f"belief_{claim}", rows.lazy().filter(cause="end"), course=rows.lazy())
    asked = tables[SURVEYS].filter(kind="likert").collect()
    for (question,), rows in sorted(asked.partition_by("question", as_dict=True).items()):
        yield _Outcome(f"survey_{question}", rows.lazy().filter(pl.col("tick") == pl.max("tick")), course=rows.lazy())


def _of_units(units: pl.DataFrame, keys: Sequence[str], outcome: _Outcome) -> pl.DataFrame:
    """Return each unit's `value` from the tick of its lot on, and its last one `before`."""
    on, value = [*RUN, *keys], pl.col("value").cast(pl.Float64)
    drawn = units.lazy().select(*on, "lots", since="tick")

    def beside(known: pl.DataFrame, rows: pl.LazyFrame, when: pl.Expr, summary: pl.Expr) -> pl.DataFrame:
        found = rows.join(drawn, on=on, nulls_equal=True, maintain_order="left").filter(when)
        found = found.group_by(*on, "lots").agg(summary)
        return known.join(found.collect(), on=[*on, "lots"], how="left", nulls_equal=True, maintain_order="left")

    later = pl.col("tick") >= pl.col("since")
    joined = beside(units, outcome.events, later, value.sum() if outcome.summed else value.mean())
    if outcome.course is not None:
        joined = beside(joined, outcome.course, ~later, value.drop_nulls().last().alias("before"))
    return joined.with_columns((value.fill_null(0) if outcome.summed else value).round(10)).drop_nulls("value")


def adjusted(values: pl.DataFrame) -> pl.DataFrame:
    """Take out of each unit's `value` what its value `before` foretold (analysis of covariance).

    One slope holds for all seeds, and a unit without an earlier value counts as its seed's mean. The spread within
    groups is raised by what estimating the slope costs.
    """
    group, value = ("seed", "treated"), pl.col("value")
    freedom = len(values) - values.n_unique(group)
    if "before" not in values or freedom < _LEAST_FREEDOM:
        return values
    before = (pl.col("before") - pl.mean("before").over("seed")).fill_null(0)
    values = values.with_columns(before)
    within = pl.col("before") - pl.mean("before").over(group)
    covariation, variation = values.select((within * value).sum().alias("both"), (within**2).sum()).row(0)
    if variation < 1e-9:
        return values
    values = values.with_columns(value - covariation / variation * pl.col("before"))
    mean = value.mean().over(group)
    return values.with_columns((mean + (value - mean) * math.sqrt(freedom / (freedom - 2))).round(10))


def _effects(values: pl.DataFrame) -> Iterator[Row]:
    """Yield the effect over all seeds, and then that of each. With few seeds, the interval rests on the lots alone.

    A seed counts if it has two treated units with an outcome, and two controls.
    """
    samples = {
        seed: [units.filter(treated=treated)["value"].to_numpy() for treated in (True, False)]
        for (seed,), units in values.sort("seed", maintain_order=True).group_by("seed", maintain_order=True)
    }
    samples = {seed: pair for seed, pair in samples.items() if min(map(len, pair)) > 1}
    by_seed = {seed: welch([pair]) for seed, pair in samples.items()}
    if len(by_seed) >= LEAST_CLUSTERS:
        pooled = mean_over_seeds(pl.Series([effect["value"] for effect in by_seed.values()]))
        yield vars(pooled) | {"n": len(values), "freedom": len(by_seed) - 1}
    elif by_seed:
        yield welch(list(samples.values()))
    yield from ({"seed": seed, **effect} for seed, effect in by_seed.items())


def welch(pairs: Sequence[Sequence[np.ndarray]]) -> Row:
    """Return the mean, over experiments, of the treated units' mean less the controls', with Welch's interval."""
    effect = float(np.mean([treated.mean() - controls.mean() for treated, controls in pairs]).round(10)) + 0.0
    groups = [group for pair in pairs for group in pair]
    sizes = np.array([len(group) for group in groups])
    variances = np.array([group.var(ddof=1) / len(group) for group in groups])
    if min(sizes[::2].sum(), sizes[1::2].sum()) < LEAST_CLUSTERS or not variances.any():
        return {"value": effect, "n": int(sizes.sum()), "freedom": None}
    freedom = variances.sum() ** 2 / (variances**2 / (sizes - 1)).sum()
    margin = float(special.stdtrit(freedom, 0.975) * np.sqrt(variances.sum()) / len(pairs))
    return {"value": effect, "low": effect - margin, "high": effect + margin, "n": int(sizes.sum()), "freedom": freedom}


def first_vote_lifts(tables: Mapping[Table, pl.LazyFrame], control: str) -> pl.DataFrame:
    """Return how much higher the items with a planted first vote ended than the same items in the control.

    A lift of 0.25 is 25%. The planted vote itself is taken out of the score.
    """
    planted = tables[VOTES].filter(agent_id=EXPERIMENTER).collect().lazy()
    lifts = []
    for name, table, key in (("post", POSTS, "post_id"), ("comment", COMMENTS, "comment_id")):
        keys, kind = ["arm", "seed", key], pl.col("comment_id").is_null() == (name == "post")
        items = tables[table].join(planted.filter(kind).select(*keys, "value"), on=keys, how="left")
        scores = items.select(*keys, score=pl.col("score") - pl.col("value").fill_null(0))
        base = scores.filter(arm=control).select("seed", key, base="score")
        treated = scores.join(planted.filter(kind, pl.col("arm") != control), on=keys, how="semi")
        pairs = treated.join(base, on=["seed", key])
        lift = pl.when(pl.sum("base") > 0).then(pl.sum("score") / pl.sum("base") - 1)
        found = pairs.group_by("arm", "seed").agg(value=lift, n=pl.len()).sort("arm", "seed")
        lifts.append(METRICS.conform(found.with_columns(metric=pl.lit(f"{name}_score_lift"))))
    return pl.concat(lifts).collect()


_effect = partial(Metric, counts="threads, items or agents", interval=OVER_LOTS, kind="effect")

_OF_COMMENTS = (
    _effect("effect_comments", "Effect on comments", count("comments")).means(
        "How many more comments by agents a treated thread or item got, or a treated agent wrote, than a control."
    ),
    _effect("effect_polarity", "Effect on polarity", gap(-1, 1)).means(
        "How much higher the mean polarity of agents' comments is for a treated unit than for a control. Units "
        "without a comment are left out."
    ),
    _effect("effect_code_NAME", "Effect on the code NAME", SHARE_GAP, coded=True).means(
        "How much larger the share of agents' comments with the code NAME is for a treated unit than for a control. "
        "Units without a comment are left out."
    ),
)

DEFINITIONS = (
    *_OF_COMMENTS,
    *(
        replace(
            every,
            name=every.name.replace("effect_", "effect_newcomer_"),
            title=f"{every.title} among newcomers",
            meaning=f"As `{every.name}`, for the comments of newcomers alone.",
        )
        for every in _OF_COMMENTS
    ),
    _effect("effect_votes", "Effect on votes", count("votes")).means(
        "How much higher the agents' upvotes less downvotes are for a treated item, or in a treated thread."
    ),
    _effect("effect_readings", "Effect on readings", count("readings")).means(
        "How many more times agents opened a treated thread, or read a treated item, than a control."
    ),
    _effect("effect_belief_NAME", "Effect on belief in NAME", POSITION_GAP).means(
        "How much higher the treated agents' final position on NAME is than their controls', among those who have one. "
        "It is adjusted for their positions before the lot."
    ),
    _effect(
        "effect_survey_NAME",
        "Effect on the answer to NAME",
        Unit("steps of the question's scale", " steps", decimals=2),
    ).means(
        "How much higher the treated agents' last answer to the Likert question NAME is than their controls'. It is "
        "adjusted for their answers before the lot, if they were asked then."
    ),
    *(
        Metric(
            f"{item}_score_lift", f"Change in treated {item}s' scores", RELATIVE, f"{item}s", OVER_SEEDS, kind="effect"
        ).means(
            f"How much higher the {item}s with a planted first vote ended than the same {item}s in the control. "
            "The planted vote is not counted."
        )
        for item in ("post", "comment")
    ),
)
