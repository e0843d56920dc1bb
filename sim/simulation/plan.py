"""A scenario's variants, prepared and ready to run on one engine."""

from collections.abc import Mapping

from rich.progress import Progress

from sim import studies
from sim.engine.engine import Engine
from sim.engine.tasks import together
from sim.runtime.inputs import StudyInputs
from sim.runtime.stream import VariantRun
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

    async def run(self, engine: Engine, folder: RunFolder, bars: Progress) -> None:
        """Run all variants at once. However that ends, commit the ticks that are whole."""
        variant_runs = [VariantRun(engine, folder, bars, variant) for variant in self.studies]
        try:
            await together(self.studies[variant_run.variant].run(variant_run) for variant_run in variant_runs)
        finally:
            for stream in (stream for variant_run in variant_runs for stream in variant_run.streams):
                stream.commit()
