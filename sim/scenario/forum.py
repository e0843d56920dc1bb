"""The `forum` section."""

from datetime import UTC, datetime
from typing import Annotated, Literal

from pydantic import AfterValidator

from agents.settings.base import Count, OneOrMore, Positive, Settings, Share


def _in_utc(moment: datetime) -> datetime:
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


class Group(Settings):
    """Some of the agents: those that meet every key given. With no key, all of them."""

    agents: Annotated[tuple[str, ...], OneOrMore] = ()
    """Agents by id, such as `a3`."""
    traits: Annotated[tuple[str, ...], OneOrMore] = ()
    """Values of the `agents` table's `traits` that each must have, such as `tone=critical`."""
    share: Share = 1
    """A share of them, by a lot that is the same in every arm of a seed."""


class ForumSettings(Settings):
    """The simulated forum."""

    ticks: Count = 48
    """How many steps of time to run."""
    tick_minutes: Positive = 5
    """The length of a tick. Agents of one tick cannot see each other, so keep it short."""
    start: Annotated[datetime, AfterValidator(_in_utc)] | None = None
    """When the forum opens, in UTC. Default: halfway between the corpus's first and last post."""
    live_hours: Positive = 24
    """How long a thread stays open."""
    activity: Share | None = None
    """The mean share of agents that take a turn in a tick. Default: fitted to the corpus."""
    comment_rate: Share | None = None
    """The share of turns that write a comment. Default: fitted to the corpus."""
    feed: Literal["hot", "new", "top"] = "hot"
    """How the feed is ranked."""
    feed_size: Count = 10
    """How many posts the feed shows."""
