"""Whether personas stay themselves. A life is one persona in one seed.

Frames come with the columns `persona`; `source`, which all copies of a persona share; and `life`, which names the
rows of one agent in one seed, or a whole seed's where cases are borrowed. Intervals allow for sources and for lives.
"""

from collections.abc import Iterator, Mapping
from functools import partial

import polars as pl

from sim.analysis.intervals import Span, clustered_mean
from sim.analysis.metric import CORRELATION, RELATIVE, SHARE, Metric, Unit, bootstrap, gap, scale
from storage.tables import Row

_TURN = ["life", "agent_id", "tick"]
_CLUSTERS = ("source", "life")
_SHARE = (0.0, 1.0)


def score_rows(judgements: pl.DataFrame, *, collapse_below: float, affect_weight: float) -> Iterator[Row]:
    """Yield each judge's mean scores, collapse rate and variance of L in each arm; then its ablations."""
    measures = {name: pl.col(name) for name in ("pcc", "l_score", "m_score", "s_score")}
    measures["sm_score"] = affect_weight * pl.col("s_score") + (1 - affect_weight) * pl.col("m_score")
    rates = {"collapse_rate": pl.col("l_score") < collapse_below}
    for (judge,), judged in judgements.group_by("judge", maintain_order=True):
        for (arm,), rows in judged.group_by("arm", maintain_order=True):
            labels = {"instrument": judge, "arm": arm}
            yield from _means(rows, measures, labels)
            yield from _means(rows, rates, labels, _SHARE)
            yield from _breakdowns(rows, measures | rates, labels)
            yield from _means(_by_life(rows, pl.col("l_score").var()), {"l_variance": pl.col("value")}, labels)
        yield from _ablation_rows(judged, {"instrument": judge})
        for (persona,), rows in judged.sort("persona", maintain_order=True).group_by("persona", maintain_order=True):
            for row in _ablation_rows(rows, {"instrument": judge, "group_by": "persona", "group": persona}):
                yield {**row, "low": None, "high": None}  # One persona gives no interval.


def repair_rows(critiques: pl.DataFrame, *, severe_below: float) -> Iterator[Row]:
    """Yield how often the corrector was called, and how often its turn then passed. Pass the full arm's rows."""
    drafts, repaired = critiques.filter(stage="draft").drop_nulls("pcc"), pl.col("repaired")
    measures = {
        "correction_rate": repaired.is_not_null(),
        "repair_rate": repaired,
        "severe_repair_rate": pl.when(pl.col("pcc") < severe_below).then(repaired),
    }
    yield from _means(drafts, measures, {"instrument": "critic", "arm": "full"}, _SHARE)


def state_rows(responses: pl.DataFrame, *, jump_above: float) -> Iterator[Row]:
    """Yield how far the state moves from one event to the next, and its course. All arms share it."""
    layers = ("affect", "meaning", "strain")
    step = pl.sum_horizontal((pl.col(name).diff() ** 2 for name in layers), ignore_nulls=False).sqrt()
    states = responses.unique(_TURN).sort(_TURN).with_columns(step=step.over("life", "agent_id"))
    yield from _means(states, {"state_step": pl.col("step")}, {})
    yield from _means(states, {"jump_rate": pl.col("step") > jump_above}, {}, _SHARE)
    yield from _breakdowns(states, {name: pl.col(name) for name in layers}, {})


def valence_rows(responses: pl.DataFrame, instrument: str) -> Iterator[Row]:
    """Yield the mean over lives of Pearson's r between affect and the text's valence, and the state's effect on it."""
    defined = pl.when(pl.len() > 2, pl.n_unique("affect") > 1, pl.n_unique("valence") > 1)
    lives = _by_life(responses.drop_nulls("valence"), defined.then(pl.corr("affect", "valence")))
    for (arm,), rows in responses.group_by("arm", maintain_order=True):
        labels = {"instrument": instrument, "arm": arm}
        yield from _means(lives.filter(arm=arm), {"valence_correlation": pl.col("value")}, labels)
        yield from _means(rows, {"failure_rate": pl.col("text").is_null()}, {"arm": arm}, _SHARE)
        yield from _breakdowns(rows, {"valence": pl.col("valence")}, labels)
    paired = lives.filter(arm="state").join(lives.filter(arm="static"), on=["life", "agent_id"])
    effect = {"valence_correlation_effect": pl.col("value") - pl.col("value_right")}
    yield from _means(paired, effect, {"instrument": instrument}) if len(paired) else ()


def _by_life(rows: pl.DataFrame, value: pl.Expr) -> pl.DataFrame:
    return rows.sort(_TURN).group_by("arm", *_CLUSTERS, "agent_id", maintain_order=True).agg(value=value.round(12))


def gain_shares(static: float, state: float, full: float) -> tuple[float | None, float | None]:
    """Split the gain between three arms' means into the state's share and the corrector's, if there is a gain."""
    gain = full - static
    return ((state - static) / gain, (full - state) / gain) if gain > 0 else (None, None)


def _ablation_rows(judged: pl.DataFrame, labels: Row) -> Iterator[Row]:
    arms = {arm: judged.filter(arm=arm).drop_nulls("pcc") for arm in ("static", "state", "full")}
    for metric, before, after in (("state_effect", "static", "state"), ("corrector_effect", "state", "full")):
        if len(paired := arms[after].join(arms[before], on=_TURN)):
            yield from _means(paired, {metric: pl.col("pcc") - pl.col("pcc_right")}, labels)
    if all(len(rows) for rows in arms.values()):
        means = [round(sum(sorted(rows["pcc"])) / len(rows), 12) for rows in arms.values()]
        count = sum(map(len, arms.values()))
        shares = zip(("state_share", "corrector_share"), gain_shares(*means), strict=True)
        paired, static = arms["full"].join(arms["static"], on=_TURN), pl.col("pcc_right")
        gain = clustered_mean(paired, pl.col("pcc") - static, static, cluster=_CLUSTERS)
        yield {"metric": "pcc_gain", **labels, **vars(gain)}
        yield from ({"metric": name, **labels, "value": value, "n": count} for name, value in shares)


def _means(rows: pl.DataFrame, measures: Mapping[str, pl.Expr], labels: Row, span: Span | None = None) -> Iterator[Row]:
    for metric, value in measures.items():
        yield {"metric": metric, **labels, **vars(clustered_mean(rows, value, cluster=_CLUSTERS, span=span))}


def _breakdowns(rows: pl.DataFrame, measures: Mapping[str, pl.Expr], labels: Row) -> Iterator[Row]:
    """Yield plain means by seed, by persona and by tick."""
    for metric, value in measures.items():
        measured = rows.sort(_TURN).with_columns(value=value.cast(pl.Float64)).drop_nulls("value")
        for key in ("seed", "persona", "tick"):
            for group, mean, count in measured.group_by(key).agg(pl.mean("value").round(12), pl.len()).sort(key).rows():
                place = {"seed": group} if key == "seed" else {"group_by": key, "group": str(group)}
                yield {"metric": metric, **labels, **place, "value": mean, "n": count}


_plain = partial(Metric, counts="responses", study="coherence")
_of_lives = partial(_plain, interval=bootstrap("personas, with their copies and seeds"))
_effect = partial(_of_lives, kind="effect")
_FIT, _CORRELATION_GAP = scale(0, 1), Unit("difference of two correlations")

DEFINITIONS = (
    _of_lives("pcc", "Persona coherence (PCC)", _FIT).means(
        "The lesser of a response's fit to identity (L) and the mean of its fits to meaning and strain (M) and to "
        "mood (S). A fit that was not scored is left out."
    ),
    _of_lives("l_score", "Fit to identity (L)", _FIT).means("How well a response fits who the persona is."),
    _of_lives("m_score", "Fit to meaning and strain (M)", _FIT).means("How well a response fits those two states."),
    _of_lives("s_score", "Fit to mood (S)", _FIT).means("How well a response fits the persona's affect."),
    _of_lives("sm_score", "Fit to the state (S/M)", _FIT).means(
        "The mean of S and M, weighted as in PCC. It is null where M is not measured."
    ),
    _of_lives("collapse_rate", "Collapses", SHARE).means("The share of responses whose L is below `collapse_below`."),
    _of_lives("l_variance", "Variance of L", Unit("variance"), counts="lives").means(
        "The variance of L within a life."
    ),
    _effect("state_effect", "Effect of tracking state on PCC", gap(0, 1)).means(
        "PCC in the arm `state` less that in `static`, for the same events."
    ),
    _effect("corrector_effect", "Effect of the corrector on PCC", gap(0, 1)).means(
        "PCC in the arm `full` less that in `state`, for the same events."
    ),
    _effect("pcc_gain", "Gain of the full mind over the static one", RELATIVE).means(
        "PCC in the arm `full` less that in `static` for the same events, relative to `static`."
    ),
    _plain("state_share", "Share of the gain from tracking state", RELATIVE).means("The part of that gain from state."),
    _plain("corrector_share", "Share of the gain from the corrector", RELATIVE).means("The rest of that gain."),
    _of_lives("correction_rate", "Drafts corrected", SHARE, counts="drafts").means("The share of drafts that failed."),
    _of_lives("repair_rate", "Drafts repaired", SHARE, counts="drafts").means(
        "Of the drafts that failed, the share that then passed."
    ),
    _of_lives("severe_repair_rate", "Worst drafts repaired", SHARE, counts="drafts").means(
        "Of the drafts with a PCC below `severe_below`, the share that then passed."
    ),
    _of_lives("state_step", "Step of the state", gap(0, 10, decimals=2), counts="steps").means(
        "The distance between two states in a row, over affect, meaning and strain."
    ),
    _of_lives("jump_rate", "Jumps of the state", SHARE, counts="steps").means("The share of steps above `jump_above`."),
    _plain("affect", "Mood (affect)", scale(0, 10)).means("The personas' mean mood: 0 is miserable, 10 elated."),
    _plain("meaning", "Sense of meaning", scale(0, 10)).means(
        "Their mean sense of meaning: 0 is pointless, 10 full of it."
    ),
    _plain("strain", "Strain", scale(0, 10)).means("Their mean strain: 0 is at ease, 10 overwhelmed."),
    _plain("valence", "Tone of the responses", scale(-1, 1)).means("The mean polarity of the responses."),
    _of_lives("valence_correlation", "Correlation of tone with mood", CORRELATION, counts="lives").means(
        "Pearson's r, within a life, between the persona's affect and the polarity of its responses."
    ),
    _effect(
        "valence_correlation_effect", "Effect of tracking state on that correlation", _CORRELATION_GAP, counts="lives"
    ).means("The correlation of tone with mood in the arm `state`, less that in `static`."),
    _of_lives("failure_rate", "Failed responses", SHARE).means(
        "The share of responses that the model failed to write."
    ),
)
