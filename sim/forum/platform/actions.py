"""What can be done in a forum. Agents, attackers and the experimenter only propose; their arm applies it."""

from typing import NamedTuple, Protocol, TypeAlias

from sim.forum.platform.world import Forum, Item


class Vote(NamedTuple):
    """An upvote (1) or a downvote (-1)."""

    agent_id: str
    item: Item
    value: int


class Act(NamedTuple):
    """Anything else that is aimed at an item or its author. `action` is a value of that column of `actions`."""

    agent_id: str
    item: Item
    action: str


Action: TypeAlias = Item | Vote | Act
"""A new post or comment stands for the action of writing it."""


class Actor(Protocol):
    """Someone who is no agent, and acts at the start of a tick."""

    async def act(self, tick: int, forum: Forum) -> list[Action]:
        """Read the forum, and return what to do in it."""
