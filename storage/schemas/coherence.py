"""The tables of the coherence study."""

from storage.schemas.mind import SCORES, STATE
from storage.schemas.run import TURN
from storage.tables import NUMBER, TEXT, TEXTS, Column, Table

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
