"""What the study sets side by side: each method with each model under each defence, and the floors."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from agents.casting.cast import Cast
from agents.draws import draws
from sim.engine.messages import Stage
from sim.scenario.imitation import FLOORS, RANDOM_USER
from sim.workshop import Workshop
from storage.errors import InputError


@dataclass(frozen=True)
class Entrant:
    """One row of the results. A floor has a method and nothing else."""

    method: str
    stage: Stage | None = None
    defence: str | None = None

    @property
    def labels(self) -> dict[str, str | None]:
        """What tells its rows from the others'. Tables that lack these columns have all three in `arm`."""
        model = self.stage.models["writer"].name if self.stage else None
        labels = {"method": self.method, "model": model, "defence": self.defence}
        return labels | {"arm": " / ".join(filter(None, labels.values()))}


def enter(workshop: Workshop, cast: Cast) -> Iterator[Entrant]:
    """Yield the scenario's entrants, in the order in which it names them."""
    scenario, settings = workshop.scenario, workshop.scenario.imitation
    if scenario.noise and all(method.name in FLOORS for method in settings.methods):
        raise InputError("noise: floors cannot be attacked. Add a voice, such as `rag`, to imitation.methods.")
    for method in settings.methods:
        if method.name == RANDOM_USER and len(cast) < 2:
            raise InputError("imitation.methods: `random_user` needs two users or more. Raise population.size.")
        if method.name in FLOORS:
            yield Entrant(method.name)
            continue
        for model in (method.model,) if method.model else settings.models or (scenario.models["writer"],):
            stage = workshop.stage(cast, method.mind_within(scenario.mind), writer=model)
            for defence in scenario.noise.defence if scenario.noise else (None,):
                yield Entrant(method.name, stage, defence)


def floor_text(floor: str, cast: Cast, seed: int, agent_id: str, tick: int) -> str:
    """Draw a real training comment of the same user, or of another."""
    draw, source = draws(seed, agent_id, tick, floor), cast[agent_id]
    if floor == RANDOM_USER:
        source = draw.choice([persona for persona in cast.originals if persona.agent_id != agent_id])
    return draw.choice(source.history).text


def in_order(rows: pl.LazyFrame, entrants: Sequence[Entrant]) -> pl.DataFrame:
    """Return a table's rows in the entrants' order. They are committed in that of the streams' names."""
    order = pl.LazyFrame([e.labels for e in entrants], dict.fromkeys(("method", "model", "defence"), pl.String))
    return order.join(rows, on=["method", "model", "defence"], nulls_equal=True, maintain_order="left_right").collect()
