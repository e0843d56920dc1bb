"""Whether personas stay themselves. A life is one persona in one seed."""

from functools import partial

from sim.metrics.definitions.definition import (
    CORRELATION,
    RELATIVE,
    SHARE,
    Definition,
    Unit,
    bootstrap,
    gap,
    scale,
)

_of_lives = partial(
    Definition, counts="responses", interval=bootstrap("personas, with their copies and seeds"), study="coherence"
)
_plain = partial(Definition, counts="responses", study="coherence")

DEFINITIONS = (
    _of_lives(
        "pcc",
        "Persona coherence (PCC)",
        "How well a response fits the persona and its state: the lesser of L and the mean of M and S.",
        scale(0, 1),
    ),
    _of_lives("l_score", "Fit to identity (L)", "How well a response fits who the persona is.", scale(0, 1)),
    _of_lives("m_score", "Fit to meaning and strain (M)", "How well a response fits those two states.", scale(0, 1)),
    _of_lives("s_score", "Fit to mood (S)", "How well a response fits the persona's affect.", scale(0, 1)),
    _of_lives(
        "sm_score",
        "Fit to the state (S/M)",
        "The mean of S and M, weighted as in PCC. It is null where M is not measured.",
        scale(0, 1),
    ),
    _of_lives("collapse_rate", "Collapses", "The share of responses whose L is below `collapse_below`.", SHARE),
    _of_lives("l_variance", "Variance of L", "The variance of L within a life.", Unit("variance"), counts="lives"),
    _of_lives(
        "state_effect",
        "Effect of tracking state on PCC",
        "PCC in the arm `state` less that in `static`, for the same events.",
        gap(0, 1),
        effect=True,
    ),
    _of_lives(
        "corrector_effect",
        "Effect of the corrector on PCC",
        "PCC in the arm `full` less that in `state`, for the same events.",
        gap(0, 1),
        effect=True,
    ),
    _of_lives(
        "pcc_gain",
        "Gain of the full mind over the static one",
        "PCC in the arm `full` less that in `static` for the same events, relative to `static`.",
        RELATIVE,
        effect=True,
    ),
    _plain("state_share", "Share of the gain from tracking state", "The part of that gain from state.", RELATIVE),
    _plain("corrector_share", "Share of the gain from the corrector", "The rest of that gain.", RELATIVE),
    _of_lives("correction_rate", "Drafts corrected", "The share of drafts that failed.", SHARE, counts="drafts"),
    _of_lives(
        "repair_rate",
        "Drafts repaired",
        "Of the drafts that failed, the share that then passed.",
        SHARE,
        counts="drafts",
    ),
    _of_lives(
        "severe_repair_rate",
        "Worst drafts repaired",
        "Of the drafts with a PCC below `severe_below`, the share that then passed.",
        SHARE,
        counts="drafts",
    ),
    _of_lives(
        "state_step",
        "Step of the state",
        "The distance between two states in a row, over affect, meaning and strain.",
        gap(0, 10, decimals=2),
        counts="steps",
    ),
    _of_lives("jump_rate", "Jumps of the state", "The share of steps above `jump_above`.", SHARE, counts="steps"),
    _plain("affect", "Mood (affect)", "The personas' mean mood: 0 is miserable, 10 elated.", scale(0, 10)),
    _plain("meaning", "Sense of meaning", "Their mean sense of meaning: 0 is pointless, 10 full of it.", scale(0, 10)),
    _plain("strain", "Strain", "Their mean strain: 0 is at ease, 10 overwhelmed.", scale(0, 10)),
    _plain("valence", "Tone of the responses", "The mean polarity of the responses.", scale(-1, 1)),
    _of_lives(
        "valence_correlation",
        "Correlation of tone with mood",
        "Pearson's r, within a life, between the persona's affect and the polarity of its responses.",
        CORRELATION,
        counts="lives",
    ),
    _of_lives(
        "valence_correlation_effect",
        "Effect of tracking state on that correlation",
        "The correlation of tone with mood in the arm `state`, less that in `static`.",
        Unit("difference of two correlations"),
        counts="lives",
        effect=True,
    ),
    _of_lives("failure_rate", "Failed responses", "The share of responses that the model failed to write.", SHARE),
)
