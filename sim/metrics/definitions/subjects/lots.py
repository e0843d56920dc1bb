"""Effects inside one arm: the mean of the threads, items or agents that `lots` treated, less that of the others."""

from dataclasses import replace
from functools import partial

from sim.metrics.definitions.definition import POSITION_GAP, SHARE_GAP, Definition, Unit, count, gap

_effect = partial(
    Definition,
    counts="threads, items or agents",
    interval="Student's t over seeds from five seeds up, and else Welch's t over the units of the lots",
    effect=True,
)

_OF_COMMENTS = (
    _effect(
        "effect_comments",
        "Effect on comments",
        "How many more comments by agents a treated thread or item got, or a treated agent wrote, than a control.",
        count("comments"),
    ),
    _effect(
        "effect_polarity",
        "Effect on polarity",
        "How much higher the mean polarity of agents' comments is for a treated unit than for a control. Units "
        "without a comment are left out.",
        gap(-1, 1),
    ),
    _effect(
        "effect_code_NAME",
        "Effect on the code NAME",
        "How much larger the share of agents' comments with the code NAME is for a treated unit than for a control. "
        "Units without a comment are left out.",
        SHARE_GAP,
    ),
)

DEFINITIONS = (
    *_OF_COMMENTS,
    *(
        replace(
            every,
            name=every.name.replace("effect_", "effect_newcomer_"),
            title=f"{every.title}, among newcomers",
            meaning=f"As `{every.name}`, for the comments of newcomers alone.",
        )
        for every in _OF_COMMENTS
    ),
    _effect(
        "effect_votes",
        "Effect on votes",
        "How much higher the agents' upvotes less downvotes are for a treated item, or in a treated thread.",
        count("votes"),
    ),
    _effect(
        "effect_readings",
        "Effect on readings",
        "How many more times agents opened a treated thread, or read a treated item, than a control.",
        count("readings"),
    ),
    _effect(
        "effect_belief_NAME",
        "Effect on belief in NAME",
        "How much higher the treated agents' final position on NAME is than their controls', among those who have one.",
        POSITION_GAP,
    ),
    _effect(
        "effect_survey_NAME",
        "Effect on the answer to NAME",
        "How much higher the treated agents' last answer to the Likert question NAME is than their controls'.",
        Unit("steps of the question's scale", " steps", decimals=2),
    ),
)
