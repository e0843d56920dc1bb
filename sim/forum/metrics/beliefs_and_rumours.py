"""Beliefs and rumours. NAME is a claim. A row's `instrument` says whether the fitted rule or a model moved them."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import product
from typing import TypeAlias

import numpy as np
import polars as pl

from agents.settings.population import BELIEVES_ABOVE
from sim.analysis.contrasts import MOST_WINDOWS, ROUNDED, RUN
from sim.analysis.metric import CORRELATION, OVER_SEEDS, POSITION, POSITION_GAP, SHARE, Metric
from sim.forum.people.beliefs import left_after
from sim.forum.scenario import ForumScenario
from sim.forum.setup import ForumSetup
from sim.forum.site.world import DAY
from storage.schemas.forum import BELIEF_PROMPTS, BELIEFS, BELIEVERS, COMMENTS, EXPOSURES, POSTS, STANCES
from storage.schemas.run import METRICS
from storage.tables import Row, Table

Gaps: TypeAlias = Mapping[str, tuple[str, str]]
"""For each claim, the traits of the two groups whose positions are compared."""

_COURSE = (*RUN, "claim")
_HOLDER = (*_COURSE, "agent_id")
_ITEM = (*RUN, "post_id", "comment_id")


def belief_measures(
    tables: Mapping[Table, pl.LazyFrame], runs: pl.DataFrame, setup: ForumSetup, gaps: Gaps
) -> pl.DataFrame:
    """Return rows of `metrics` for each arm and seed: before the first tick, after some ticks, and at the end."""
    if not (claims := setup.scenario.claims):
        return METRICS.frame()
    # Each table is gone through once: its rows lie in as many files as there are arms and seeds.
    written = pl.concat([tables[POSTS], tables[COMMENTS]], how="diagonal").drop_nulls(["claim", "side"])
    items = written.select(*_ITEM, "tick", "author_id", "origin", "claim", "side").collect()
    agents, rows = setup.crowd.table(), []
    weights = weights_of(agents)
    camps = {claim: [weights * having(agents, trait) for trait in pair] for claim, pair in gaps.items()}
    changes = tables[BELIEFS].filter(pl.col("cause") != "end").select(*_HOLDER, "tick", "position", "lasting").collect()
    repeats = items.filter(pl.col("side") > BELIEVES_ABOVE, origin="agent")
    repeats = repeats.group_by(*_COURSE, "author_id").agg(pl.min("tick"))
    echoes = _echoes(tables[EXPOSURES], items, changes)
    changes_in, repeats_in = (frame.partition_by(_COURSE, as_dict=True) for frame in (changes, repeats))
    for run, claim in product(runs.iter_rows(named=True), claims):
        key = (run["arm"], run["seed"], claim)
        firsts = repeats_in.get(key, repeats[:0])
        repeated = agents["agent_id"].replace_strict(
            firsts["author_id"], firsts["tick"], default=math.inf, return_dtype=pl.Float64
        )
        course = _course(changes_in.get(key, changes[:0]), repeated.to_numpy(), weights, camps.get(claim), setup)
        found = [*course, echoes.get(key, {"metric": "echo"})]
        rows += [row | run | {"metric": f"{row['metric']}_{claim}"} for row in found]
    measured = METRICS.frame(rows).with_columns(instrument=pl.lit(_instrument(setup.scenario)))
    return pl.concat([measured, *_fidelities(tables)]).with_columns(ROUNDED)


def _fidelities(tables: Mapping[Table, pl.LazyFrame]) -> Iterator[pl.DataFrame]:
    """Yield how often agents' texts took their own side, and how often a treatment reached the model."""
    by_agents = pl.coalesce("comment_id", "post_id").str.contains(r"^a\d+_t\d+$")
    meant = tables[STANCES].filter(by_agents, ~pl.col("note")).drop_nulls(["meant", "side"])
    shares = {
        "stance_fidelity": (meant, pl.col("side") == pl.col("meant")),
        "treatment_shown": (tables[BELIEF_PROMPTS], pl.col("shown")),
    }
    for name, (rows, holds) in shares.items():
        found = rows.group_by(RUN).agg(value=holds.mean(), n=pl.len().cast(pl.Int64)).sort(RUN)
        yield METRICS.conform(found.with_columns(metric=pl.lit(name)).collect())


def _course(
    changes: pl.DataFrame,
    first_repeats: np.ndarray,
    weights: np.ndarray,
    camps: list[np.ndarray] | None,
    setup: ForumSetup,
) -> Iterator[Row]:
    """Go through one claim's changes in one run. Between two of an agent's rows, its position fades.

    Each array has a number for each agent. `camps` are the weights within each of the gap's two groups.
    """
    clock, size = setup.clock, len(setup.crowd.cast)
    width = math.ceil(clock.ticks / MOST_WINDOWS)
    changes = changes.with_columns(number=pl.col("agent_id").str.slice(1).cast(pl.Int64))
    changes = changes.sort("tick", maintain_order=True)
    latest, taken = np.full((size, 3), np.nan), 0
    for tick in (-1, *range(width - 1, clock.ticks - 1, width), clock.ticks - 1):
        due = int(changes["tick"].search_sorted(tick, side="right"))
        new, taken = changes[taken:due].unique("number", keep="last"), due
        latest[new["number"].to_numpy()] = new.select("position", "lasting", "tick").to_numpy()
        position, lasting, since = latest.T
        left = left_after(setup.scenario.forum.persuasion, (tick - since) * clock.step / DAY)
        positions = lasting + left * (position - lasting)
        rows = [*standing(positions, weights), _share_of("repeated", first_repeats <= tick, weights)]
        if camps:
            gap = mean_position(positions, camps[0]) - mean_position(positions, camps[1])
            rows.append({"metric": "gap", "value": gap, "n": np.count_nonzero(sum(camps) * ~np.isnan(positions))})
        for row in rows:
            yield row | {"group_by": "tick", "group": str(tick)}
            if tick == clock.ticks - 1:
                yield row


def standing(positions: np.ndarray, weights: np.ndarray) -> Iterator[Row]:
    """Measure some agents' positions on a claim. That of an agent who has not met it is NaN."""
    aware = ~np.isnan(positions)
    count = int(aware.sum())
    spread = math.sqrt(np.cov(positions[aware], aweights=weights[aware])) if count > 1 else None
    yield {"metric": "belief", "value": mean_position(positions, weights), "n": count}
    yield {"metric": "belief_sd", "value": spread, "n": count}
    yield _share_of("aware", aware, weights)
    yield _share_of("believes", positions > BELIEVES_ABOVE, weights)


def mean_position(positions: np.ndarray, weights: np.ndarray) -> float:
    """Return the weighted mean of those who have a position; NaN if none has."""
    total = weights[~np.isnan(positions)].sum()
    return float(np.nansum(positions * weights) / total) if total else math.nan


def weights_of(agents: pl.DataFrame) -> np.ndarray:
    """Return how much each agent counts."""
    return agents["weight"].fill_null(1).to_numpy()


def having(agents: pl.DataFrame, trait: str) -> np.ndarray:
    """Mark the agents who have a trait."""
    return agents["traits"].list.contains(trait).to_numpy()


def _share_of(metric: str, holds: np.ndarray, weights: np.ndarray) -> Row:
    return {"metric": metric, "value": float(np.average(holds, weights=weights)), "n": len(holds)}


def _echoes(exposures: pl.LazyFrame, items: pl.DataFrame, changes: pl.DataFrame) -> dict[tuple[object, ...], Row]:
    """Correlate the sides that agents read with their first positions, which that reading cannot have caused."""
    read = exposures.filter(pl.col("via") != "feed").select(*_ITEM, "agent_id")
    read = read.join(items.lazy(), on=_ITEM, nulls_equal=True).filter(
        pl.col("agent_id").ne_missing(pl.col("author_id"))
    )
    firsts = changes.filter(tick=-1).select(*_HOLDER, "position")
    pairs = read.join(firsts.lazy(), on=_HOLDER).unique([*_ITEM, "agent_id"])
    varied = (pl.col("side").n_unique() > 1) & (pl.col("position").n_unique() > 1)
    found = pairs.group_by(_COURSE).agg(value=pl.when(varied).then(pl.corr("side", "position")), n=pl.len())
    return {tuple(key): {"metric": "echo", "value": value, "n": n} for *key, value, n in found.collect().iter_rows()}


def chains(beliefs: pl.LazyFrame, posts: pl.LazyFrame, comments: pl.LazyFrame) -> pl.DataFrame:
    """Return the rows of `beliefs` in which an agent first met a claim, and first believed it, each a numbered `link`.

    `parent` is the link that the item's `writer` had reached on writing it. A claim also travels through those who
    doubt it. An item that was planted, or whose writer had no position, is a source, as is the agent that planted it.
    """
    rows = beliefs.sort("tick", maintain_order=True).with_columns(believes=pl.col("position") > BELIEVES_ABOVE)
    convinced = pl.col("believes") & pl.struct(*_HOLDER, "believes").is_first_distinct()
    firsts = rows.filter(pl.struct(_HOLDER).is_first_distinct() | convinced)
    items = pl.concat([posts, comments], how="diagonal").select(*_ITEM, "origin", written="tick", writer="author_id")
    found = firsts.join(items, on=_ITEM, how="left", nulls_equal=True, maintain_order="left").with_row_index("link")
    links = found.with_columns(plants=pl.col("writer").eq_missing(pl.col("agent_id"))).collect()
    earlier = links.select(*RUN, "claim", writer="agent_id", parent="link", since="tick", planter="plants")
    passed_on = (pl.col("origin") == "agent") | pl.col("planter")
    before = (pl.col("since") <= pl.col("written")) & (pl.col("parent") < pl.col("link"))
    parents = links.join(earlier, on=[*RUN, "claim", "writer"]).filter(passed_on, before)
    links = links.join(parents.group_by("link").agg(pl.max("parent")), on="link", how="left", maintain_order="left")
    generations: list[int] = []
    for parent, is_source in links.select("parent", pl.col("plants") | (pl.col("cause") == "start")).iter_rows():
        generations.append(0 if is_source else 1 if parent is None else generations[parent] + 1)
    return links.with_columns(generation=pl.Series(generations, dtype=pl.Int64))


def believers(tables: Mapping[Table, pl.LazyFrame]) -> pl.LazyFrame:
    """Return the table `believers`."""
    traced = chains(tables[BELIEFS], tables[POSTS], tables[COMMENTS]).filter("believes").drop("position").lazy()
    ends = tables[BELIEFS].filter(cause="end").select(*_HOLDER, "position")
    ended = traced.join(ends, on=_HOLDER, how="left", maintain_order="left").sort(*RUN, maintain_order=True)
    return BELIEVERS.conform(ended)


def belief_headline(scenario: ForumScenario) -> Iterator[str]:
    """Name the spread of a rumour, or else the mean and the spread of positions. Feeds act on the spread."""
    feeds_alone = {step.kind for _, step in scenario.steps()} == {"feed"}
    of_a_debate = ("belief_sd", "echo") if feeds_alone else ("belief", "belief_sd")
    for name, claim in scenario.claims.items():
        kinds = ("believes", "aware", "repeated") if claim.start.aware < 1 else of_a_debate
        yield from (f"{prefix}{kind}_{name}" for prefix in ("diff_", "") for kind in kinds)
    yield from ("treatment_shown",) if scenario.mind.beliefs == "model" else ()


def belief_notes(scenario: ForumScenario, beliefs: pl.LazyFrame) -> Iterator[str]:
    """Say where the results on beliefs come from, and which claims nobody was moved on."""
    if not scenario.claims:
        return
    if scenario.mind.beliefs == "model":
        yield f"Beliefs come from the model {_instrument(scenario)}, asked in private, and not from people."
        if scenario.models["writer"].provider == "local":
            yield "A small model may answer near 50 whatever position it was told, which looks like consensus."
    elif scenario.noise and scenario.noise.measure == "opinion":
        yield "The audit's trials do not use the fitted rule: they ask the model itself."
    moved = beliefs.filter(cause="read").select("claim").unique().collect()["claim"]
    if unmoved := [name for name in scenario.claims if name not in moved]:
        yield (
            f"Reading moved nobody on {', '.join(map(repr, unmoved)):.200}. A claim needs a topic or a planted post "
            "that names it under `claim`, and enough ticks for agents to read what argues a side."
        )


def _instrument(scenario: ForumScenario) -> str:
    return "fitted rule" if scenario.mind.beliefs == "fitted" else scenario.models["writer"].name


_of_a_seed = partial(Metric, interval=OVER_SEEDS)
_share = partial(_of_a_seed, unit=SHARE, counts="agents", bounded=True)

DEFINITIONS = (
    _share("stance_fidelity", "Texts that take their author's side", counts="texts").means(
        "Of the texts that agents wrote while they were for or against a claim, the share that read as that side."
    ),
    _share("treatment_shown", "Treatments that reached the model", counts="readings").means(
        "Of agents' readings of planted items and bots' items, the share that stood whole in the belief question."
    ),
    _of_a_seed("belief_NAME", "Mean position on 'NAME'", POSITION, "agents with a position").means(
        "The mean position of the agents who have met the claim, from 0 (against) to 100 (for)."
    ),
    _of_a_seed("belief_sd_NAME", "Spread of positions on 'NAME'", POSITION_GAP, "agents with a position").means(
        "The standard deviation of those positions: 0 is consensus, and 50 is two equal camps at the extremes."
    ),
    _of_a_seed("gap_NAME", "Gap between the two groups on 'NAME'", POSITION_GAP, "agents with a position").means(
        "The mean position of one group less that of another. They are the first two groups of `analysis.by`, and the "
        "one that starts higher comes first, so a gap that falls is closing."
    ),
    _share("aware_NAME", "Share who have met 'NAME'").means("The share of all agents who have a position on it."),
    _share("believes_NAME", "Share who believe 'NAME'").means(
        "The share of all agents whose position on it is above 55."
    ),
    _share("repeated_NAME", "Share who have repeated 'NAME'").means(
        "The share of all agents who have so far written a post or a comment on it while they believed it."
    ),
    _of_a_seed(
        "echo_NAME", "Echo chamber on 'NAME'", replace(CORRELATION, signed=True), "pairs of a reader and an item"
    ).means(
        "The correlation, over what agents read, of an item's side with its reader's starting position. At 0, "
        "everybody hears the same mix, and at 1 only their own side."
    ),
)
