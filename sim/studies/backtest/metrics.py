"""The back-test's measures: how often a judge finds the traits that were assigned."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict

import polars as pl

from agents.persona.traits import LEVELS, TRAITS, degree_of, is_positive, pole_of
from sim.metrics.intervals import clustered_mean
from storage.schemas.run import METRICS
from storage.tables import Row

POLES = ("high", "low")
NOT_SURE = "not sure"
VERDICTS = (*POLES, NOT_SURE)

_SPEAKER = ("seed", "dialogue_id", "agent_id")
_POLE = pl.col("level").replace_strict({level: pole_of(level) for level in LEVELS}, return_dtype=pl.String)
_SIDE = pl.format("{} {}", _POLE, "trait").replace_strict(
    {f"{pole} {trait}": "positive" if is_positive(trait, pole) else "negative" for trait in TRAITS for pole in POLES},
    return_dtype=pl.String,
)
_BY_TRAIT = {"trait": pl.col("trait")}
_BY_POLE = {"pole": _SIDE}
_BREAKDOWNS = {
    **_BY_TRAIT,
    **_BY_POLE,
    "trait and pole": pl.format("{}, {}", "trait", _SIDE),
    "level": pl.col("level").replace_strict({level: degree_of(level) for level in LEVELS}, return_dtype=pl.String),
    "turns": pl.col("turns"),
    "pole and turns": pl.format("{}, {}", _SIDE, "turns"),
}


def scored(verdicts: pl.DataFrame, strata: Sequence[str] = ("arm", "judge", "trait")) -> pl.DataFrame:
    """Score the verdicts on assigned traits. "Not sure" is a miss; a failed call is left out.

    `shuffled` is the chance of a hit once labels are shuffled within a stratum: the exact mean over all shuffles.
    The mean of `net` is that of `hit` less that of `shuffled`. It is centred on both labels and verdicts, so that its
    interval allows for `shuffled` coming from the same rows.
    """
    said = {pole: (pl.col("verdict") == pole).cast(pl.Float64) for pole in POLES}
    meant = {pole: _POLE.eq(pole).cast(pl.Float64) for pole in POLES}
    return verdicts.drop_nulls(["level", "verdict"]).with_columns(
        hit=_POLE.eq(pl.col("verdict")),
        shuffled=pl.sum_horizontal(meant[p] * said[p].mean().over(strata) for p in POLES),
        net=pl.sum_horizontal(
            (meant[p] - meant[p].mean().over(strata)) * (said[p] - said[p].mean().over(strata)) for p in POLES
        ),
    )


def portrayal_metrics(portrayals: pl.DataFrame) -> pl.DataFrame:
    """Return the rates of each arm and judge, whole and broken down, beside those with shuffled labels."""
    rows = scored(portrayals).with_columns(unsure=pl.col("verdict") == NOT_SURE)
    per_seed = (
        {**row, "seed": seed}
        for (seed,), part in rows.sort("seed").group_by("seed", maintain_order=True)
        for row in _rows("portrayal_rate", part, "hit")
    )
    return METRICS.frame(
        [
            *_rows("portrayal_rate", rows, "hit", _BREAKDOWNS),
            *_rows("shuffled_rate", rows, "shuffled", _BREAKDOWNS),
            *_rows("net_portrayal", rows, "net", _BY_TRAIT),
            *_rows("not_sure_rate", rows, "unsure"),
            *per_seed,
        ]
    )


def ablation_metrics(portrayals: pl.DataFrame, against: str) -> pl.DataFrame:
    """Return each other arm's rate less that of one arm, paired by speaker and trait."""
    rows, keys = scored(portrayals), [*_SPEAKER, "judge", "trait"]
    whole = rows.filter(arm=against).select(*keys, whole="hit")
    pairs = rows.filter(pl.col("arm") != against).join(whole, on=keys, nulls_equal=True)
    pairs = pairs.with_columns(change=pl.col("hit").cast(pl.Int8) - pl.col("whole").cast(pl.Int8))
    return METRICS.frame(list(_rows("portrayal_change", pairs, "change", _BY_POLE)))


def detection_metrics(portrayals: pl.DataFrame) -> pl.DataFrame:
    """Return the matrix: of the speakers with an assigned trait, the share in whom the judge found each trait."""
    keys = [*_SPEAKER, "arm", "judge"]
    given = portrayals.drop_nulls("level").select(*keys, assigned=pl.format("{} {}", _POLE, "trait"))
    cells = (
        portrayals.drop_nulls("verdict")
        .join(given, on=keys, nulls_equal=True)
        .join(pl.DataFrame({"pole": POLES}), how="cross")
        .with_columns(found=pl.col("verdict") == pl.col("pole"))
    )
    cell = {"assigned > detected": pl.format("{} > {} {}", "assigned", "pole", "trait")}
    return METRICS.frame(list(_rows("detection_rate", cells, "found", cell, pooled=False)))


def agreement_metrics(portrayals: pl.DataFrame, first: str, second: str) -> pl.DataFrame:
    """Return how often two judges agree on an assigned trait. As in the paper, a pair with a "not sure" is left out."""
    sure, keys = portrayals.drop_nulls("level").filter(pl.col("verdict").is_in(POLES)), [*_SPEAKER, "arm", "trait"]
    others = sure.filter(judge=second).select(*keys, other="verdict")
    pairs = sure.filter(judge=first).join(others, on=keys, nulls_equal=True)
    one, other = ((pl.col(name) == "high").mean().over("arm", "trait") for name in ("verdict", "other"))
    pairs = pairs.with_columns(
        judge=pl.lit(f"{first} and {second}"),
        agree=pl.col("verdict") == pl.col("other"),
        chance=one * other + (1 - one) * (1 - other),
    )
    by_chance = [{**row, "low": None, "high": None} for row in _rows("chance_agreement", pairs, "chance")]
    return METRICS.frame([*_rows("judge_agreement", pairs, "agree", _BY_TRAIT), *by_chance])


def label_metrics(labelled: pl.DataFrame) -> pl.DataFrame:
    """Return how often each judge's verdict equals the column `label`. "Not sure" is an answer like the others."""
    given, said, stratum = pl.col("label"), pl.col("verdict"), ("arm", "judge", "trait")
    pairs = labelled.drop_nulls(["label", "verdict"]).with_columns(
        agree=given == said,
        chance=pl.sum_horizontal(
            (given == v).mean().over(stratum) * (said == v).mean().over(stratum) for v in VERDICTS
        ),
    )
    by_chance = [{**row, "low": None, "high": None} for row in _rows("label_chance_agreement", pairs, "chance")]
    return METRICS.frame([*_rows("label_agreement", pairs, "agree", _BY_TRAIT), *by_chance])


def drift_metrics(drifts: pl.DataFrame) -> pl.DataFrame:
    """Return how much more often an utterance is judged at its partner's pole than at a shuffled partner's.

    Partners are drawn at random, so neither the speaker's own traits nor a judge's bias can raise it. Two who
    happen to be alike count twice, once as each other's partner, so the interval resamples pairs.
    """
    rows = scored(drifts, ("arm", "judge", "trait", "turn")).rename({"pair": "source_agent_id"})
    by_turn = {"turn": pl.col("turn")}
    return METRICS.frame([*_rows("drift", rows, "net", by_turn), *_rows("partner_match", rows, "hit", by_turn)])


def _rows(
    metric: str, frame: pl.DataFrame, value: str, groups: Mapping[str, pl.Expr] | None = None, *, pooled: bool = True
) -> Iterator[Row]:
    whole: dict[str | None, pl.Expr] = {None: pl.lit(None, pl.String)} if pooled else {}
    for group_by, group in (*whole.items(), *(groups or {}).items()):
        parts = frame.with_columns(group=group).sort("arm", "judge", "group")
        for (arm, judge, name), part in parts.group_by("arm", "judge", "group", maintain_order=True):
            estimate = clustered_mean(part, pl.col(value), cluster="source_agent_id")
            place = {"arm": arm, "instrument": judge, "group_by": group_by, "group": group_by and str(name)}
            yield {"metric": metric, **place, **asdict(estimate)}
