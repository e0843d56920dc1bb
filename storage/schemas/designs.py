"""The tables that say how a forum experiment was laid out."""

from storage.schemas.run import SEED, TICK
from storage.tables import FLAG, TEXT, Column, Table

ASSIGNMENTS = Table(
    "assignments",
    "One row per thread, item or agent for which `lots` were drawn, in the tick in which it first qualified.",
    {
        **TICK,
        "lots": Column(TEXT, "The name of the lots."),
        "unit": Column(TEXT, "`thread`, `item` or `agent`."),
        "post_id": Column(TEXT, "The thread; null for an agent."),
        "comment_id": Column(TEXT, "The item, if it is a comment."),
        "agent_id": Column(TEXT, "The agent; null for a thread or an item."),
        "treated": Column(FLAG, "Whether the lot gave it the treatment. The others are its controls."),
    },
)

NETWORK = Table(
    "network",
    "One row per tie that `population.network` gave the agents at the start. Later ones are in `actions`.",
    {**SEED, "agent_id": Column(TEXT, "The follower."), "follows": Column(TEXT, "The agent that it follows.")},
)
