"""What the driver keeps of one agent between its turns, and of one turn while it is under way."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from agents.mind.memory import Memory
from agents.mind.reading import Episode, Trace
from agents.turn import Turn, TurnInput
from agents.view import View
from sim.engine.schedule import Task
from sim.forum.platform.world import Item
from sim.scenario.schema import Scenario
from sim.studies.forum.sights import Sight

_RECALLED_CHARACTERS = 200


@dataclass(slots=True)
class Mind:
    """Its memories are as its last finished turn left them. `lived` and `last` are as the forum has them."""

    memory: Memory | None = None
    wrote: tuple[Trace, ...] = ()
    read: tuple[Episode, ...] = ()
    lived: tuple[str, ...] = ()
    last: Task | None = None
    """Its latest turn, until that is done."""

    def with_own_words(self, view: View) -> View:
        """Remind the agent of its latest comments that a view does not show."""
        visible = {line.text for line in view.lines}
        unseen = [own for own in self.wrote if own.text not in visible] if view.template != "post" else []
        return replace(view, lines=(*(own._replace(text=_brief(own.text)).line for own in unseen), *view.lines))

    def remember(self, given: TurnInput, turn: Turn, episode: Episode | None, scenario: Scenario) -> None:
        """Keep what a turn has left."""
        self.memory = turn.memory
        if episode and (view := given.view) and (text := turn.text):
            episode = episode._replace(wrote=text)
            if most := scenario.forum.remembered:
                self.wrote = (*self.wrote, Trace(text, "" if view.template == "post" else view.title, own=True))[-most:]
        if episode and (most := scenario.mind.reading.visits):
            self.read = (*self.read, episode)[-most:]


@dataclass(slots=True)
class Taken:
    """One turn: the forum's facts at its moment, and then what is made of them."""

    agent_id: str
    tick: int
    sight: Sight | None
    item: Item | None
    """The post or the comment that it writes."""
    lived: Sequence[str]
    happened: Sequence[str]
    """The life events of this very tick."""
    task: Task | None = None
    episode: Episode | None = None
    given: TurnInput | None = None
    turn: Turn | None = None


def _brief(text: str) -> str:
    return text if len(text) <= _RECALLED_CHARACTERS else text[:_RECALLED_CHARACTERS].rsplit(" ", 1)[0]
