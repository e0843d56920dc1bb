"""How well an instrument's labels agree with known ones."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean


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


def calibration(instrument: str, scale: Sequence[str], true: Sequence[str], given: Sequence[str | None]) -> Calibration:
    """Compare the labels that an instrument gave with the true ones."""
    pairs = Counter(zip(true, given, strict=True))
    either = Counter((*true, *given))
    f1 = {label: 2 * pairs[label, label] / either[label] for label in scale if either[label]}
    accuracy = sum(pairs[label, label] for label in scale) / len(true)
    confusion = {one: {other: pairs[one, other] for other in scale} for one in scale}
    return Calibration(instrument, len(true), either[None], fmean(f1.values()), accuracy, f1, confusion)
