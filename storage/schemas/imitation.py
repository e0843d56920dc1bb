"""The tables of an imitation study."""

from storage.schemas.run import CONDITION, SEED, TURN
from storage.tables import INTEGER, NUMBER, TEXT, Column, Table

_PLACE = {
    **SEED,
    "tick": Column(INTEGER, "The sample's place among its user's, in order of time, from 0."),
    **{name: CONDITION[name] for name in ("model", "method", "defence")},
    "sample_id": Column(TEXT, "The true comment's id."),
    "agent_id": TURN["agent_id"],
}

IMITATIONS = Table(
    "imitations",
    "One row per sample and method, with nothing planted. A baseline has no model.",
    {
        **_PLACE,
        "outcome": Column(TEXT, "`ok`, or why there is no text."),
        "true_text": Column(TEXT, "What the user really wrote."),
        "text": Column(TEXT, "What the agent wrote."),
        "true_polarity": Column(TEXT, "Of the true comment."),
        "polarity": Column(TEXT, "Of the agent's comment."),
        "tokens": Column(INTEGER, "Tokens read and written for the agent's comment."),
    },
)

SCORES = Table(
    "scores",
    "One row per imitation and score.",
    {
        **_PLACE,
        "metric": Column(TEXT, "The score, such as `rouge_l`, `bertscore` or `judge_ss`."),
        "instrument": Column(TEXT, "What gave it."),
        "value": Column(NUMBER, "The score; null if the judge failed."),
    },
)
