"""Who belongs with whom: groups picked by lot, communities, and whom each agent follows and mutes."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from agents.draws import digest
from agents.persona.cast import Cast, agent_id
from sim.forum.settings import Community, Group, check_known
from storage.errors import InputError, suggest

MOST_TIES = 50


def lot(seed: int, name: str, purpose: str) -> float:
    """Return a number from 0 to 1 that belongs to one agent or item, in every tick and arm of a seed."""
    return digest(seed, name, purpose) / 2**63


def is_agent(cast: Cast, name: str) -> bool:
    """Tell the cast's agents from other authors."""
    return bool(re.fullmatch(r"a(0|[1-9][0-9]*)", name)) and int(name[1:]) < len(cast)


def _belongs(agent: str, group: Group, cast: Cast, seed: int, purpose: str) -> bool:
    """Say whether an agent is in a group. Groups with the same purpose and share hold the same agents."""
    return (
        (not group.agents or agent in map(cast.find, group.agents))
        and (group.share == 1 or lot(seed, agent, purpose) < group.share)
        and (not group.traits or set(group.traits) <= set(cast[agent].traits))
    )


def members(group: Group, cast: Cast, seed: int, purpose: str) -> list[str]:
    """Return a group's agents."""
    candidates = dict.fromkeys(filter(None, map(cast.find, group.agents))) or map(agent_id, range(len(cast)))
    return [agent for agent in candidates if _belongs(agent, group, cast, seed, purpose)]


def check_group(group: Group, cast: Cast, key: str) -> None:
    """Refuse a group that names an agent or a trait that the cast does not have, or that can match nobody."""
    for agent in group.agents:
        if not cast.find(agent):
            ids = [persona.source_id for persona in cast.originals if persona.source_id]
            hint = suggest(agent, ids) if ids else f"They are a0 to {agent_id(len(cast) - 1)}."
            raise InputError(f"{key}.agents: there is no agent '{agent}'. {hint}")
    known = {trait for persona in cast.originals for trait in persona.traits}
    for trait in group.traits:
        check_known(trait, known, f"{key}.traits: no agent has '{trait}'.", "These personas have no traits.")
    named = [cast[agent] for agent in filter(None, map(cast.find, group.agents))]
    if not any(set(group.traits) <= set(persona.traits) for persona in named or cast.originals):
        raise InputError(
            f"{key}: is empty, since no agent{' that it names' * bool(named)} has {' and '.join(group.traits)}. "
            "A member needs every trait. For either of two values, repeat this with each, or join them in a new column."
        )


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
            if not _belongs(agent, community.members, self._cast, self._seed, f"community {name}")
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
