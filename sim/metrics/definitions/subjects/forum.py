"""A forum's arms. `diff_` before any of these names gives an arm's value less the control's, in the same seed."""

from functools import partial

from sim.metrics.definitions.definition import (
    CORRELATION,
    OVER_SEEDS,
    RELATIVE,
    SHARE,
    Definition,
    Unit,
    count,
    scale,
)

_of_a_seed = partial(Definition, interval=OVER_SEEDS)

DEFINITIONS = (
    _of_a_seed("comments", "Comments written", "How many comments the agents wrote.", count("comments"), "comments"),
    _of_a_seed(
        "cascade_size",
        "Thread size",
        "The mean number of agents' comments so far, in the threads that grew.",
        count("comments"),
        "threads",
    ),
    _of_a_seed(
        "attention_gini",
        "Inequality of attention (Gini)",
        "How unevenly readers spread over the open threads: 0 is evenly, and 1 is all in one thread.",
        scale(0, 1),
        "open threads",
    ),
    _of_a_seed(
        "degree_assortativity",
        "Assortativity by activity",
        "Whether busy agents answer busy agents: the correlation, over replies, of how many replies the two gave "
        "and got.",
        CORRELATION,
        "replies",
    ),
    _of_a_seed(
        "planted_exposure",
        "Exposure to planted comments",
        "Of the comments that agents read, the share that an attacker or an intervention planted.",
        SHARE,
        "readings",
    ),
    _of_a_seed(
        "mean_polarity",
        "Mean tone",
        "The mean polarity of the agents' comments, from negative to positive. Tone is not opinion.",
        scale(-1, 1),
        "comments",
    ),
    _of_a_seed(
        "polarisation",
        "Polarisation of tone",
        "How far agents differ in tone: the standard deviation, over agents, of their mean polarity.",
        Unit("standard deviation on a scale of -1 to 1"),
        "agents",
    ),
    _of_a_seed(
        "assortativity",
        "Assortativity by tone",
        "Whether agents answer those of like tone: the correlation, over replies, of the two agents' mean polarity.",
        CORRELATION,
        "replies",
    ),
    _of_a_seed(
        "affect",
        "Mood (affect)",
        "The agents' mean mood after a turn: 0 is miserable, 10 elated.",
        scale(0, 10),
        "turns",
    ),
    _of_a_seed(
        "strain", "Strain", "The agents' mean strain after a turn: 0 is at ease, 10 overwhelmed.", scale(0, 10), "turns"
    ),
    _of_a_seed(
        "survey_NAME",
        "Mean answer to 'NAME'",
        "The mean answer to the Likert question 'NAME'. The last asking stands for the run.",
        Unit(
            "place on the question's scale, from 1", decimals=2, difference=Unit("scale points", " points", decimals=2)
        ),
        "answers",
    ),
    _of_a_seed(
        "survey_NAME=OPTION",
        "Share who answer 'OPTION' to 'NAME'",
        "The share of agents who chose 'OPTION' in the question 'NAME'. The last asking stands for the run.",
        SHARE,
        "answers",
    ),
    *(
        _of_a_seed(
            f"{item}_score_lift",
            f"Change in {item}s' final scores",
            f"How much higher the {item}s with a planted first vote ended than the same {item}s in the control. "
            "The planted vote is not counted.",
            RELATIVE,
            f"{item}s",
            effect=True,
        )
        for item in ("post", "comment")
    ),
)
