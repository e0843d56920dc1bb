"""One start of a run: it goes through the ticks from the first, as far as it is told to, and can then finish."""

import logging
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import polars as pl
from polars.testing import assert_frame_equal

from agents.models.answers import markup_in
from agents.models.served.http import UnreachableError
from sim.analysis.contrasts import analysed, with_unplanned
from sim.analysis.metric import codebook_section
from sim.codes.folder import TABLES, codebook_parts, with_added_codes
from sim.engine.budget import Budget, TooManyFailuresError
from sim.engine.checks import check_models
from sim.engine.driver import Driver
from sim.engine.inputs import inputs_of
from sim.engine.keys import calling_no_model, trusting, variables_for
from sim.engine.start import open_journal, running
from sim.engine.study import Findings, combined
from sim.engine.tasks import sigterm_interrupts
from sim.scenario.loading import ScenarioKeys, ScenarioSource, as_yaml, read_keys, with_paths
from sim.scenario.metrics import define
from sim.simulation.plan import (
    Folder,
    RunPlan,
    borrow,
    changes,
    check_behaviour,
    describe,
    earlier_runs,
    folder_of,
    frozen_plan,
    original_of,
    settle,
    template_of,
    tokenizers_of,
)
from storage.errors import InputError, RunStoppedError, ThreadsimError
from storage.files import replacing
from storage.journal import Journal
from storage.parts import DIGESTS, UNREPEATABLE, part_files, write_plan
from storage.run import Run, load_run
from storage.run_folder import JOURNAL, MANIFEST, SCENARIO, RunFolder, held, mend
from storage.schemas.forum import SURVEYS
from storage.schemas.run import CALLS, METRICS, STRESS
from storage.tables import Table, read_table

_SHORTEST_KEY = 8
_MANY = 0.1
_MOST_NAMED = 5
_NO_GATE: dict[str, Any] = {"limit_missed": None, "gate": None, "gate_reasons": [], "gate_conditions": []}

log = logging.getLogger("threadsim")


class Execution:
    """Is checked when it is made, and holds the run's folder and engine while it is `opened`.

    With `amending`, the scenario takes the place of the folder's. Only the committed ticks must come out the same.
    """

    folder: RunFolder
    driver: Driver

    def __init__(
        self, keys: ScenarioKeys, path: Path, lenders: Sequence[Run], *, replay: bool = False, amending: bool = False
    ) -> None:
        self.keys = keys
        self._path = path
        self._lenders = lenders
        self._replay = replay
        self._amending = amending
        variants = keys.variants(warn=not amending)
        self._earlier = load_run(path).info if (path / MANIFEST).exists() else {}
        if replay and not lenders and not (path / JOURNAL).exists():
            raise InputError(f"Cannot replay: {path} holds no journal. Name a run's folder with --out.")
        if any(run.path.resolve() == path.resolve() for run in lenders):
            raise InputError(f"{path} cannot take answers from itself. Name a new folder with --out.")
        self._inputs = inputs_of(variants, tokenizers_of(self._lenders) | self._earlier.get("tokenizers", {}))
        self._templates = {template_of(key) for key in self._earlier.get("templates", ())}
        self._description = describe(self._inputs)
        self._check_same_run(self._earlier)
        original = original_of(lenders or [load_run(path)], self._description) if replay else None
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
        with held(self._path):
            self.folder = RunFolder(self._path)
            self._check_same_run(self.folder.manifest)
            self._notices: list[str] = self.folder.manifest.get("notices", [])
            # A finished run that is gone through again stays as it is until the new tables are whole.
            if not self.folder.finished:
                self.folder.begin(self.plan.tables, stopped_because=None, **self._fields())
                write_plan(self._path, "", 0, 0, "", 1)  # Of no stream: the live page looks for its process.
                self._write_scenario()
            self.folder.recover()
            with self._noting_the_end(), self._engine:
                borrow(self._lenders, self._path / JOURNAL)
                engine = running(workload, scenario.engine, self.folder, self._budget, replay=self._replay)
                self.driver = self._engine.enter_context(engine)
                self.driver.records.notices = self._notices
                self.driver.records.on_templates = self._note_templates
                yield self

    def finish(self) -> Run:
        """Run the ticks that are left, stop the engine, and write the tables and the report."""
        self.driver.advance(math.inf)
        self._engine.close()
        if not self.folder.finished:
            self._budget.check_any_success()
        reused = settle(self._path / JOURNAL, self.folder.committed(CALLS))
        findings = self._findings()
        if self._original:
            self._compare_with(self._original, findings.tables)
        if self._original != self._path:  # Else all stays, with whatever other commands have added since.
            self._write(findings, cost=self._budget.cost, reused=reused, **self._fields())
            self._write_scenario()
        return reported(self._path)

    def _findings(self) -> Findings:
        """Have each variant's study conclude from its committed rows."""
        found, scenario = {}, self.plan.scenario
        for variant, study in self.plan.studies.items():
            rows = {table: self.folder.committed(table).filter(variant=variant) for table in (*study.tables, CALLS)}
            own = study.conclude(rows)
            found[variant] = replace(own, tables={**rows, **own.tables})
        if scenario.study != "forum":
            return combined(found)
        findings = analysed(combined(found), scenario.analysis, partial(define, study="forum"))
        return with_unplanned(findings, self._frozen, scenario.analysis)

    def _compare_with(self, original: Path, tables: Mapping[Table, pl.LazyFrame]) -> None:
        """Hold a replay's tables to its original's. In the original's own folder, those that are lost are restored."""
        made, listed = {table.name: table for table in tables}, load_run(original).info["tables"]
        added = [table.name for table in (*TABLES, STRESS) if table.name in listed and table.name not in made]
        differing, lost = [], []
        for name in dict.fromkeys(name for name in [*made, *listed] if name not in added):
            frame = made[name].conform(tables[made[name]]).collect() if name in made else pl.DataFrame()
            try:
                assert_frame_equal(_comparable(read_table(original / f"{name}.parquet")), _comparable(frame))
            except AssertionError:
                differing.append(name)
            except InputError:
                lost.append(name)
        if original == self._path and (restored := [name for name in lost if name in made]):
            self.folder.write_tables({made[name]: tables[made[name]] for name in restored})
            log.warning("Written again from the journal: %s.", ", ".join(restored))
        faults = []
        if differing:
            faults.append(
                f"These tables of the replay differ from those in {original}: {', '.join(differing)}. They were "
                "edited, or an input differs, or they are computed differently now. None of them was overwritten."
            )
        if lost:
            names = ", ".join(lost)
            faults.append(f"These tables of {original} are missing or damaged, and were not compared: {names}.")
        if faults:
            raise InputError(" ".join(faults))
        log.info("The replay's tables agree with those in %s.", original)
        if added:
            log.warning("A replay does not make the tables that later commands added: %s.", ", ".join(added))

    def _write(self, findings: Findings, **fields: Any) -> None:
        path, scenario, tables = self.folder.path, self.plan.scenario, findings.tables
        for name, text in findings.files.items():
            with replacing(path / name) as scratch:
                scratch.write_text(text, encoding="utf-8")
        with open_journal(path / JOURNAL) as journal:
            notes = [*findings.notes, *self._notices, *_answer_warnings(tables, journal)]
        if any("SmolLM" in model.name for model in self.plan.workload.models):
            notes.append("A model this small shows the machinery. It is no basis for findings.")
        results = {"tables": [table.name for table in tables], "headline": list(findings.headline), "notes": notes}
        fields |= with_added_codes(path, scenario.codes, **results)
        fields |= findings.gate.fields() if findings.gate else _NO_GATE
        metrics = tables[METRICS].select(pl.col("metric").unique(maintain_order=True)).collect()["metric"]
        appendix = codebook_section(define(name, scenario.study) for name in metrics) + codebook_parts(path)[1]
        self.folder.finish(tables, appendix, notices=self._notices, **fields)

    def _plan_on_record(self, earlier: dict[str, Any]) -> dict[str, Any]:
        """Return the plan of the first start. One that stopped before its first tick has shown nothing."""
        if "plan" in earlier and self._has_ticks(earlier):
            amended = self._amending and changes(earlier, self._description)
            return {**earlier["plan"], "amended": True} if amended else dict(earlier["plan"])
        plan = frozen_plan(self._description, self._lenders)
        return {key: plan[key] for key in ("hash", "analysis")}

    def _check_same_run(self, earlier: dict[str, Any]) -> None:
        """Refuse a folder that holds another run. One that stopped before its first tick has nothing to mix."""
        if self._amending or not earlier:
            return
        path = self._path
        check_behaviour(path, earlier)
        if self._has_ticks(earlier) and (changed := changes(earlier, self._description)):
            raise InputError(
                f"{path} holds a run of another scenario: {'; '.join(changed[:5])}. For a new run that pays only for "
                f"what is new, {mend(path)} To go on with the old run, give its folder in place of the scenario."
            )

    def _has_ticks(self, earlier: dict[str, Any]) -> bool:
        return earlier["status"] == "finished" or bool(part_files(self._path, DIGESTS))

    def _check_models(self) -> None:
        try:
            check_models([] if self._replay else self.plan.workload.specs)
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
        with replacing(self._path / SCENARIO) as scratch:
            scratch.write_text(as_yaml(with_paths(self.keys, lambda _, file: str(file))), encoding="utf-8")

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
            if all_failed and not (self._replay or self.folder.finished):
                self.folder.drop_parts()  # They hold nothing but failures, and the next start is to ask again.
                with open_journal(self._path / JOURNAL) as journal:
                    journal.forget_failures()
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
    path, keys = folder_of(scenario, out), read_keys(scenario, overrides)
    with trusting(trust), calling_no_model(replay):
        execution = Execution(keys, path, earlier_runs(reuse), replay=replay)
        if execution.done_already and not replay:
            log.info("This run is finished already.")
            return load_run(path) if (path / "report.html").exists() else reported(path)
        with sigterm_interrupts(), execution.opened():
            return execution.finish()


def reported(path: Path) -> Run:
    """Write a finished run's report, and return the run."""
    from sim.report import write_report

    write_report(run := load_run(path))
    return run


def _comparable(frame: pl.DataFrame) -> pl.DataFrame:
    """Leave out timings, and pseudonyms, which depend on the key of whoever imported the corpus."""
    return frame.drop(UNREPEATABLE, strict=False).with_columns(pl.col(pl.String).str.replace(r"^p_[0-9a-f]{16}$", "p"))


def _answer_warnings(tables: Mapping[Table, pl.LazyFrame], journal: Journal) -> Iterator[str]:
    """Yield warnings about the model's answers, which the run's figures would not show."""
    if tags := Counter(filter(None, map(markup_in, journal.texts_with("<[◁")))):
        yield (
            f"Markup that may be a model's reasoning, such as {tags.most_common(1)[0][0]}, is left in "
            f"{tags.total():,} of the answers. Read some, and turn reasoning off or have the server parse it."
        )
    if lost := _often(_last_attempts(tables[CALLS]), pl.col("outcome").is_in(["ok", "truncated"]).not_()):
        yield f"Many calls gave no usable answer: {lost}. The results leave them out. See `outcome` in `calls`."
    if SURVEYS in tables and (lost := _often(tables[SURVEYS].with_columns(what="question"), pl.col("outcome") != "ok")):
        yield f"Many survey answers could not be used: {lost}. The results leave them out. See `outcome` in `surveys`."


def _last_attempts(calls: pl.LazyFrame) -> pl.LazyFrame:
    place = ("variant", "seed", "arm", "tick", "agent_id", "purpose")
    last = calls.select(*place, "attempt", "outcome").filter(pl.col("attempt") == pl.col("attempt").max().over(place))
    # A purpose stands after the names of its forks, and before that of its question.
    return last.with_columns(what=pl.col("purpose").str.extract(r"([^/:]*)[^/]*$"))


def _often(rows: pl.LazyFrame, failed: pl.Expr) -> str:
    """Describe each `what` of which more than a tenth failed."""
    counts = rows.group_by("what").agg(
        lost=failed.sum(), count=pl.len(), how=pl.col("outcome").filter(failed).mode().min()
    )
    many = counts.filter(pl.col("lost") > _MANY * pl.col("count")).sort("lost", "what", descending=[True, False])
    found = many.head(_MOST_NAMED).collect().rows()
    return "; ".join(f"{lost:,} of {count:,} for '{what}', mostly {how}" for what, lost, count, how in found)
