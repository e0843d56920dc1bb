"""The texts that a turn goes through."""

from dataclasses import dataclass

from agents.critique import Critique


@dataclass(frozen=True)
class Step:
    """One stage of a draft."""

    stage: str
    text: str | None
    note: str | None = None
    """Why the stage was skipped, or its text discarded."""
    sources: tuple[str, ...] = ()
    """What was retrieved for it."""


@dataclass(frozen=True)
class Draft:
    """What a voice that writes in several steps returns, in place of a bare text."""

    text: str
    stages: tuple[Step, ...] = ()


@dataclass(frozen=True)
class Attempt:
    """A text, and what the critic made of it."""

    stage: str
    text: str | None
    """None for a rewrite that failed to be written."""
    outcome: str | None = None
    """None for a text that did not go to the critic."""
    critique: Critique | None = None
    diagnosis: str | None = None
    """None unless the text failed."""
    cases_used: tuple[str, ...] = ()

    @property
    def pcc(self) -> float | None:
        """The critic's overall score, if there is one."""
        return self.critique.pcc if self.critique else None
