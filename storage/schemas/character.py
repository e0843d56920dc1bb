"""The tables of the character study."""

from storage.schemas.run import SEED, TURN
from storage.tables import FLAG, INTEGER, NUMBER, TEXT, TEXTS, Column, Table

_CONVERSATION = {"conversation": Column(INTEGER, "The script's place in `character.conversations`, from 0.")}
_OUTCOME = {"outcome": Column(TEXT, "`ok`, or why the model gave no answer.")}

REPLIES = Table(
    "replies",
    "One row per line of a script, and method. The arm is the method.",
    {
        **TURN,
        **_CONVERSATION,
        "line": Column(TEXT, "What the visitor said."),
        "text": Column(TEXT, "What the character answered."),
        **_OUTCOME,
    },
)

COMPARISONS = Table(
    "comparisons",
    "One row per method in each showing of two methods' conversations to the judge.",
    {
        **SEED,
        "agent_id": TURN["agent_id"],
        **_CONVERSATION,
        "method": Column(TEXT, "The method that is scored."),
        "against": Column(TEXT, "The method that was shown beside it."),
        "shown_first": Column(FLAG, "Whether it came first in the judge's prompt."),
        **_OUTCOME,
        "persona_consistency": Column(NUMBER, "How well manner and conduct fit the character, 0 to 10."),
        "knowledge_accuracy": Column(NUMBER, "How well what is said fits what the character knows, 0 to 10."),
        "conversation_quality": Column(NUMBER, "How fluent and engaging it is, 0 to 10."),
    },
)

LINEUPS = Table(
    "lineups",
    "One row per generated line that was hidden among real ones. The arm is the method.",
    {
        **TURN,
        **_CONVERSATION,
        "lines": Column(TEXTS, "The lines, as the judge saw them."),
        "generated": Column(INTEGER, "The generated line's place, from 0."),
        "picked": Column(INTEGER, "The place that the judge took for the generated line's."),
        **_OUTCOME,
    },
)
