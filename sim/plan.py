"""A scenario's variants, prepared and ready to run on one engine."""

from collections.abc import Mapping

from rich.progress import Progress

from sim import studies
from sim.engine.engine import Engine
from sim.engine.tasks import together
from sim.session import Session
from sim.workshop import Workshop
from storage.run_folder import RunFolder
from storage.schemas.run import CALLS


class Plan:
    """Prepares each variant's study, which refuses all bad input. The first variant sets `engine` and `budget`."""

    def __init__(self, workshops: Mapping[str, Workshop]) -> None:
        self.scenario = next(iter(workshops.values())).scenario
        self.studies = {variant: studies.prepare(workshop) for variant, workshop in workshops.items()}
        self.tables = list(dict.fromkeys(table for study in self.studies.values() for table in (*study.tables, CALLS)))
        self.stages = [stage for workshop in workshops.values() for stage in workshop.stages]
        self.models = [model for stage in self.stages for model in stage.models.values()]

    async def run(self, engine: Engine, folder: RunFolder, bars: Progress) -> None:
        """Run all variants at once. However that ends, commit the ticks that are whole."""
        sessions = [Session(engine, folder, bars, variant) for variant in self.studies]
        try:
            await together(self.studies[session.variant].run(session) for session in sessions)
        finally:
            for stream in (stream for session in sessions for stream in session.streams):
                stream.commit()
