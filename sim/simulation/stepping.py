"""A run that is taken a few ticks at a time, from a program or a notebook."""

import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any, Self

import polars as pl

from sim.engine.keys import trusting
from sim.engine.tasks import sigterm_interrupts
from sim.forum.interventions import Step, arm_in_full
from sim.forum.setup import arms_of
from sim.forum.study import ForumStudy
from sim.forum.surveys import Survey
from sim.scenario.loading import ScenarioSource, read_keys
from sim.simulation.execution import Execution
from sim.simulation.plan import Folder, earlier_runs, folder_of
from storage.config.files import validate
from storage.errors import InputError, suggest
from storage.run import Run, load_run
from storage.schemas.forum import SURVEYS


class Simulation:
    """A run that pauses between ticks. Its tables are those of one unbroken run, wherever it pauses.

    It takes the arguments of `simulate`. A folder that holds the run already is taken up where it stopped.
    Use it in a `with` block, or end with `finish` or `close`. After an error or Ctrl-C it can go on.
    """

    def __init__(
        self,
        scenario: ScenarioSource,
        *,
        out: Folder | None = None,
        overrides: Mapping[str, Any] | None = None,
        reuse: Folder | Sequence[Folder] = (),
        trust: bool = False,
    ) -> None:
        self._path = folder_of(scenario, out).resolve()
        self._keys = read_keys(scenario, overrides)
        self._tick = 0
        self._stack = ExitStack()
        self._execution: Execution | None = None
        weakref.finalize(self, self._stack.close)
        with trusting(trust):
            self._open(Execution(self._keys, self._path, earlier_runs(reuse)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Simulation in {self._path}, before tick {self._tick}>"

    @property
    def tick(self) -> int:
        """How many ticks are done, which is also the number of the next one."""
        return self._tick

    @property
    def done(self) -> bool:
        """Whether no tick is left."""
        return self._running().driver.over

    @property
    def run(self) -> Run:
        """The tables of the ticks that are done. Scores and metrics come with `finish`."""
        return load_run(self._path)

    def step(self, ticks: int = 1) -> None:
        """Run some more ticks of every arm and seed, or as many as are left."""
        if isinstance(ticks, bool) or not hasattr(ticks, "__index__") or ticks < 0:
            raise InputError(f"step: needs a whole number of ticks from 0 up, not {ticks!r}.")
        execution = self._running()
        self._advance(execution, self._tick + ticks)

    def intervene(self, arm: str, intervention: Mapping[str, Any]) -> None:
        """Add an intervention to an arm, with the keys that it has in a scenario. By default it begins next tick.

        It is written into the folder's scenario. The ticks so far are gone through again, which makes no call.
        """
        execution = self._running()
        self._forums(execution, "intervene")
        if execution.driver.over:
            raise InputError("intervene: no tick is left. For a longer run, raise forum.ticks and reuse this one.")
        names, keys = list(arms_of(execution.plan.scenario)), self._keys
        if arm not in names:
            raise InputError(f"intervene: there is no arm '{arm}'. {suggest(str(arm), names)}")
        added = {"at": self._tick, **intervention} if isinstance(intervention, Mapping) else intervention
        if validate(Step, added, "intervene", keys.folder).at < self._tick:
            raise InputError(f"intervene: tick {added['at']} is over. The next is {self._tick}.")
        arms = {str(name): own for name, own in (keys.data.get("arms") or dict.fromkeys(names)).items()}
        own = arm_in_full(arms[arm])
        arms[arm] = {**own, "interventions": [*own.get("interventions", ()), added]}  # Last, as its place is its id.
        amended = Execution(replace(keys, data={**keys.data, "arms": arms}), self._path, (), amending=True)
        amended.plan  # noqa: B018  Bad input is refused while nothing has changed.
        try:
            self._open(amended)
        except InputError:
            self._open(Execution(keys, self._path, (), amending=True))
            raise

    def ask(self, agents: str | Sequence[str], question: str | Mapping[str, Any]) -> pl.DataFrame:
        """Ask agents a question now, in every arm and seed. They will not remember it, and no table records it.

        Args:
            agents: An agent's id, or several.
            question: An open question, or the keys of a survey's, such as `{"likert": "Homework is useful."}`.

        Returns:
            Rows like those of the table `surveys`.
        """
        execution = self._running()
        asked = {"open": question} if isinstance(question, str) else question
        ids = [agents] if isinstance(agents, str) else list(agents)
        if not ids:
            raise InputError("ask: needs at least one agent, such as 'a3'.")
        survey = validate(Survey, {"group": {"agents": ids}, "questions": {"asked": asked}}, "ask", self._path)
        forums = self._forums(execution, "ask")
        for forum in forums.values():
            forum.check_askable(survey)
        with self._closing_on_error():
            answers = execution.driver.ask(survey)
        in_order = (key for variant in forums for key in sorted(answers) if key.variant == variant)
        return SURVEYS.frame([key._asdict() | row for key in in_order for row in answers[key]])

    def finish(self) -> Run:
        """Run the ticks that are left, write the tables and the report, and close."""
        if self._execution is None and self.run.finished:
            return self.run
        execution = self._running()
        with self._closing_on_error():
            run = execution.finish()
        self._tick = execution.driver.records.furthest
        self.close()
        return run

    def close(self) -> None:
        """Stop the engine, and let go of the folder. The run can be taken up later, from its folder."""
        self._execution = None
        self._stack.close()

    def _running(self) -> Execution:
        return self._execution or self._open(Execution(self._keys, self._path, ()))  # The journal has what was reused.

    def _open(self, execution: Execution) -> Execution:
        self.close()
        self._execution = self._stack.enter_context(execution.opened())
        self._keys = execution.keys
        self._advance(execution, execution.folder.recorded_ticks)
        return execution

    def _advance(self, execution: Execution, before: int) -> None:
        with self._closing_on_error():
            execution.driver.advance(before)
        self._tick = execution.driver.records.furthest if execution.driver.over else before

    @contextmanager
    def _closing_on_error(self) -> Iterator[None]:
        try:
            with sigterm_interrupts():
                yield
        except BaseException:
            self._execution = None
            with self._stack:  # The run's status and its error's words depend on what ended it.
                raise

    def _forums(self, execution: Execution, doing: str) -> dict[str, ForumStudy]:
        forums = {name: study for name, study in execution.plan.studies.items() if isinstance(study, ForumStudy)}
        if not forums:
            raise InputError(f"{doing}: needs `study: forum`, and this is `study: {execution.plan.scenario.study}`.")
        return forums
