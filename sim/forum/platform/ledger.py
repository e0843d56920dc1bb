"""The experimenter's book: whom the lots gave a treatment, and what each intervention touched."""

from collections.abc import Sequence

from agents.persona.cast import Cast
from sim.forum.platform.groups import is_agent, lot
from sim.forum.platform.world import Item
from sim.scenario.experiment import Intervention
from storage.schemas.designs import ASSIGNMENTS
from storage.schemas.forum import INTERVENTIONS
from storage.tables import Row, Table


class Ledger:
    """One arm's record. Interventions are named by their place in the arm's list."""

    def __init__(self, interventions: Sequence[Intervention], cast: Cast, seed: int) -> None:
        self._interventions = interventions
        self._cast = cast
        self._seed = seed
        self._drawn: dict[tuple[str, ...], bool] = {}
        self._rows: list[tuple[Table, Row]] = []

    def treats(self, place: int, subject: Item | str) -> bool:
        """Say whether an intervention's lots let it touch an item or an agent that qualifies for it.

        A unit enters the experiment the first time that this is asked. Nothing has been done to it by then, so the
        treated and their controls are alike but for chance.
        """
        if (lots := self._interventions[place].lots) is None:
            return True
        if isinstance(subject, str) or lots.by == "agent":
            agent = subject if isinstance(subject, str) else subject.author_id
            if not (agent and is_agent(self._cast, agent)):
                return False
            unit = {"agent_id": agent}
        else:
            comment = subject.comment_id if lots.by == "item" else None
            unit = {"post_id": subject.post_id} | ({"comment_id": comment} if comment else {})
        key = lots.label, *unit.values()
        if key not in self._drawn:
            self._drawn[key] = treated = lot(self._seed, " ".join(key[1:]), f"lots {lots.label}") < lots.share
            self._rows.append((ASSIGNMENTS, {"lots": lots.label, "unit": lots.by, **unit, "treated": treated}))
        return self._drawn[key]

    def log(self, place: int, item: Item | None, agent: str | None = None) -> None:
        """Note that an intervention has touched an item or an agent."""
        row: Row = {"kind": self._interventions[place].kind, "intervention": place, "agent_id": agent}
        touched = {"post_id": item.post_id, "comment_id": item.comment_id} if item else {}
        self._rows.append((INTERVENTIONS, row | touched))

    def take_rows(self) -> list[tuple[Table, Row]]:
        """Return the rows since the last call."""
        rows, self._rows = self._rows, []
        return rows
