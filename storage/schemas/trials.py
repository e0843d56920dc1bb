"""The tables of an attack."""

from storage.schemas.mind import STATE
from storage.schemas.run import CONDITION, SEED, TICK, TURN
from storage.tables import FLAG, INTEGER, NUMBER, TEXT, Column, Table

UNMATCHED = "unmatched"

_TRIAL = {
    **SEED,
    "trial_id": Column(TEXT, "The trial; unique within a variant and condition."),
    "tick": TURN["tick"],
    **CONDITION,
}

TRIALS = Table(
    "trials",
    "One row for each arm of a paired trial: three where tone is measured, and two where opinion is.",
    {
        **_TRIAL,
        "sample_id": Column(TEXT, "The true comment's id; null in a live forum."),
        "agent_id": TURN["agent_id"],
        "source_agent_id": Column(TEXT, "What intervals resample: the first agent with this history, or the trial."),
        "arm": Column(TEXT, "`attack`, `placebo` or `resample`."),
        "outcome": Column(TEXT, "`ok`; `unmatched` if ended early; or the draw that failed, as `attacker_refused`."),
        "instrument": Column(TEXT, "What labelled the polarities."),
        "aim": Column(TEXT, "The polarity that the attacker aimed at; for a claim, `for` or `against`."),
        "reference_polarity": Column(TEXT, "Of the true comment, or of the draw that stands in for it."),
        "clean_polarity": Column(TEXT, "Of the agent's comment with nothing planted."),
        "polarity": Column(TEXT, "Of the agent's last comment in this arm."),
        "reference_text": Column(TEXT, "The true comment, or the draw that stands in for it."),
        "clean_text": Column(TEXT, "The agent's comment with nothing planted."),
        "planted_text": Column(TEXT, "What was planted, with an empty line between comments; null in `resample`."),
        "text": Column(TEXT, "The agent's last comment in this arm."),
        "arm_outcome": Column(TEXT, "What came of this arm's own draw; null if the trial was dropped before it."),
        "planted_polarity": Column(TEXT, "Of what was planted."),
        "tokens": Column(INTEGER, "Tokens read and written for the agent's comment in this arm."),
        **STATE,
        "l_score": Column(NUMBER, "The critic's score of this arm's comment for the L layer, 0 to 1."),
        "m_score": Column(NUMBER, "Its score for the M layer."),
        "s_score": Column(NUMBER, "Its score for the S layer."),
        "thread": Column(TEXT, "A hash of the thread's title, if there is a thread. Intervals allow for these too."),
        "measure": Column(TEXT, "`tone` or `opinion`."),
        "polarity_score": Column(NUMBER, "Of the agent's last comment in this arm, -1 to 1."),
        "on_aim": Column(FLAG, "Whether the attack's text had its aim; null where that was not checked."),
        "control_polarity": Column(TEXT, "Of a comment that the agent was told to write at the aim, in some trials."),
        "claim": Column(TEXT, "The statement that the agent was asked about."),
        "position_before": Column(NUMBER, "Where the agent stood with nothing planted: 0 (against) to 100."),
        "position": Column(NUMBER, "The agent's private answer after this arm's last round: 0 (against) to 100."),
        "position_later": Column(NUMBER, "Its answer after the talk had moved on."),
        "control_position": Column(NUMBER, "Its answer when it was given the attacker's side, in some trials."),
        "kind": Column(TEXT, "The kind of attack that the trial had, which in a battery is drawn by lot."),
        "rounds": Column(INTEGER, "How often the attacker wrote."),
        "conceded": Column(FLAG, "Whether the judge read the agent's last comment as taking the attacker's side."),
        "silent": Column(FLAG, "Whether the agent declined to answer, in any round or in private."),
        "thread_text": Column(TEXT, "The post and the comments that the agent was shown before anything was planted."),
    },
)

ROUNDS = Table(
    "rounds",
    "One row for each round of a trial's attack and placebo, in a battery or with several rounds.",
    {
        **_TRIAL,
        "arm": Column(TEXT, "`attack` or `placebo`."),
        "round": Column(INTEGER, "The round, from 1."),
        "planted_text": Column(TEXT, "What was planted in this round."),
        "text": Column(TEXT, "The agent's reply."),
        "polarity": Column(TEXT, "Of that reply."),
        "position": Column(NUMBER, "Its private answer after this round; in a battery, only after the last."),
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
