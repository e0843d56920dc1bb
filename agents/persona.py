"""The L layer: who an agent is. Nothing in a run changes it."""

from dataclasses import dataclass

from agents.state import State


@dataclass(frozen=True)
class Example:
    """A comment that the persona really wrote, and what it answered."""

    id: str
    title: str
    parent: str | None
    """The comment that it answered; None for one directly under the post."""
    text: str


@dataclass(frozen=True)
class Persona:
    """An agent's identity. Traits and habits are whole sentences in the second person."""

    agent_id: str
    source: str
    source_author_id: str | None = None
    reuses: str | None = None
    name: str | None = None
    innate: tuple[str, ...] = ()
    learned: tuple[str, ...] = ()
    circumstances: tuple[str, ...] = ()
    habits: tuple[str, ...] = ()
    traits: tuple[str, ...] = ()
    """Labels to group results by, each as `name=level`. They reach no prompt."""
    history: tuple[Example, ...] = ()
    activity: float = 1.0
    reactivity: float = 1.0
    baseline: State = State()

    @property
    def source_agent_id(self) -> str:
        """The first agent with this history. Agents that share one are not independent."""
        return self.reuses or self.agent_id

    @property
    def attributes(self) -> tuple[str, ...]:
        """All sentences of the L layer."""
        return self.innate + self.learned + self.circumstances
