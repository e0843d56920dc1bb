"""What the study sets side by side: each method with each model under each defence, and the baselines."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from agents.draws import draws
from agents.instruments import Measurement
from agents.models.caller import Caller
from agents.persona.cast import Cast
from agents.services import Services
from agents.turn import Turn, TurnInput
from sim.audit.defences import take_counted_turn
from sim.engine.inputs import StudyInputs
from sim.engine.jobs import ServicesSpec
from sim.studies.imitation.samples import Sample
from sim.studies.settings import BASELINES, RANDOM_USER, ImitationScenario
from storage.errors import InputError
from storage.tables import Row


@dataclass(frozen=True)
class Entrant:
    """One row of the results. A baseline has a method and nothing else."""

    method: str
    spec: ServicesSpec | None = None
    defence: str | None = None

    @property
    def labels(self) -> dict[str, str | None]:
        """What tells its rows from the others'. Tables that lack these columns have all three in `arm`."""
        model = self.spec.models["writer"].name if self.spec else None
        labels = {"method": self.method, "model": model, "defence": self.defence}
        return labels | {"arm": " / ".join(filter(None, labels.values()))}


def enter(inputs: StudyInputs[ImitationScenario], cast: Cast) -> Iterator[Entrant]:
    """Yield the scenario's entrants, in the order in which it names them."""
    scenario, settings = inputs.scenario, inputs.scenario.imitation
    if scenario.noise and all(method.name in BASELINES for method in settings.methods):
        raise InputError("noise: baselines cannot be attacked. Add a voice, such as `rag`, to imitation.methods.")
    for method in settings.methods:
        if method.name == RANDOM_USER and len(cast) < 2:
            raise InputError("imitation.methods: `random_user` needs two users or more. Raise population.size.")
        if method.name in BASELINES:
            yield Entrant(method.name)
            continue
        for model in (method.model,) if method.model else settings.models or (scenario.models["writer"],):
            spec = inputs.spec(cast, method.mind_within(scenario.mind), writer=model)
            for defence in scenario.noise.defence if scenario.noise else (None,):
                yield Entrant(method.name, spec, defence)


def baseline_text(baseline: str, cast: Cast, seed: int, agent_id: str, tick: int) -> str:
    """Draw a real training comment of the same user, or of another."""
    draw, source = draws(seed, agent_id, tick, baseline), cast[agent_id]
    if baseline == RANDOM_USER:
        source = draw.choice([persona for persona in cast.originals if persona.agent_id != agent_id])
    return draw.choice(source.history).text


def in_order(rows: pl.LazyFrame, entrants: Sequence[Entrant]) -> pl.DataFrame:
    """Return a table's rows in the entrants' order. They are committed in that of the streams' names."""
    order = pl.LazyFrame([e.labels for e in entrants], dict.fromkeys(("method", "model", "defence"), pl.String))
    return order.join(rows, on=["method", "model", "defence"], nulls_equal=True, maintain_order="left_right").collect()


@dataclass(frozen=True)
class Imitate:
    """An agent's clean turn on a sample. It returns the turn, and the tokens that it took."""

    turn_input: TurnInput
    defence: str

    @property
    def agent_id(self) -> str:
        """The agent."""
        return self.turn_input.agent_id

    async def run(self, services: Services, caller: Caller) -> tuple[Turn, int | None]:
        """Take the turn."""
        return await take_counted_turn(self.defence, services, caller, self.turn_input)


@dataclass(frozen=True)
class LabelBoth:
    """Labels a sample's true comment and its imitation. It returns those two columns of `imitations`."""

    sample: Sample
    text: str | None

    @property
    def agent_id(self) -> str:
        """The agent."""
        return self.sample.agent_id

    async def run(self, services: Services, caller: Caller) -> Row:
        """Label both. A trial reads them under the same names, so a judge is paid for each once."""
        row: Row = {}
        for column, draw, text in (("true_polarity", "reference", self.sample.truth), ("polarity", "clean", self.text)):
            measured = text and await services.polarity.measure(caller.fork(draw), text, self.sample.view.answered)
            row[column] = measured.label if isinstance(measured, Measurement) else None
        return row
