"""The tables of the imitation, character, dialogue and replication studies, and of a training folder."""

from storage.schemas.run import CONDITION, SEED, TICK, TURN
from storage.tables import FLAG, INTEGER, NUMBER, TEXT, TEXTS, Column, Table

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


TRAINING = Table(
    "training",
    "One row per adapter that `train` has finished.",
    {
        "method": Column(TEXT, "`sft`, `dpo` or `grpo`."),
        "agent_id": Column(TEXT, "The agent whose author it was trained on; null for a shared adapter."),
        "adapter": Column(TEXT, "Its name in the journal and on a server."),
        "samples": Column(INTEGER, "The train samples that its steps drew on."),
        "steps": Column(INTEGER, "Optimiser steps taken."),
        "heldout_samples": Column(INTEGER, "The test samples that the held-out loss is measured on."),
        "heldout_loss_before": Column(NUMBER, "The base model's loss on those comments, in nats a token."),
        "heldout_loss_after": Column(NUMBER, "The same with the adapter."),
        "objective_first": Column(
            NUMBER, "The mean over the first quarter of the steps of SFT's loss, DPO's margin or GRPO's reward."
        ),
        "objective_last": Column(NUMBER, "The same over the last quarter."),
    },
)
