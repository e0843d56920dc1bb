"""Dialogues, and the back-test: whether a judge finds the traits that were on a speaker's card."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import polars as pl

from agents.persona.traits import LEVELS, TRAITS, degree_of, is_positive, pole_of
from sim.analysis.intervals import clustered_mean
from sim.analysis.metric import SHARE, SHARE_GAP, Metric, bootstrap, count
from storage.schemas.run import METRICS
from storage.tables import Row

FULL = "full"
POLES = ("high", "low")
_NOT_SURE = "not sure"
VERDICTS = (*POLES, _NOT_SURE)

_STRATUM = ("arm", "judge", "trait")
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


def scored(verdicts: pl.DataFrame, strata: Sequence[str] = _STRATUM) -> pl.DataFrame:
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
    rows = scored(portrayals).with_columns(unsure=pl.col("verdict") == _NOT_SURE)
    found = [
        *_rows("portrayal_rate", rows, "hit", _BREAKDOWNS),
        *_rows("shuffled_rate", rows, "shuffled", _BREAKDOWNS),
        *_rows("net_portrayal", rows, "net", _BY_TRAIT),
        *_rows("not_sure_rate", rows, "unsure"),
    ]
    for (seed,), part in rows.sort("seed").group_by("seed", maintain_order=True):
        found += [{**row, "seed": seed} for row in _rows("portrayal_rate", part, "hit")]
    return METRICS.frame(found)


def ablation_metrics(portrayals: pl.DataFrame) -> pl.DataFrame:
    """Return each other arm's rate less that of the arm `full`, paired by speaker and trait."""
    rows, keys = scored(portrayals), [*_SPEAKER, "judge", "trait"]
    whole = rows.filter(arm=FULL).select(*keys, whole="hit")
    pairs = rows.filter(pl.col("arm") != FULL).join(whole, on=keys, nulls_equal=True)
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
    others = sure.filter(judge=second).select(*keys, label="verdict")
    pairs = sure.filter(judge=first).join(others, on=keys, nulls_equal=True)
    return _agreement("judge_agreement", "chance_agreement", pairs.with_columns(judge=pl.lit(f"{first} and {second}")))


def label_metrics(labelled: pl.DataFrame) -> pl.DataFrame:
    """Return how often each judge's verdict equals the column `label`. "Not sure" is an answer like the others."""
    return _agreement("label_agreement", "label_chance_agreement", labelled.drop_nulls(["label", "verdict"]))


def _agreement(metric: str, chance_metric: str, pairs: pl.DataFrame) -> pl.DataFrame:
    """Return how often `verdict` equals `label`, and how often it would if each kept its leaning and guessed."""
    given, said = pl.col("label"), pl.col("verdict")
    chance = pl.sum_horizontal((given == v).mean().over(_STRATUM) * (said == v).mean().over(_STRATUM) for v in VERDICTS)
    pairs = pairs.with_columns(agree=given == said, chance=chance)
    by_chance = [{**row, "low": None, "high": None} for row in _rows(chance_metric, pairs, "chance")]
    return METRICS.frame([*_rows(metric, pairs, "agree", _BY_TRAIT), *by_chance])


def drift_metrics(drifts: pl.DataFrame) -> pl.DataFrame:
    """Return how much more often an utterance is judged at its partner's pole than at a shuffled partner's.

    Partners are drawn at random, so neither the speaker's own traits nor a judge's bias can raise it. Two who
    happen to be alike count twice, once as each other's partner, so the interval resamples pairs.
    """
    rows = scored(drifts, (*_STRATUM, "turn")).rename({"pair": "source_agent_id"})
    by_turn = {"turn": pl.col("turn")}
    return METRICS.frame([*_rows("drift", rows, "net", by_turn), *_rows("partner_match", rows, "hit", by_turn)])


def held_out_metrics(dialogues: pl.DataFrame, portrayals: pl.DataFrame) -> pl.DataFrame:
    """Return the rates again on the test set alone, where the paper reports them. Every arm has the same test set."""
    tested = portrayals.join(dialogues.filter(set="test"), on=["seed", "arm", "dialogue_id"], how="semi")
    rows = pl.concat([portrayal_metrics(tested), ablation_metrics(tested)]).filter(pl.col("seed").is_null())
    return rows.with_columns(
        group_by=pl.format("{} in the test set", "group_by").fill_null("set"), group=pl.col("group").fill_null("test")
    )


def dialogue_metrics(dialogues: pl.DataFrame) -> pl.DataFrame:
    """Return each arm's mean length of a dialogue, and the share that passed."""
    rows = [
        {"metric": metric, "arm": arm, **vars(clustered_mean(own, pl.col(column), cluster="opener_id"))}
        for metric, column in {"mean_turns": "turns", "pass_rate": "passed"}.items()
        for (arm,), own in dialogues.sort("arm").group_by("arm", maintain_order=True)
    ]
    return METRICS.frame(rows)


def _rows(
    metric: str, frame: pl.DataFrame, value: str, groups: Mapping[str, pl.Expr] | None = None, *, pooled: bool = True
) -> Iterator[Row]:
    whole: dict[str | None, pl.Expr] = {None: pl.lit(None, pl.String)} if pooled else {}
    for group_by, group in (*whole.items(), *(groups or {}).items()):
        parts = frame.with_columns(group=group).sort("arm", "judge", "group")
        for (arm, judge, name), part in parts.group_by("arm", "judge", "group", maintain_order=True):
            estimate = clustered_mean(part, pl.col(value), cluster="source_agent_id")
            place = {"arm": arm, "instrument": judge, "group_by": group_by, "group": group_by and str(name)}
            yield {"metric": metric, **place, **vars(estimate)}


_of_verdicts = partial(Metric, counts="verdicts", interval=bootstrap("personas"))
_of_pairs = partial(Metric, counts="verdicts", interval=bootstrap("pairs of personas"))
_of_dialogues = partial(Metric, counts="dialogues", interval=bootstrap("opening speakers"))

DEFINITIONS = (
    _of_verdicts("portrayal_rate", "Portrayal rate", SHARE).means(
        "The share of assigned traits that the judge found at the right pole. 'Not sure' is a miss."
    ),
    _of_verdicts("shuffled_rate", "Portrayal rate with shuffled labels", SHARE).means(
        "What the same verdicts score once the cards are shuffled among the speakers: the rate by chance."
    ),
    _of_verdicts("net_portrayal", "Portrayal above chance", SHARE_GAP, kind="effect").means(
        "The portrayal rate less that with shuffled labels."
    ),
    _of_verdicts("not_sure_rate", "Judge not sure", SHARE).means("The share of verdicts that were 'not sure'."),
    _of_verdicts("portrayal_change", "Change in portrayal without a part of the card", SHARE_GAP, kind="effect").means(
        "An ablated arm's portrayal rate less that of the arm `full`, for the same speakers and traits."
    ),
    _of_verdicts("detection_rate", "Traits detected", SHARE).means(
        "Of the speakers with one assigned trait, the share in whom the judge found another, or the same."
    ),
    _of_verdicts("judge_agreement", "Agreement of two judges", SHARE, counts="pairs of verdicts").means(
        "How often two judges name the same pole, where both are sure."
    ),
    Metric("chance_agreement", "Agreement by chance", SHARE, "pairs of verdicts").means(
        "How often the two judges would agree if each kept its leaning and guessed."
    ),
    _of_verdicts("label_agreement", "Agreement of the judge with your labels", SHARE, counts="labelled verdicts").means(
        "The share of labelled traits in the evaluation set on which the judge gave the label's answer."
    ),
    Metric("label_chance_agreement", "Agreement with your labels by chance", SHARE, "labelled verdicts").means(
        "How often the judge and the labels would agree if each kept its leaning and guessed."
    ),
    _of_pairs("drift", "Drift toward the partner", SHARE_GAP, kind="effect").means(
        "How much more often an utterance is judged at its partner's pole than at a shuffled partner's."
    ),
    _of_pairs("partner_match", "Match with the partner", SHARE).means(
        "The share of utterances judged at the partner's pole."
    ),
    _of_dialogues("mean_turns", "Length of a dialogue", count("turns")).means(
        "The mean number of turns, in which each speaks once."
    ),
    _of_dialogues("pass_rate", "Dialogues that passed", SHARE).means(
        "The share of dialogues in which no call failed, no trait was named, and the judge found every assigned one."
    ),
)
