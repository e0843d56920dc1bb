"""Instruments: a text goes in, and a measurement comes out."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Measurement:
    """A label, and a score from -1 to 1."""

    label: str
    score: float
