"""How well agents imitate real users. Each is a mean for each user, and then over users."""

from functools import partial

from sim.metrics.definitions.definition import SHARE, Definition, bootstrap, count, scale

_of_samples = partial(Definition, counts="comments", interval=bootstrap("users"))
_OVERLAPS = {"1": "words", "2": "pairs of words", "l": "the longest common sequence of words"}
_JUDGED = {
    "ss": ("meaning and stance", "how close the comment is to the real one in meaning and stance"),
    "ci": ("fit to the thread", "how well the comment fits its thread"),
    "ls": ("style", "how close the comment is to the real one in style"),
    "mean": ("mean", "meaning and stance, fit to the thread and style, as their mean"),
}

DEFINITIONS = (
    *(
        _of_samples(
            f"rouge_{kind}",
            f"ROUGE-{kind.upper()}",
            f"The overlap of the agent's comment with the real one, in {what}, as an F-measure.",
            scale(0, 1),
        )
        for kind, what in _OVERLAPS.items()
    ),
    _of_samples(
        "bertscore",
        "BERTScore",
        "How close the agent's comment is to the real one in an encoder's token vectors, as an F-measure.",
        scale(0, 1),
    ),
    *(
        _of_samples(f"judge_{name}", f"Judge's score for {title}", f"A model's score for {what}.", scale(1, 5))
        for name, (title, what) in _JUDGED.items()
    ),
    _of_samples("polarity_match", "Same tone", "The share of comments that have the real one's polarity.", SHARE),
    _of_samples(
        "tokens_per_comment",
        "Tokens for a comment",
        "The mean number of tokens read and written for a comment.",
        count("tokens"),
    ),
    _of_samples("failure_rate", "Failed comments", "The share of comments that the model failed to write.", SHARE),
)
