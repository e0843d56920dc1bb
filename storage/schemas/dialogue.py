"""The tables of dialogues, and of the back-test."""

from storage.schemas.run import TICK, TURN
from storage.tables import FLAG, INTEGER, TEXT, TEXTS, Column, Table

_DIALOGUE_ID = {"dialogue_id": Column(TEXT, "The dialogue. Within a seed, every arm has the same pair and topic.")}
_JUDGED = {
    "judge": Column(TEXT, "The model that judged."),
    "trait": Column(TEXT, "The Big Five trait that it was asked about."),
    "verdict": Column(TEXT, "`high`, `low` or `not sure`; null if the call failed."),
    "outcome": Column(TEXT, "`ok`, or why there is no verdict."),
}
_DIALOGUE = {
    **TICK,
    **_DIALOGUE_ID,
    "topic": Column(TEXT, "What the two talked about."),
    "opener_id": Column(TEXT, "The agent who spoke first."),
    "partner_id": Column(TEXT, "The other agent."),
    "texts": Column(TEXTS, "What they said, by turns, the opener first."),
    "turns": Column(INTEGER, "How many turns were begun. In a turn, each speaks once."),
    "ending": Column(TEXT, "`marker`, `limit`, or the outcome of the call that failed."),
    "passed": Column(FLAG, "Whether no call failed, no trait was named, and the judge found every assigned one."),
    "set": Column(TEXT, "`evaluation`, `test`, or `clean` for the others that passed; null for the rest."),
}

DIALOGUES = Table("dialogues", "The raw set: one row per dialogue of every arm.", _DIALOGUE)
EVALUATION = Table("dialogues_evaluation", "A seeded share of the arm `full`, to check the judge on.", _DIALOGUE)
TEST = Table("dialogues_test", "Another seeded share of the arm `full`, held out from the clean set.", _DIALOGUE)
CLEAN = Table("dialogues_clean", "The other dialogues of the arm `full` that passed the back-test.", _DIALOGUE)
SETS = {"evaluation": EVALUATION, "test": TEST, "clean": CLEAN}

LABEL_SHEET = Table(
    "label_sheet",
    "One row per speaker and assigned trait of the evaluation set, to fill in and name in `dialogue.labels`.",
    {
        "variant": TICK["variant"],
        "id": Column(TEXT, "A fingerprint of the question, by which its label finds the judge's verdict."),
        "topic": _DIALOGUE["topic"],
        "dialogue": Column(TEXT, "What the two said, as A and B."),
        "speaker": Column(TEXT, "The one to judge: `A` or `B`."),
        "trait": Column(TEXT, "The Big Five trait to judge."),
        "label": Column(TEXT, "Empty. Write `high`, `low` or `not sure`."),
    },
)

UTTERANCES = Table(
    "utterances",
    "One row per thing said in a dialogue. An agent is in one dialogue at a time, so it joins to `states` by tick.",
    {
        **TURN,
        **_DIALOGUE_ID,
        "turn": Column(INTEGER, "The turn, from 1."),
        "text": Column(TEXT, "What was said, without the end marker."),
        "shortened": Column(FLAG, "Whether it was cut to the word limit."),
        "names_trait": Column(FLAG, "Whether it names a Big Five trait, against the instruction."),
    },
)

PORTRAYALS = Table(
    "portrayals",
    "The back-test: one row per speaker, trait and judge.",
    {
        **TURN,
        "source_agent_id": Column(TEXT, "The first agent with this persona. Intervals resample these."),
        "dialogue_id": Column(TEXT, "The dialogue; null for a forum's comments."),
        "turns": Column(INTEGER, "How many of the agent's utterances or comments the judge read."),
        **_JUDGED,
        "level": Column(TEXT, "The level on the agent's card, such as `very low`; null if it was not assigned."),
    },
)

DRIFTS = Table(
    "drifts",
    "One row per utterance, read alone, and trait of the speaker's partner.",
    {
        **TURN,
        **_DIALOGUE_ID,
        "pair": Column(TEXT, "The two personas, whoever spoke. Intervals resample these."),
        "turn": UTTERANCES.columns["turn"],
        **_JUDGED,
        "level": Column(TEXT, "The level on the partner's card."),
    },
)
