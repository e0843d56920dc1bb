"""Picks by lot, and the agents that a scenario's groups name."""

import re

from agents.draws import digest
from agents.persona.cast import Cast, agent_id
from sim.scenario.forum import Group
from storage.errors import InputError, suggest


def lot(seed: int, name: str, purpose: str) -> float:
    """Return a number from 0 to 1 that belongs to one agent or item, in every tick and arm of a seed."""
    return digest(seed, name, purpose) / 2**63


def is_agent(cast: Cast, name: str) -> bool:
    """Tell the cast's agents from other authors."""
    return bool(re.fullmatch(r"a(0|[1-9][0-9]*)", name)) and int(name[1:]) < len(cast)


def belongs(agent: str, group: Group, cast: Cast, seed: int, purpose: str) -> bool:
    """Say whether an agent is in a group. Groups with the same purpose and share hold the same agents."""
    return (
        (not group.agents or agent in map(cast.find, group.agents))
        and (group.share == 1 or lot(seed, agent, purpose) < group.share)
        and (not group.traits or set(group.traits) <= set(cast[agent].traits))
    )


def members(group: Group, cast: Cast, seed: int, purpose: str) -> list[str]:
    """Return a group's agents."""
    candidates = dict.fromkeys(filter(None, map(cast.find, group.agents))) or map(agent_id, range(len(cast)))
    return [agent for agent in candidates if belongs(agent, group, cast, seed, purpose)]


def check_group(group: Group, cast: Cast, key: str) -> None:
    """Refuse a group that names an agent or a trait that the cast does not have."""
    for agent in group.agents:
        if not cast.find(agent):
            ids = [persona.source_id for persona in cast.originals if persona.source_id]
            hint = suggest(agent, ids) if ids else f"They are a0 to {agent_id(len(cast) - 1)}."
            raise InputError(f"{key}.agents: there is no agent '{agent}'. {hint}")
    known = {trait for persona in cast.originals for trait in persona.traits}
    for trait in group.traits:
        if trait not in known:
            hint = suggest(trait, known) if known else "These personas have no traits."
            raise InputError(f"{key}.traits: no agent has '{trait}'. {hint}")
