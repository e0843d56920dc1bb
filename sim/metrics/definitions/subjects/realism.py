"""Simulated threads beside real ones."""

from sim.metrics.definitions.definition import OVER_SEEDS, Definition, Unit, scale

MEASURES = {
    "thread_size": "the number of comments in a thread",
    "depth": "how deep in its thread a comment lies",
    "reply_delay": "the ticks between an item and a reply to it",
    "author_activity": "the number of comments that an author writes",
    "branching": "the number of replies to a comment",
    "virality": "the mean distance between two items of a thread",
    "length": "the number of words in a comment",
    "polarity": "the tone of a comment",
    "repetition": "the share of a comment's word triples that another has too",
}
_DISTANCE = Unit("Kolmogorov-Smirnov distance: 0 is alike, 1 is apart")

_KINDS = {
    "ks": ("Distance from real threads", "the simulated and the real distribution of {}.", "simulated"),
    "floor_ks": (
        "Distance between real threads",
        "real threads before the start and after it, in {}. It is the best to hope for.",
        "real",
    ),
}

_DISTANCES = tuple(
    Definition(
        f"{prefix}_{name}",
        f"{title} in {name.replace('_', ' ')}",
        f"The greatest gap between {between.format(meaning)}",
        _DISTANCE,
        f"{side} observations",
        OVER_SEEDS,
    )
    for prefix, (title, between, side) in _KINDS.items()
    for name, meaning in MEASURES.items()
)


DEFINITIONS = (
    *_DISTANCES,
    Definition(
        "detectability",
        "Detectability",
        "How often a simple classifier, shown an agent's comment and a real one, picks the agent's (its AUC). At 0.5 "
        "it only guesses, and at 1 it is never fooled.",
        scale(0, 1),
        "comments",
        OVER_SEEDS,
    ),
    Definition(
        "floor_detectability",
        "Detectability, real against real",
        "The same for two random halves of the real comments. It shows how far from 0.5 chance alone leads.",
        scale(0, 1),
        "comments",
        OVER_SEEDS,
    ),
)
