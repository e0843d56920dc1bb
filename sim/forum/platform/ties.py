"""Whom each agent follows and mutes, and which communities it belongs to."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from agents.persona.cast import Cast
from sim.forum.platform.groups import belongs
from sim.scenario.forum import Community

MOST_TIES = 50


@dataclass(frozen=True)
class Roots:
    """The ties that agents start with. An agent that reuses a history has that history's, but no newcomer does."""

    follows: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    outside: Mapping[str, frozenset[str]] = field(default_factory=dict)
    """The corpus's communities that each is no member of."""
    network: Mapping[str, tuple[str, ...]] | None = None
    """Whom each agent itself follows, where the scenario has a network. It takes the place of `follows`."""


class Ties:
    """One arm's ties. An agent keeps fifty of each kind more than a network gave it, so memory stays bounded."""

    def __init__(self, roots: Roots, communities: Mapping[str, Community], cast: Cast, seed: int) -> None:
        self._roots = roots
        self._communities = communities
        self._cast = cast
        self._seed = seed
        self._follows: dict[str, tuple[str, ...]] = {}
        self._mutes: dict[str, tuple[str, ...]] = {}

    def follows(self, agent: str) -> Collection[str]:
        """Return whom an agent follows."""
        if agent in self._follows:
            return self._follows[agent]
        network = self._roots.network
        return self._roots.follows.get(self._source(agent), ()) if network is None else network.get(agent, ())

    def mutes(self, agent: str) -> Collection[str]:
        """Return whose posts, comments and replies an agent is not shown."""
        return self._mutes.get(agent, ())

    def outside(self, agent: str) -> frozenset[str]:
        """Return the communities that an agent's feed leaves out."""
        outside = self._roots.outside.get(self._source(agent), frozenset())
        if not self._communities:
            return outside
        return outside.difference(self._communities) | {
            name
            for name, community in self._communities.items()
            if not belongs(agent, community.members, self._cast, self._seed, f"community {name}")
        }

    def add(self, kind: str, agent: str, other: str | None) -> bool:
        """Follow or mute an author, which undoes the other. Say whether that is new."""
        follows, mutes = self.follows(agent), self.mutes(agent)
        if other is None or other == agent or other in (follows if kind == "follow" else mutes):
            return False
        most = MOST_TIES + len((self._roots.network or {}).get(agent, ()))
        for ties, now, grows in ((self._follows, follows, kind == "follow"), (self._mutes, mutes, kind == "mute")):
            if grows or other in now:
                ties[agent] = (*now, other)[-most:] if grows else tuple(name for name in now if name != other)
        return True

    def _source(self, agent: str) -> str:
        if self._cast.is_newcomer(agent):
            return agent
        return self._cast.originals[int(agent[1:]) % len(self._cast.originals)].agent_id
