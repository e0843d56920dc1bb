"""A scenario's variants, prepared and ready to run on one engine."""

from collections.abc import Mapping

from rich.progress import Progress

from agents.models.caller import fingerprint
from sim import studies
from sim.analysis.checks import check_analysis
from sim.engine.engine import Engine
from sim.engine.ray_start import cluster_at
from sim.engine.tasks import together
from sim.runtime.inputs import StudyInputs
from sim.runtime.pause import Pause
from sim.runtime.stream import VariantRun
from sim.scenario.operation import EngineSettings
from sim.studies.forum.setup import arms_of
from sim.studies.forum.study import ForumStudy
from storage.run_folder import RunFolder
from storage.schemas.run import CALLS

_TURNS_WORTH_RAY = 5000
"""Fewer take a single process about as long as Ray needs to start and stop."""
_TURNS_OF_AN_AGENT = 10


class RunPlan:
    """Prepares each variant's study, which refuses all bad input. The first variant sets `engine` and `budget`.

    With `only`, that variant alone is prepared and run.
    """

    def __init__(self, inputs_by_variant: Mapping[str, StudyInputs], only: str | None = None) -> None:
        self.scenario = next(iter(inputs_by_variant.values())).scenario
        if self.scenario.study == "forum":
            variants = {variant: inputs.scenario for variant, inputs in inputs_by_variant.items()}
            check_analysis(variants, arms_of(self.scenario))
        if only is not None:
            inputs_by_variant = {only: inputs_by_variant[only]}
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
        if not (
            "shards" in settings.model_fields_set or cluster_at(settings.address) or self._ray_can_help(replay=replay)
        ):
            return settings.model_copy(update={"shards": 0})
        # One count for all specs keeps each agent on one shard, where its equal calls are merged.
        served = [model.concurrency for model in self.models if model.provider != "local"]
        return settings.model_copy(update={"shards": min([settings.shards, *served])})

    def _ray_can_help(self, *, replay: bool) -> bool:
        """Shards share out the minds' own work. That is no gain where it is little, or one model has all cores."""
        local = {fingerprint(model) for model in self.models if model.provider == "local"}
        alone = len(local) == 1 and all(model.provider == "local" for model in self.models)
        return bool(self.specs) and not (replay or alone) and self._turns() >= _TURNS_WORTH_RAY

    def _turns(self) -> float:
        """Estimate the number of turns. Outside a forum, an agent takes only a few."""
        if forums := [study for study in self.studies.values() if isinstance(study, ForumStudy)]:
            return sum(forum.visits for forum in forums)
        return sum(len(spec.cast) for spec in self.specs) * len(self.scenario.seeds) * _TURNS_OF_AN_AGENT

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
