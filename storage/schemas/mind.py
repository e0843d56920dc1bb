"""The tables that an agent's turn fills, in every study."""

from storage.schemas.run import TURN
from storage.tables import FLAG, NUMBER, TEXT, TEXTS, Column, Table

STATE = {
    "affect": Column(NUMBER, "S layer: 0 is miserable, 10 elated."),
    "meaning": Column(NUMBER, "M layer: 0 is pointless, 10 full of purpose."),
    "strain": Column(NUMBER, "M layer: 0 is at ease, 10 overwhelmed."),
}
_SCORES = {
    "l_score": Column(NUMBER, "Fit to who the persona is, 0 to 1; null if not measured."),
    "m_score": Column(NUMBER, "Fit to its meaning and strain, 0 to 1; null if not measured."),
    "s_score": Column(NUMBER, "Fit to its affect, 0 to 1; null if not measured."),
    "pcc": Column(NUMBER, "The lesser of L and the mean of S and M, over the scores that are not null."),
    "evidence": Column(TEXTS, "What the critic's scores rest on."),
}

STATES = Table("states", "An agent's state after each of its turns.", {**TURN, **STATE})

CRITIQUES = Table(
    "critiques",
    "One row per text that the critic scored.",
    {
        **TURN,
        "stage": Column(TEXT, "`draft`, or `rewrite` for the corrector's text."),
        "text": Column(TEXT, "The text that was scored."),
        **_SCORES,
        "cases_used": Column(TEXTS, "The cases that guided a rewrite."),
        "kept": Column(FLAG, "Whether this is the text that the agent went on to say."),
    },
)

CASES = Table(
    "cases",
    "One row per response that was good enough for the agent's case store.",
    {
        **TURN,
        "case_id": Column(TEXT, "The case."),
        "scene": Column(TEXT, "`authority`, `conflict`, `support` or `everyday`."),
        "event": Column(TEXT, "What the agent was answering."),
        "text": Column(TEXT, "Its response."),
        **STATE,
        **_SCORES,
    },
)

MIND_TABLES = (STATES, CRITIQUES, CASES)
