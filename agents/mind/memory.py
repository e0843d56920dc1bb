"""What an agent carries from one turn to the next."""

from dataclasses import dataclass

from agents.mind.cases import Case
from agents.persona.state import State


@dataclass(frozen=True)
class Memory:
    """A value that the study holds between turns, so that a turn can be forked or run again."""

    state: State
    cases: tuple[Case, ...] = ()
    minute: float | None = None
    """The simulated time of the last turn, in studies where states relax."""
