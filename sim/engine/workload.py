"""A run's replicates, and how many Ray actors are of use for them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from joblib import cpu_count

from agents.settings.model import ModelSettings
from sim.engine.host import ReplicateId, Runner
from sim.engine.jobs import ServicesSpec
from sim.engine.plugins import Plugins
from sim.engine.ray_start import cluster_at
from sim.engine.settings import EngineSettings

_RAY_SECONDS = 10
"""About how long Ray and its actors take to start and stop."""


@dataclass(frozen=True)
class Workload:
    """A run's replicates, and all that a host needs to run them."""

    runners: Mapping[str, Runner]
    replicates: Sequence[ReplicateId]
    specs: Sequence[ServicesSpec]
    plugins: Plugins
    seconds: float
    """A rough guess at how long they take one core, apart from the models."""

    @property
    def models(self) -> list[ModelSettings]:
        """The models that its jobs may call."""
        return [model for spec in self.specs for model in spec.models.values()]

    @property
    def most_actors(self) -> int:
        """How many actors can have work at once. Each needs a slot of every served model."""
        if not self.specs:
            return len(self.replicates)
        served = [model.concurrency for model in self.models if model.provider != "local"]
        return min([len({key.seed for key in self.replicates}), *served])

    def actors(self, settings: EngineSettings, *, replay: bool) -> int:
        """Return how many actors to start: as many as `engine.shards` asks for, or else what is fastest."""
        if settings.shards is not None:
            return min(settings.shards, self.most_actors)
        if cluster_at(settings.address):
            return self.most_actors
        if not replay and any(model.provider == "local" for model in self.models):  # It takes all cores itself.
            return 0
        count = min(int(cpu_count()), self.most_actors)
        return count if self.seconds * (1 - 1 / count) > _RAY_SECONDS else 0
