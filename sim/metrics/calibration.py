"""How well an instrument's labels agree with known ones."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from agents.settings.codes import YES


@dataclass(frozen=True)
class Calibration:
    """An instrument's scores. A row that it gave no label counts as a miss."""

    instrument: str
    n: int
    unlabelled: int
    macro_f1: float
    accuracy: float
    f1: dict[str, float]
    """For each label that is true of a row, or was given to one."""
    confusion: dict[str, dict[str, int]]
    """Counts by the true label, and then by the instrument's."""
    kappa: float | None = None
    """Cohen's kappa: agreement beyond chance. None if chance alone would give full agreement."""
    auc: float | None = None
    """For yes or no: how often a row with `yes` has a higher score than one with `no`."""


def calibration(
    instrument: str,
    scale: Sequence[str],
    true: Sequence[str],
    given: Sequence[str | None],
    scores: Sequence[float] | None = None,
) -> Calibration:
    """Compare the labels that an instrument gave with the true ones. `scores` are its chances of `yes`."""
    pairs = Counter(zip(true, given, strict=True))
    either = Counter((*true, *given))
    f1 = {label: 2 * pairs[label, label] / either[label] for label in scale if either[label]}
    accuracy = sum(pairs[label, label] for label in scale) / len(true)
    confusion = {one: {other: pairs[one, other] for other in scale} for one in scale}
    chance = sum(true.count(label) * given.count(label) for label in scale) / len(true) ** 2
    kappa = (accuracy - chance) / (1 - chance) if chance < 1 else None
    auc = _auc(true, scores) if scores and len(set(true)) == 2 else None
    return Calibration(instrument, len(true), either[None], fmean(f1.values()), accuracy, f1, confusion, kappa, auc)


def _auc(true: Sequence[str], scores: Sequence[float]) -> float:
    from sklearn.metrics import roc_auc_score

    return float(roc_auc_score([label == YES for label in true], scores))
