"""One start of a run: it goes through the ticks from the first, as far as it is told to, and can then finish."""

import logging
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from typing import Any

from agents.models.served.http import UnreachableError
from sim.engine.budget import Budget, TooManyFailuresError
from sim.engine.checks import check_models
from sim.engine.driver import Driver
from sim.engine.host import ReplicateId
from sim.engine.inputs import inputs_of
from sim.engine.keys import calling_no_model, trusting, variables_for
from sim.engine.start import open_journal, running
from sim.engine.tasks import sigterm_interrupts
from sim.scenario.loading import ScenarioSource, as_yaml, with_paths
from sim.simulation.finishing import finish, reported
from sim.simulation.plan import RunPlan
from sim.simulation.request import (
    Folder,
    RunRequest,
    borrow,
    changes,
    check_same_run,
    describe,
    earlier_runs,
    frozen_plan,
    has_ticks,
    original_of,
    settle,
    template_of,
    tokenizers_of,
)
from storage.errors import InputError, RunStoppedError, ThreadsimError
from storage.files import replacing
from storage.parts import write_plan
from storage.run import Run, load_run
from storage.run_folder import JOURNAL, MANIFEST, SCENARIO, RunFolder, held
from storage.schemas.run import CALLS

_SHORTEST_KEY = 8
log = logging.getLogger("threadsim")


class Execution:
    """Is checked when it is made, and holds the run's folder and engine while it is `opened`.

    With `amending`, the scenario takes the place of the folder's. Only the committed ticks must come out the same.
    """

    folder: RunFolder
    driver: Driver

    def __init__(self, request: RunRequest, *, amending: bool = False) -> None:
        self.request = request
        self._amending = amending
        variants = request.keys.variants(warn=not amending)
        self._earlier = load_run(request.path).info if (request.path / MANIFEST).exists() else {}
        if request.replay and not request.reuse and not (request.path / JOURNAL).exists():
            raise InputError(f"Cannot replay: {request.path} holds no journal. Name a run's folder with --out.")
        if any(folder.resolve() == request.path.resolve() for folder in request.reuse):
            raise InputError(f"{request.path} cannot take answers from itself. Name a new folder with --out.")
        self._lenders = earlier_runs(request.reuse)
        self._inputs = inputs_of(variants, tokenizers_of(self._lenders) | self._earlier.get("tokenizers", {}))
        self._templates = {template_of(key) for key in self._earlier.get("templates", ())}
        self._description = describe(self._inputs)
        self._check_same_run(self._earlier)
        original = original_of(request, self._description) if request.replay else None
        self._original = original.path if original else None
        self._frozen = self._plan_on_record(original.info if original else self._earlier)
        self._engine = ExitStack()

    @property
    def done_already(self) -> bool:
        """Whether the folder holds this very run, finished."""
        return self._earlier.get("status") == "finished" and self._earlier["scenario"] == self._description["scenario"]

    @cached_property
    def plan(self) -> RunPlan:
        """The prepared studies, which refuse all bad input."""
        return RunPlan(self._inputs)

    @contextmanager
    def opened(self) -> Iterator["Execution"]:
        """Take the folder and start the engine. However the block ends, all that is whole is kept."""
        scenario, workload = self.plan.scenario, self.plan.workload
        self._budget = Budget(scenario.budget, workload.models)
        self._check_models()
        with held(self.request.path):
            self.folder = RunFolder(self.request.path)
            self._check_same_run(self.folder.manifest)
            self._notices: list[str] = self.folder.manifest.get("notices", [])
            # A finished run that is gone through again stays as it is until the new tables are whole.
            if not self.folder.finished:
                self.folder.begin(self.plan.tables, stopped_because=None, **self._fields())
                write_plan(self.request.path, "", 0, 0, "", 1)  # Of no stream: the live page looks for its process.
                self._write_scenario()
            self.folder.recover()
            with self._noting_the_end(), self._engine:
                borrow(self._lenders, self.request.path / JOURNAL)
                self.driver = self._engine.enter_context(
                    running(workload, scenario.engine, self.folder, self._budget, replay=self.request.replay)
                )
                self.driver.records.notices = self._notices
                self.driver.records.on_templates = self._note_templates
                yield self

    def advance(self, before: float = math.inf) -> None:
        """Run all ticks before one, and commit them."""
        self.driver.advance(before)

    def ask(self, question: object) -> dict[ReplicateId, Any]:
        """Put a question to every replicate, between two ticks."""
        answers = self.driver.ask(question)
        return {key: answers[key] for variant in self.plan.studies for key in sorted(answers) if key.variant == variant}

    def finish(self) -> Run:
        """Run the ticks that are left, stop the engine, and write the tables and the report."""
        self.advance()
        self._engine.close()
        if not self.folder.finished:
            self._budget.check_any_success()
        reused = settle(self.request.path / JOURNAL, self.folder.committed(CALLS))
        fields = {"cost": self._budget.cost, "reused": reused, **self._fields()}
        finish(self.plan, self.folder, self._notices, self._original, **fields)
        if self._original != self.request.path:
            self._write_scenario()
        return reported(self.request.path)

    def _plan_on_record(self, earlier: dict[str, Any]) -> dict[str, Any]:
        """Return the plan of the first start. One that stopped before its first tick has shown nothing."""
        if "plan" in earlier and has_ticks(self.request.path, earlier):
            amended = self._amending and changes(earlier, self._description)
            return {**earlier["plan"], "amended": True} if amended else dict(earlier["plan"])
        plan = frozen_plan(self._description, self._lenders)
        return {key: plan[key] for key in ("hash", "analysis")}

    def _check_same_run(self, earlier: dict[str, Any]) -> None:
        if not self._amending:
            check_same_run(self.request.path, earlier, self._description)

    def _check_models(self) -> None:
        try:
            check_models([] if self.request.replay else self.plan.workload.specs)
        except UnreachableError as error:
            if self._earlier:  # The address has worked before, so this is an outage that goes on.
                raise RunStoppedError(str(error)) from None
            raise

    def _fields(self) -> dict[str, Any]:
        tokenizers = {key: name for inputs in self._inputs.values() for key, name in inputs.tokenizers.items()}
        self._templates.update(*(inputs.prompts.used for inputs in self._inputs.values()))
        used = {key: own for key, own in self._description["templates"].items() if template_of(key) in self._templates}
        return {**self._description, "templates": used, "tokenizers": tokenizers, "plan": self._frozen}

    def _note_templates(self, names: frozenset[str]) -> None:
        if not names <= self._templates:
            self._templates |= names
            if not self.folder.finished:
                self.folder.describe(**self._fields())

    def _write_scenario(self) -> None:
        with replacing(self.request.path / SCENARIO) as scratch:
            scratch.write_text(as_yaml(with_paths(self.request.keys, lambda _, file: str(file))), encoding="utf-8")

    @contextmanager
    def _noting_the_end(self) -> Iterator[None]:
        status, cause = "stopped", None
        try:
            yield
        except KeyboardInterrupt:
            status = "interrupted"
            raise
        except Exception as error:
            cause = self._without_keys(error)
            all_failed = isinstance(error, TooManyFailuresError) and self._budget.all_failed
            if all_failed and not (self.request.replay or self.folder.finished):
                self._start_over()
            raise
        finally:
            with suppress(OSError, ThreadsimError):  # A full disk may be why it stopped.
                if self.folder.finished:
                    self.folder.drop_parts()
                else:
                    self.folder.describe(
                        status=status, stopped_because=cause, cost=self._budget.cost, notices=self._notices
                    )

    def _without_keys(self, error: Exception) -> str:
        """Word an error for the run's folder. A library's message may hold anything, and a plugin's may quote a key."""
        words = str(error) if isinstance(error, ThreadsimError) else f"It met an unexpected {type(error).__name__}."
        for name, secret in variables_for(self.plan.workload.models).items():
            words = words.replace(secret.strip(), f"[{name}]") if len(secret.strip()) >= _SHORTEST_KEY else words
        return words

    def _start_over(self) -> None:
        """Drop ticks that hold nothing but failures, so that the next start asks again."""
        self.folder.drop_parts()
        with open_journal(self.request.path / JOURNAL) as journal:
            journal.forget_failures()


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
    request = RunRequest.of(scenario, out, overrides, replay=replay, reuse=reuse)
    with trusting(trust), calling_no_model(replay):
        execution = Execution(request)
        if execution.done_already and not replay:
            log.info("This run is finished already.")
            return load_run(request.path) if (request.path / "report.html").exists() else reported(request.path)
        with sigterm_interrupts(), execution.opened():
            return execution.finish()
