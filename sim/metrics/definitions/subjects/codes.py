"""Codes. Each share has a `diff_` form, which is an arm's less the control's."""

from collections.abc import Iterator
from dataclasses import replace

from sim.metrics.definitions.definition import OVER_SEEDS, SHARE, Definition, scale

_CLUSTERS = "threads, dialogues or agents"
_CORRECTED = f"prediction-powered inference, over a forum's seeds or else {_CLUSTERS}, where there are five"


def _shares(name: str, title: str, which: str) -> Iterator[Definition]:
    """A forum's shares are means over its seeds, and those of a corpus or another study are of all its texts."""
    share = f"The share of the agents' texts, or of a corpus's comments, {which}"
    own = Definition(
        name, f"{title}, uncorrected", f"{share}, by the coder's labels.", SHARE, "texts", f"over {_CLUSTERS}"
    )
    corrected = Definition(
        f"corrected_{name}",
        f"{title}, corrected",
        f"{share}, corrected by a labelled sample.",
        SHARE,
        "labels",
        _CORRECTED,
    )
    for measure in (replace(own, counts="comments", interval=OVER_SEEDS, study="forum"), own, corrected):
        yield measure
        yield replace(
            measure.as_difference(),
            name=f"diff_{measure.name}",
            title=f"{measure.title}: difference from the control",
            meaning=f"{measure.meaning} The value is an arm's less the first arm's.",
        )


DEFINITIONS = (
    *_shares("code_NAME", "Comments coded NAME", "that have the code NAME"),
    *_shares("code_NAME=OPTION", "Comments with NAME coded OPTION", "whose code NAME is OPTION"),
    Definition(
        "coder_agreement_NAME",
        "Coder's agreement with the labels on NAME",
        "The share of the labelled sample to which the coder gave the same label. No label counts as another one.",
        SHARE,
        "labels",
        "Wilson's interval",
    ),
    Definition(
        "coder_kappa_NAME",
        "Coder's agreement beyond chance on NAME (kappa)",
        "Cohen's kappa of the coder and the labelled sample: 0 is what chance gives, and 1 is full agreement.",
        scale(-1, 1),
        "labels",
    ),
)
