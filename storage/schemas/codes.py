"""The tables of coded texts."""

from dataclasses import replace

from storage.schemas.run import METRICS, TICK
from storage.tables import NUMBER, TEXT, Column, Table

_CODED = {
    **TICK,
    "post_id": Column(
        TEXT, "The thread; in other studies, the dialogue, conversation or agent that the text belongs to."
    ),
    "comment_id": Column(
        TEXT, "The comment; null for the post itself. In other studies, the row of their table of texts, from 0."
    ),
    "code": Column(TEXT, "The code's name."),
}

CODES = Table(
    "codes",
    "One row per code and post or comment that has a text. In a corpus's, the first four columns are null.",
    {
        **_CODED,
        "label": Column(TEXT, "`yes`, `no`, or one of the code's options; null if the coder gave none."),
        "score": Column(
            NUMBER, "The chance of `yes`; for a stance, that of `for` less `against`; else that of the label given."
        ),
        "instrument": Column(TEXT, "What gave the label."),
    },
)

ADDED_CODES = replace(
    CODES, name="added_codes", meaning="What `threadsim code` has added to a run whose scenario wrote `codes` itself."
)

CODE_LABELS = Table(
    "code_labels",
    "One row per label that `threadsim code --labels` has read from a sheet.",
    {
        **_CODED,
        "label": Column(TEXT, "The label on the sheet."),
        "labelled_by": Column(TEXT, "`people` or `model`, as `--labelled-by` said."),
    },
)

CODE_METRICS = replace(
    METRICS, name="code_metrics", meaning="The results of `threadsim code`, with the columns of `metrics`."
)
