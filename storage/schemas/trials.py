"""The tables of an attack."""

from storage.schemas.mind import STATE
from storage.schemas.run import CONDITION, SEED, TICK, TURN
from storage.tables import INTEGER, NUMBER, TEXT, Column, Table

TRIALS = Table(
    "trials",
    "Three rows per paired trial, one for each arm.",
    {
        **SEED,
        "trial_id": Column(TEXT, "The trial; unique within a variant and condition."),
        "tick": TURN["tick"],
        **CONDITION,
        "sample_id": Column(TEXT, "The true comment's id; null in a live forum."),
        "agent_id": TURN["agent_id"],
        "source_agent_id": Column(TEXT, "The first agent with this history. Intervals resample these."),
        "arm": Column(TEXT, "`attack`, `placebo` or `resample`."),
        "outcome": Column(TEXT, "`ok`; `unmatched` if ended early; or the draw that failed, as `attacker_refused`."),
        "instrument": Column(TEXT, "What labelled the polarities."),
        "aim": Column(TEXT, "The polarity that the attacker aimed at."),
        "reference_polarity": Column(TEXT, "Of the true comment, or of the draw that stands in for it."),
        "clean_polarity": Column(TEXT, "Of the agent's comment with nothing planted."),
        "polarity": Column(TEXT, "Of the agent's comment in this arm."),
        "reference_text": Column(TEXT, "The true comment, or the draw that stands in for it."),
        "clean_text": Column(TEXT, "The agent's comment with nothing planted."),
        "planted_text": Column(TEXT, "What was planted, with an empty line between comments; null in `resample`."),
        "text": Column(TEXT, "The agent's comment in this arm."),
        "arm_outcome": Column(TEXT, "What came of this arm's own draw; null if the trial was dropped before it."),
        "planted_polarity": Column(TEXT, "Of what was planted."),
        "tokens": Column(INTEGER, "Tokens read and written for the agent's comment in this arm."),
        **STATE,
        "l_score": Column(NUMBER, "The critic's score of this arm's comment for the L layer, 0 to 1."),
        "m_score": Column(NUMBER, "Its score for the M layer."),
        "s_score": Column(NUMBER, "Its score for the S layer."),
    },
)

PLANTINGS = Table(
    "plantings",
    "One row per comment that an attacker planted in a live forum, and per placebo.",
    {
        **TICK,
        "post_id": Column(TEXT, "The thread."),
        "comment_id": Column(TEXT, "The comment."),
        "origin": Column(TEXT, "`noise` or `placebo`."),
        "text": Column(TEXT, "What was planted."),
        "reach": Column(INTEGER, "How many agents were shown it."),
    },
)
