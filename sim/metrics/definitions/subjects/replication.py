"""A replication: agents beside the people who took the same experiment."""

from sim.metrics.definitions.definition import CORRELATION, RATIO, Definition, Unit

_POINTS = Unit("points on the outcome's scale", " points", decimals=2)
_STUDENT = "Student's t over participants"
_FIELLER = "Fieller's, from the errors of both"
_FISHER = "Fisher's z"

DEFINITIONS = (
    Definition(
        "human_effect",
        "Effect on people",
        "How much higher the participants in a condition answered than the controls of their block.",
        _POINTS,
        "participants",
        f"{_STUDENT}, with the error of the controls' means",
        effect=True,
    ),
    Definition(
        "agent_effect",
        "Effect on agents",
        "How much higher an agent answers in its participant's condition than when it is asked afresh as a control.",
        _POINTS,
        "agents",
        _STUDENT,
        effect=True,
    ),
    Definition(
        "effect_ratio",
        "Agents' effect over people's",
        "The effect on agents divided by that on people: 1 is the same, and 0 is none. It is undefined where the "
        "interval of the people's effect covers 0.",
        RATIO,
        "agents",
        _FIELLER,
    ),
    Definition(
        "message_agreement",
        "Agreement over messages",
        "The correlation, over messages, of the effect on agents with that on people.",
        CORRELATION,
        "messages",
        _FISHER,
        effect=True,
    ),
    Definition(
        "message_ceiling",
        "Ceiling of the agreement over messages",
        "The correlation that the true effects of those messages would have with the people's measured ones, which "
        "hold chance too.",
        CORRELATION,
        "messages",
    ),
    Definition(
        "group_agreement",
        "Agreement over groups",
        "The correlation of the effect on agents with that on people, over the groups of each label. Groups are "
        "compared within their label and condition.",
        CORRELATION,
        "groups",
        _FISHER,
        effect=True,
    ),
    Definition(
        "group_ceiling",
        "Ceiling of the agreement over groups",
        "The correlation that the true effects in those groups would have with the people's measured ones. At 0, "
        "the people's groups differ no more than by chance.",
        CORRELATION,
        "groups",
    ),
    *(
        definition
        for name, who, counts in (("human", "People", "participants"), ("agent", "Agents", "agents"))
        for definition in (
            Definition(f"{name}_mean", f"{who}: mean answer", "The mean in a condition.", _POINTS, counts, _STUDENT),
            Definition(
                f"{name}_sd",
                f"{who}: spread of answers",
                "The standard deviation of answers, within a condition and a block.",
                _POINTS,
                counts,
                f"{_STUDENT}, of the variance",
            ),
        )
    ),
    Definition(
        "spread_ratio",
        "Agents' spread over people's",
        "The standard deviation of the agents' answers divided by the people's. Below 1, agents are too much alike.",
        RATIO,
        "agents",
        _FIELLER,
    ),
)
