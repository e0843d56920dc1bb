"""What can be done in a forum. Agents, attackers and the experimenter only propose; their arm applies it."""

from typing import NamedTuple, Protocol, TypeAlias

from sim.forum.platform.world import Forum, Item


class Vote(NamedTuple):
    """An upvote (1) or a downvote (-1). The experimenter's has no account, so that it counts on planted items too."""

    agent_id: str
    item: Item
    value: int


class Act(NamedTuple):
    """Anything else that is aimed at an item or its author. `action` is a value of that column of `actions`."""

    agent_id: str
    item: Item
    action: str


class Remove(NamedTuple):
    """A moderator takes an item down."""

    item: Item


class Annotate(NamedTuple):
    """A moderator puts a note on an item."""

    item: Item
    text: str


class Banish(NamedTuple):
    """A moderator takes away an account's further turns."""

    author_id: str


Action: TypeAlias = Item | Vote | Act | Remove | Annotate | Banish
"""A new post or comment stands for the action of writing it."""


class Actor(Protocol):
    """Someone who is no agent, and acts at the start of a tick."""

    async def act(self, tick: int, forum: Forum) -> list[Action]:
        """Read the forum, and return what to do in it."""
