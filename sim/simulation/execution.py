"""One start of a run: it goes through the ticks from the first, as far as it is told to, and can then finish.

Takes a scenario to a finished run folder.
"""

import logging
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from agents.models.served.http import UnreachableError
from sim.engine.budget import Budget, TooManyFailuresError
from sim.engine.checks import check_models
from sim.engine.host import ReplicateId
from sim.engine.inputs import inputs_of
from sim.engine.keys import calling_no_model
from sim.engine.plugins import trusting
from sim.engine.start import open_journal, running
from sim.engine.tasks import sigterm_interrupts
from sim.scenario.portable import as_yaml, with_paths
from sim.simulation.finishing import check_same_tables, finish, reported
from sim.simulation.plan import RunPlan
from sim.simulation.request import (
    Folder,
    RunRequest,
    ScenarioSource,
    changes,
    check_same_run,
    describe,
    same_experiment,
    template_of,
)
from sim.simulation.reuse import borrow, earlier_runs, settle, tokenizers_of
from storage.errors import InputError, RunStoppedError, ThreadsimError
from storage.files import replacing
from storage.run import Run, load_run
from storage.run_folder import JOURNAL, MANIFEST, SCENARIO, RunFolder, claim
from storage.schemas.run import CALLS


class Execution:
    """Is checked when it is made, and holds the run's folder and engine while it is `opened`.

    Args:
        order: What to run, and where.
        amending: The scenario takes the place of the folder's. Only the committed ticks must come out the same.
    """

    folder: RunFolder

    def __init__(self, order: RunRequest, *, amending: bool = False) -> None:
        self.order = order
        self._amending = amending
        variants = order.keys.variants(warn=not amending)
        self._earlier = load_run(order.path).info if (order.path / MANIFEST).exists() else {}
        if order.replay and not order.reuse and not (order.path / JOURNAL).exists():
            raise InputError(f"Cannot replay: {order.path} holds no journal. Name an earlier run's folder with --out.")
        if any(folder.resolve() == order.path.resolve() for folder in order.reuse):
            raise InputError(f"{order.path} cannot take answers from itself. Name a new folder with --out.")
        self._lenders = earlier_runs(order.reuse)
        self._inputs = inputs_of(variants, tokenizers_of(self._lenders) | self._earlier.get("tokenizers", {}))
        self._templates = {template_of(key) for key in self._earlier.get("templates", ())}
        self._description = describe(self._inputs)
        self._check_same_run(self._earlier)
        self._engine = ExitStack()

    @property
    def done_already(self) -> bool:
        """Whether the folder holds this very run, finished."""
        return self._earlier.get("status") == "finished" and self._earlier["scenario"] == self._description["scenario"]

    @property
    def over(self) -> bool:
        """Whether every stream has run its last tick."""
        return self._session.driver.over

    @property
    def ticks_done(self) -> int:
        """How far the furthest stream has come."""
        return self._session.driver.records.furthest

    @cached_property
    def plan(self) -> RunPlan:
        """The prepared studies, which refuse all bad input."""
        return RunPlan(self._inputs)

    @contextmanager
    def opened(self) -> Iterator["Execution"]:
        """Take the folder and start the engine. However the block ends, all that is whole is kept."""
        self._guard = Budget(self.plan.scenario.budget, self.plan.models)
        self._check_models()
        with claim(self.order.path) as self.folder:
            self._check_same_run(self.folder.manifest)
            self.folder.recover()
            self._notices: list[str] = self.folder.manifest.get("notices", [])
            # A finished run that is gone through again stays as it is until the new tables are whole.
            if not self.folder.finished:
                self.folder.begin(self.plan.tables, **self._fields())
                self._write_scenario()
            with self._noting_the_end(), self._engine:
                borrow(self._lenders, self.order.path / JOURNAL)
                self._start_engine()
                yield self

    def advance(self, before: float = math.inf) -> None:
        """Run all ticks before one, and commit them."""
        self._session.advance(before)

    def ask(self, question: object) -> dict[ReplicateId, Any]:
        """Put a question to every replicate, between two ticks."""
        answers = self._session.loop.run(self._session.driver.ask(question))
        return {key: answers[key] for variant in self.plan.studies for key in sorted(answers) if key.variant == variant}

    def finish(self) -> Run:
        """Run the ticks that are left, stop the engine, and write the tables and the report."""
        self.advance()
        self._engine.close()
        if not self.folder.finished:
            self._guard.check_any_success()
        reused = settle(self.order.path / JOURNAL, self.folder.committed(CALLS))
        finish(
            self.plan,
            self.folder,
            self._notices,
            self._original(),
            cost=self._guard.cost,
            reused=reused,
            **self._fields(),
        )
        if self._original() != self.order.path:
            self._write_scenario()
        return reported(self.order.path)

    def _original(self) -> Path | None:
        """Return the finished run that a replay must equal: this one, or the same run in a folder that it reuses."""
        if not self.order.replay or self.folder.finished:
            return self.order.path if self.order.replay else None
        return next((r.path for r in self._lenders if r.finished and same_experiment(r.info, self._description)), None)

    def _check_same_run(self, earlier: dict[str, Any]) -> None:
        if not self._amending:
            check_same_run(self.order.path, earlier, self._description)

    def _check_models(self) -> None:
        try:
            check_models([] if self.order.replay else self.plan.specs)
        except UnreachableError as error:
            if self._earlier:  # The address has worked before, so this is an outage that goes on.
                raise RunStoppedError(str(error)) from None
            raise

    def _fields(self) -> dict[str, Any]:
        tokenizers = {key: name for inputs in self._inputs.values() for key, name in inputs.tokenizers.items()}
        self._templates.update(*(inputs.prompts.used for inputs in self._inputs.values()))
        used = {key: own for key, own in self._description["templates"].items() if template_of(key) in self._templates}
        return {**self._description, "templates": used, "tokenizers": tokenizers}

    def _note_templates(self, names: frozenset[str]) -> None:
        if not names <= self._templates:
            self._templates |= names
            if not self.folder.finished:
                self.folder.describe(**self._fields())

    def _write_scenario(self) -> None:
        with replacing(self.order.path / SCENARIO) as scratch:
            scratch.write_text(as_yaml(with_paths(self.order.keys, lambda _, file: str(file))), encoding="utf-8")

    def _start_engine(self) -> None:
        workload, settings = self.plan.workload, self.plan.scenario.engine
        self._session = self._engine.enter_context(
            running(workload, settings, self.folder, self._guard, replay=self.order.replay)
        )
        records = self._session.driver.records
        records.notices = self._notices
        records.on_templates = self._note_templates

    @contextmanager
    def _noting_the_end(self) -> Iterator[None]:
        status = "stopped"
        try:
            yield
        except KeyboardInterrupt:
            status = "interrupted"
            raise
        except TooManyFailuresError:
            if self._guard.all_failed and not (self.order.replay or self.folder.finished):
                self._start_over()
            raise
        finally:
            with suppress(OSError, ThreadsimError):  # A full disk may be why it stopped.
                if self.folder.finished:
                    self.folder.drop_parts()
                else:
                    self.folder.describe(status=status, cost=self._guard.cost, notices=self._notices)

    def _start_over(self) -> None:
        """Drop ticks that hold nothing but failures, so that the next start asks again."""
        self.folder.drop_parts()
        with open_journal(self.order.path / JOURNAL) as journal:
            journal.forget_failures()


log = logging.getLogger("threadsim")


def simulate(
    scenario: ScenarioSource,
    *,
    out: Folder | None = None,
    overrides: Mapping[str, Any] | None = None,
    replay: bool = False,
    reuse: Folder | Sequence[Folder] = (),
    trust: bool = False,
) -> Run:
    """Run a scenario, or resume it, and return the finished run. It also works inside a notebook.

    Args:
        scenario: A YAML file, its keys as a mapping, or a run folder, which holds its own scenario.
        out: The run folder. By default `runs/` and the file's name.
        overrides: New values by dotted key, such as `{"forum.ticks": 12}`.
        replay: Take every answer from the journal, and fail unless every table is compared and agrees.
        reuse: Earlier runs, as with `--from`. Their answers are taken wherever they fit, and they are left untouched.
        trust: As `--trust`: allow this scenario's pairs of key and host, and the plugins of a package.

    Raises:
        InputError: The scenario cannot be run, or `out` holds a run of another.
        RunStoppedError: The run stopped early. The same call resumes it.
    """
    order = RunRequest.of(scenario, out, overrides, replay=replay, reuse=reuse)
    with trusting(trust), calling_no_model(replay):
        execution = Execution(order)
        if execution.done_already and not replay:
            log.info("This run is finished already.")
            return load_run(order.path) if (order.path / "report.html").exists() else reported(order.path)
        original = _original_of(order) if replay else None
        with sigterm_interrupts(), execution.opened():
            replayed_before = execution.folder.finished
            run = execution.finish()
    if original and original.path != order.path and replayed_before:  # So far it has been compared with itself.
        check_same_tables({table: run.scan(table) for table in run.tables}, original.path)
    return run


def _original_of(order: RunRequest) -> Run:
    """Return the finished run that a replay must equal, and refuse a replay that would have none."""
    runs = earlier_runs(order.reuse) or [load_run(order.path)]
    if not (finished := [run for run in runs if run.finished]):
        raise InputError(f"Cannot replay: {runs[0].path} is not finished, so it has no tables to compare. Resume it.")
    now = describe(inputs_of(order.keys.variants()))
    if same := [run for run in finished if same_experiment(run.info, now)]:
        return same[0]
    raise InputError(
        f"Cannot replay: {finished[0].path} was made from other inputs: {'; '.join(changes(finished[0].info, now))}. "
        "Restore them. For a new run from its answers, leave out --replay."
    )
