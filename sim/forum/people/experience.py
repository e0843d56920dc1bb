"""What befalls an author's posts and comments, and how that changes its wish to write and to come back."""

from sim.engine.stream import TickStream
from sim.forum.settings import ExperienceSettings
from sim.forum.site.ties import lot
from sim.forum.site.timeline import Clock
from sim.forum.site.world import DAY, Comment, Item, ids_of
from storage.schemas.forum import ACTIONS


class Experience:
    """What one arm's agents have been through. An event is named as the key that says what it does."""

    def __init__(self, settings: ExperienceSettings, clock: Clock, stream: TickStream) -> None:
        self._settings = settings
        self._stream = stream
        self._kept_a_tick: float = 0.5 ** (clock.step / DAY / settings.half_life_days)
        self._latest: dict[str, tuple[float, int]] = {}
        self.left: set[str] = set()

    def wish(self, agent: str) -> float:
        """Return the factor on an agent's chance of writing now. It fades toward 1."""
        if agent not in self._latest:
            return 1
        factor, tick = self._latest[agent]
        return float(factor ** (self._kept_a_tick ** (self._stream.tick - tick)))

    def befall(self, event: str, item: Item) -> bool:
        """Let an item's author learn of an event, and say if it did. One that is set to change nothing goes untold."""
        change, agent = getattr(self._settings, event), item.author_id
        if not (change and agent and item.origin == "agent") or agent in self.left:
            return False
        chance = lot(self._stream.seed, item.comment_id or item.post_id, f"leaves {event}")
        if chance < -change * self._settings.leaving:
            self.left.add(agent)
            self._stream.add(ACTIONS, [ids_of(item) | {"agent_id": agent, "action": "leave", "author_id": agent}])
        else:
            self._latest[agent] = self.wish(agent) * (1 + change), self._stream.tick
        return True

    def answered(self, item: Item, reply: Comment) -> None:
        """Let an item's author learn of a reply. A bot's is counter-speech, unless it takes the item's side."""
        allied = reply.leaning is not None and (reply.claim, reply.leaning) == (item.claim, item.leaning)
        self.befall("counter_speech" if reply.origin == "bot" and not allied else "reply", item)
