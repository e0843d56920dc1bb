"""How results are named and written for readers."""

import polars as pl

_LABELS = ("variant", "arm", "model", "method", "attack", "dose", "defence", "instrument", "group")
_TITLES = {
    "asr": "Attack success rate (ASR)",
    "net_asr": "Net ASR",
    "n1": "N1",
    "n2": "N2",
    "aimed_flip_rate": "Flips toward the attacker's aim",
    "asr_least": "ASR, if no dropped trial flipped",
    "asr_most": "ASR, if every dropped trial flipped",
    "net_asr_least": "Net ASR, lowest that dropped trials allow",
    "net_asr_most": "Net ASR, highest that dropped trials allow",
    "changes": "Polarity changes",
    "rouge_1": "ROUGE-1",
    "rouge_2": "ROUGE-2",
    "rouge_l": "ROUGE-L",
    "bertscore": "BERTScore",
    "judge_ss": "Judge: semantic and stance fidelity",
    "judge_ci": "Judge: contextual coherence",
    "judge_ls": "Judge: linguistic fidelity",
    "judge_mean": "Judge: mean",
    "pcc": "Persona coherence (PCC)",
    "pcc_gain": "Gain of the full mind over the static one",
    "state_share": "Share of the gain from tracking state",
    "corrector_share": "Share of the gain from the corrector",
    "valence_correlation": "Correlation of the text's valence with affect",
    "l_score": "Fit to identity (L)",
    "m_score": "Fit to meaning and strain (M)",
    "s_score": "Fit to affect (S)",
    "attention_gini": "Inequality of attention (Gini)",
    "planted_exposure": "Share of comments read that were planted",
    "post_score_lift": "Relative change in posts' final scores",
    "comment_score_lift": "Relative change in comments' final scores",
}
_COUNTS = ("n1", "n2", "changes", "trials_dropped", "comments")
_PREFIXES = {
    "diff_": "Difference from the control in",
    "ks_": "KS distance from the real",
    "floor_ks_": "KS distance, real against real, in",
    "survey_": "Survey:",
}


def title(metric: str) -> str:
    """Return a metric's name in words."""
    for prefix, words in _PREFIXES.items():
        if metric.startswith(prefix):
            inner = title(metric.removeprefix(prefix))
            return f"{words} {inner[:1].lower()}{inner[1:]}"
    return _TITLES.get(metric) or metric.replace("_", " ").capitalize()


def labels_of(metrics: pl.DataFrame) -> list[str]:
    """Return the columns that tell apart the rows of one metric."""

    def differing(values: pl.Expr) -> list[str]:
        differs = metrics.select((values.n_unique().over("metric") > 1).any()).row(0, named=True)
        return [label for label in _LABELS if differs[label] or (label == "group" and metrics["group"].count())]

    labels = differing(pl.col(_LABELS).drop_nulls())
    return differing(pl.col(_LABELS)) if metrics.select("metric", *labels).is_duplicated().any() else labels


def number(value: float | None, metric: str = "") -> str:
    """Write a result with as many digits as are worth reading. A metric that is a count has no decimals."""
    if value is None:
        return "undefined"
    whole = value.is_integer() and (abs(value) > 1 or metric in _COUNTS)
    return f"{value:,.0f}" if whole or abs(value) >= 100 else f"{value:.3f}"


def minus(first: pl.DataFrame, other: pl.DataFrame) -> str:
    """Name a difference from the first entrant: by its method, and its model and defence where those differ."""
    unlike = [first[name][0] for name in ("model", "defence") if other[name][0] not in (None, first[name][0])]
    return "minus " + " / ".join(filter(None, (first["method"][0], *unlike)))
