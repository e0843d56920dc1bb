"""The spread of a survey's answers."""

from sim.metrics.definitions.definition import OVER_SEEDS, Definition, Unit

DEFINITIONS = (
    Definition(
        "survey_sd_NAME",
        "Spread of answers to 'NAME'",
        "The standard deviation of the answers to the Likert question 'NAME': 0 if all agents answer alike. The last "
        "asking stands for the run.",
        Unit("scale points", " points", decimals=2),
        "answers",
        OVER_SEEDS,
    ),
)
