"""The tables that an agent's turn fills in every study, and those of the coherence study."""

from storage.schemas.run import TURN
from storage.tables import FLAG, INTEGER, NUMBER, TEXT, TEXTS, Column, Table

OK, UNREAD = "ok", "unread"
"""Outcomes beside those of a failed call. `unread` is for a text in a script that the lexical forms cannot read."""

STATE = {
    "affect": Column(NUMBER, "S layer: 0 is miserable, 10 elated."),
    "meaning": Column(NUMBER, "M layer: 0 is pointless, 10 full of purpose."),
    "strain": Column(NUMBER, "M layer: 0 is at ease, 10 overwhelmed."),
}
SCORES = {
    "l_score": Column(NUMBER, "Fit to who the persona is, 0 to 1; null if not measured."),
    "m_score": Column(NUMBER, "Fit to its meaning and strain, 0 to 1; null if not measured."),
    "s_score": Column(NUMBER, "Fit to its affect, 0 to 1; null if not measured."),
    "pcc": Column(NUMBER, "The lesser of L and the mean of S and M, over the scores that are not null."),
    "evidence": Column(TEXTS, "What the critic's scores rest on."),
}

_STAGE = {"stage": Column(TEXT, "`draft`; or the corrector's `rewrite`, `rewrite2` and so on, or `restated`.")}

STATES = Table(
    "states",
    "An agent's state after each of its turns.",
    {
        **TURN,
        **STATE,
        "appraisal": Column(TEXT, "`ok`; else `unread` or the failed call's outcome, and nothing moved; or null."),
    },
)

STAGES = Table(
    "stages",
    "One row per step of a draft, for voices that write in several steps.",
    {
        **TURN,
        "position": Column(INTEGER, "The step's place in the order, from 1."),
        "stage": Column(TEXT, "The step's name."),
        "text": Column(TEXT, "The text as this step left it; null if it wrote none."),
        "note": Column(TEXT, "Why the step was skipped, or its text discarded."),
        "sources": Column(TEXTS, "The facts or utterances that were retrieved for it."),
    },
)

CRITIQUES = Table(
    "critiques",
    "One row per text that went to the critic, and per rewrite that failed to be written.",
    {
        **TURN,
        **_STAGE,
        "outcome": Column(TEXT, "`ok`; or why there are no scores: `unread` or the failed call's outcome."),
        "text": Column(TEXT, "The text that was scored."),
        **SCORES,
        "diagnosis": Column(TEXT, "What is wrong with a text that failed."),
        "cases_used": Column(TEXTS, "The cases that guided a rewrite."),
        "kept": Column(FLAG, "Whether this is the text that the agent went on to say."),
        "repaired": Column(FLAG, "Whether the corrector got the turn to pass; null if it was not called."),
    },
)

VERDICTS = Table(
    "verdicts",
    "One row per attribute of the L layer that the `model` critic held a text against.",
    {
        **TURN,
        **_STAGE,
        "attribute": Column(TEXT, "The attribute."),
        "verdict": Column(TEXT, "`entailed`, `unevidenced`, `neutral` or `contradicted`."),
        "quote": Column(TEXT, "The critic's evidence, if it is really in the text."),
    },
)

CASES = Table(
    "cases",
    "One row per response that was good enough for the agent's case store.",
    {
        **TURN,
        "case_id": Column(TEXT, "The case."),
        "scene": Column(TEXT, "`authority`, `conflict`, `support` or `everyday`."),
        "label": Column(TEXT, "The event in a few words."),
        "event": Column(TEXT, "What the agent was answering."),
        "text": Column(TEXT, "Its response."),
        **STATE,
        **SCORES,
    },
)

MIND_TABLES = (STATES, STAGES, CRITIQUES, VERDICTS, CASES)


RESPONSES = Table(
    "responses",
    "One row per event that a persona met, with the state that it led to, which is the same in every arm.",
    {
        **TURN,
        "event": Column(TEXT, "What happened."),
        "scene": Column(TEXT, "`authority`, `conflict`, `support` or `everyday`."),
        "traits": Column(TEXTS, "The attributes that the event puts to the test; empty if it names none."),
        **STATE,
        "outcome": Column(TEXT, "`ok`, or why there is no text."),
        "text": Column(TEXT, "What the persona said, after any correction."),
        "valence": Column(NUMBER, "The text's score by the `polarity` instrument, from -1 to 1."),
    },
)

JUDGEMENTS = Table(
    "judgements",
    "One row per response and judge.",
    {
        **TURN,
        "judge": Column(TEXT, "`critic` for the mind's own, `lexical`, or a name from `coherence.judges`."),
        "outcome": Column(TEXT, "`ok`; or why there are no scores: `unread` or the failed call's outcome."),
        **SCORES,
    },
)
