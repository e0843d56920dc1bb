"""A scenario's variants, prepared and ready to run on one engine."""

from collections.abc import Mapping

from rich.progress import Progress

from sim import studies
from sim.engine.engine import Engine
from sim.engine.tasks import together
from sim.runtime.inputs import StudyInputs
from sim.runtime.pause import Pause
from sim.runtime.stream import VariantRun
from sim.scenario.operation import EngineSettings
from storage.run_folder import RunFolder
from storage.schemas.run import CALLS


class RunPlan:
    """Prepares each variant's study, which refuses all bad input. The first variant sets `engine` and `budget`."""

    def __init__(self, inputs_by_variant: Mapping[str, StudyInputs]) -> None:
        self.scenario = next(iter(inputs_by_variant.values())).scenario
        self.studies = {variant: studies.prepare(inputs) for variant, inputs in inputs_by_variant.items()}
        self.tables = list(dict.fromkeys(table for study in self.studies.values() for table in (*study.tables, CALLS)))
        self.specs = [spec for inputs in inputs_by_variant.values() for spec in inputs.specs]
        self.models = [model for spec in self.specs for model in spec.models.values()]
        self._variant_runs: list[VariantRun] = []

    @property
    def ticks_done(self) -> int:
        """How far the furthest stream has come."""
        return max((stream.tick + 1 for run in self._variant_runs for stream in run.streams), default=0)

    def engine_settings(self, *, replay: bool) -> EngineSettings:
        """Return the section `engine`, with the number of shards that are of use."""
        settings = self.scenario.engine
        # One count for all specs keeps each agent on one shard, where its equal calls are merged.
        served = [model.concurrency for model in self.models if model.provider != "local"]
        return settings.model_copy(update={"shards": min([settings.shards, *served])})

    async def run(self, engine: Engine, folder: RunFolder, bars: Progress, pause: Pause) -> None:
        """Run all variants at once. However that ends, commit the ticks that are whole."""
        self._variant_runs = variant_runs = [
            VariantRun(engine, folder, bars, variant, pause) for variant in self.studies
        ]
        try:
            await together(self.studies[variant_run.variant].run(variant_run) for variant_run in variant_runs)
        finally:
            for stream in (stream for variant_run in variant_runs for stream in variant_run.streams):
                stream.close()
