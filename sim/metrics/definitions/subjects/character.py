"""Characters from books, as a judge sees them."""

from functools import partial

from sim.metrics.definitions.definition import SHARE, Definition, bootstrap, count, gap, scale

_of_talks = partial(Definition, counts="comparisons", interval=bootstrap("conversations"), study="character")
_CRITERIA = {
    "persona_consistency": "how well manner and conduct fit the character",
    "knowledge_accuracy": "how well what is said fits what the character knows",
    "conversation_quality": "how fluent and engaging the conversation is",
}

DEFINITIONS = (
    *(
        _of_talks(
            name,
            name.replace("_", " ").capitalize(),
            f"The judge's score for {what}, as the mean of both orders of showing.",
            scale(0, 10),
        )
        for name, what in _CRITERIA.items()
    ),
    *(
        _of_talks(
            f"{name}_lead",
            f"Lead in {name.replace('_', ' ')}",
            "A method's score less that of the method shown beside it.",
            gap(0, 10, decimals=2),
            effect=True,
        )
        for name in _CRITERIA
    ),
    _of_talks(
        "detection_rate",
        "Generated lines found out",
        "How often the judge picks the generated line from among real ones. Lower is better.",
        SHARE,
        counts="line-ups",
    ),
    _of_talks(
        "calls_per_reply", "Calls for a reply", "The mean number of model calls.", count("calls"), counts="replies"
    ),
    _of_talks(
        "order_bias",
        "The judge's bias for the first shown",
        "A conversation's score when it is shown first, less its score when it is shown second.",
        gap(0, 10, decimals=2),
        effect=True,
    ),
)
