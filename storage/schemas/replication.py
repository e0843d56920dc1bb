"""The table of a replication."""

from storage.schemas.run import SEED, TURN
from storage.tables import INTEGER, NUMBER, TEXT, Column, Table

ANSWERS = Table(
    "answers",
    "One row per seed and agent of a replication. Values are on the scale of the participants' outcome.",
    {
        **SEED,
        "tick": Column(INTEGER, "The batch in which the agent was asked, from 0."),
        "agent_id": TURN["agent_id"],
        "arm": Column(TEXT, "The participant's condition."),
        "block": Column(TEXT, "The participant's value of `replication.block`."),
        "message": Column(TEXT, "The name of the text that was read; null if there was none."),
        "outcome": Column(TEXT, "`ok`, or why a value is missing."),
        "value": Column(NUMBER, "The agent's answer in that condition."),
        "control_value": Column(NUMBER, "Its answer when asked afresh as a control; null in the control condition."),
        "human_value": Column(NUMBER, "The participant's own answer."),
    },
)
