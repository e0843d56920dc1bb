"""What an agent carries from one turn to the next."""

from dataclasses import dataclass

from agents.mind.cases import Case
from agents.persona.state import State
from agents.settings.mind import MindSettings


@dataclass(frozen=True)
class Memory:
    """A value that the study holds between turns, so that a turn can be forked or run again."""

    state: State
    cases: tuple[Case, ...] = ()
    minute: float | None = None
    """The simulated time of the last turn, in studies where states relax."""

    def relaxed(self, baseline: State, mind: MindSettings, minute: float | None) -> "Memory":
        """Return the memory at a later minute, with its state nearer to the baseline."""
        if minute is None:
            return self
        passed = 0 if self.minute is None else minute - self.minute
        state = self.state.relaxed(
            baseline,
            affect_kept=0.5 ** (passed / mind.affect_half_life),
            mid_term_kept=0.5 ** (passed / mind.mid_term_half_life),
        )
        return Memory(state, self.cases, minute)
