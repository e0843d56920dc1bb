"""Codes. `diff_` before a share's name gives an arm's less the control's."""

from sim.metrics.definitions.definition import OVER_SEEDS, SHARE, SHARE_GAP, Definition, scale

_CORRECTED = "prediction-powered inference, over seeds or a corpus's threads where there are five"
_BY_LABELS = "corrected by a labelled sample for the coder's errors"


def _shares(name: str, title: str, which: str) -> tuple[Definition, ...]:
    share = f"The share of the agents' comments, or of a corpus's, {which}"
    return (
        Definition(name, title, f"{share}, by the coder's own labels.", SHARE, "comments", OVER_SEEDS),
        Definition(f"corrected_{name}", f"{title}, corrected", f"{share}, {_BY_LABELS}.", SHARE, "labels", _CORRECTED),
        Definition(
            f"diff_corrected_{name}",
            f"{title}, corrected: difference from the control",
            f"An arm's share of the agents' comments {which} less the control's, {_BY_LABELS}.",
            SHARE_GAP,
            "labels",
            _CORRECTED,
            effect=True,
        ),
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
