"""`threadsim stress` runs a finding again under each doubt of a reviewer's. Each check is a run in `stress/`."""

import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from random import Random
from typing import Annotated, Any

import polars as pl
import typer
from rich.table import Column

from agents.draws import digest
from agents.prompts import REWORDED, WORDINGS, reworded
from sim.analysis.reader import finished_run
from sim.analysis.wording import axis, counted
from sim.cli import SAID
from sim.cli.flags import Set, Trust, interruptible, print_table
from sim.cli.run import print_usage
from sim.codes.folder import write_codebook
from sim.forum.assumptions import assumed_keys
from sim.forum.interventions import Step
from sim.report.prose import OWN, comparisons, holds, left_out, stress_verdict
from sim.report.reader import PageReader
from sim.report.views.results import CHECK_HEADER, check_cells
from sim.scenario.loading import parse_assignments
from sim.simulation.dry_run import estimate, totals
from sim.simulation.execution import reported, simulate
from sim.simulation.plan import inputs_as_run, template_of
from storage.config.files import parse_yaml
from storage.errors import InputError, suggest
from storage.run import Run, load_run
from storage.run_folder import JOURNAL, RunFolder, held
from storage.schemas.run import STRESS
from storage.tables import Row, codebook

_MODEL = "its name, or its keys as in '{name: other, base_url: ...}'"
CHECKS = ("assumed", "nonsense", "wording", "seeds", "model")
_SALAD = "velvet although spoon orbit nine whistles beneath purple hinge slowly ladder of marmalade if gravel"


def command(
    run: Annotated[Path, typer.Argument(help="The folder of a finished forum run that compares arms or lots.")],
    check: Annotated[
        list[str] | None, typer.Option(help=f"Only this check: {', '.join(CHECKS)}. May be repeated. Default: all.")
    ] = None,
    writer: Annotated[str | None, typer.Option(help=f"Another model to write for the agents: {_MODEL}.")] = None,
    stance: Annotated[str | None, typer.Option(help=f"`classifier`, or another model to read sides: {_MODEL}.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say the cost, and stop.")] = False,
    set_: Set = None,
    _trust: Trust = False,
) -> None:
    """See whether a finding survives other assumptions, wordings, seeds and models, and goes with nonsense.

    It says its cost first, and reuses every answer that it can. The same command again resumes it.

    Example: threadsim stress runs/rumour
    """
    for name in set(check or ()) - set(CHECKS):
        raise InputError(f"--check: there is no check '{name}'. {suggest(name, CHECKS)}")
    if "model" in (check or ()) and not (writer or stance):
        raise InputError("--check model: name another model with --writer or --stance.")
    # Every check is a run, and would repeat what the others have said.
    logging.getLogger("threadsim").addFilter(lambda record: record.getMessage() not in SAID)
    with interruptible("The same command goes on from here."):
        stress = Stress(run, parse_assignments(set_ or ()))
        models = [given and parse_yaml(given, flag) for flag, given in (("--writer", writer), ("--stance", stance))]
        checks = stress.checks([*(check or CHECKS), "model"], *models)
        runs = [one for one in checks if one.changes]
        print(f"Stressing {stress.metric} takes {counted(len(runs), 'runs')} of this size.", flush=True)
        stress.print_cost(runs)
        if dry_run:
            return
        for one in checks:
            if one.changes:
                print(f"Check {runs.index(one) + 1} of {len(runs)}: {one.setting}", flush=True)
            stress.perform(one)
    reader = PageReader(reported(run))
    for name, rows in comparisons(reader).items():
        definition = reader.define(rows[0]["metric"])
        print(f"\n{definition.title}, for '{name}' ({axis(definition.unit)}):")
        columns = (Column(heading, overflow="fold") for heading in CHECK_HEADER)
        print_table(columns, (check_cells(row, definition) for row in rows))
    print(*left_out(reader), f"The table `stress` and report.html: {reader.run.path}", "", sep="\n")
    print("Exploratory. " * reader.exploratory + stress_verdict(reader))


@dataclass(frozen=True)
class Check:
    """One change to the scenario. Without any, the check does not apply, and `setting` says why."""

    name: str
    setting: str
    changes: Mapping[str, Any] = field(default_factory=dict)


class Stress:
    """The checks of one finished run. `overrides` hold for all of them, and may shape no result."""

    def __init__(self, folder: Path, overrides: Mapping[str, Any]) -> None:
        self._run = run = finished_run(folder)
        self._overrides = overrides
        self._inputs = next(iter(inputs_as_run(run, overrides).values()))
        self._reader = reader = PageReader(run)
        measured = set(run.scan("metrics").select("metric").collect()["metric"])
        self.metric = next((metric for metric in reader.headline if metric in measured), "")
        if reader.study != "forum" or reader.define(self.metric).kind == "level" or not _estimates(run, self.metric):
            raise InputError(
                f"{folder} has no effect to stress. That needs a forum with two arms or with `lots`, whose first "
                "result is a difference between them."
            )

    def checks(self, names: Sequence[str], writer: Any = None, stance: Any = None) -> list[Check]:
        """Return the checks of some kinds. `writer` and `stance` are a model's name or its keys."""
        kinds = (self._assumed(), self._nonsense(), self._wording(), self._seeds(), self._models(writer, stance))
        checks = (check for name, found in zip(CHECKS, kinds, strict=True) if name in names for check in found)
        return [replace(check, changes=check.changes and {**self._overrides, **check.changes}) for check in checks]

    def print_cost(self, checks: Sequence[Check]) -> None:
        """Rehearse some checks that apply, with answers as long as the run's own."""
        if not (checks and self._reader.has("calls")):
            print("No model is called.")
            return
        tokens = self._run.scan("calls").select(pl.mean("completion_tokens").fill_null(1).ceil()).collect().item()
        costs = []
        for check in checks:
            begun = [self._folder(check)] if (self._folder(check) / JOURNAL).exists() else []
            found = estimate(self._run.path, check.changes, max(1, int(tokens)), [self._run.path, *begun])
            costs.append(found.usage.with_columns(purpose=pl.lit(check.name)))
        print_usage(pl.concat(costs).group_by("model", "purpose", maintain_order=True).agg(totals()))
        print("These are the new calls that are left. The scenario's `budget` holds for each run.")

    def perform(self, check: Check) -> None:
        """Run a check, or resume it, and put its estimates in the table."""
        own, labels = _estimates(self._run, self.metric), {"check": check.name, "setting": check.setting}
        rows = [row | {"check": OWN, "setting": "as run"} for row in own.values()]
        if check.changes:
            again = simulate(self._run.path, out=self._folder(check), overrides=check.changes, reuse=self._run.path)
            found = _estimates(again, self.metric)
            for key, first in own.items():
                row = found.get(key, first | dict.fromkeys(("value", "low", "high")))
                rows.append(row | labels | {"holds": holds(check.name, row, first)})
        self._record(rows if check.changes else [*rows, labels])

    def _folder(self, check: Check) -> Path:
        return self._run.path / STRESS.name / re.sub(r"[^\w.=]+", "-", f"{check.name} {check.setting}")[:200]

    def _record(self, rows: list[Row]) -> None:
        with held(self._run.path):
            folder = RunFolder(self._run.path)
            tables = folder.manifest["tables"]
            earlier = load_run(folder.path)[STRESS.name] if STRESS.name in tables else STRESS.frame()
            table = pl.concat([earlier, STRESS.frame(rows)])
            table = table.unique(["check", "setting", "variant", "arm"], keep="last", maintain_order=True)
            order = pl.col("check").cast(pl.Enum([OWN, *CHECKS]))
            folder.write_tables({STRESS: table.sort(order, maintain_order=True).lazy()})
            if STRESS.name not in tables:
                write_codebook(folder.path, own=codebook([STRESS]).partition("\n")[2])
                folder.describe(tables=[*tables, STRESS.name])

    def _assumed(self) -> Iterator[Check]:
        keys = [one for one in assumed_keys(self._reader) if one.key not in self._inputs.scenario.sweep]
        if not keys:
            yield Check("assumed", "the run used no assumed key that it did not sweep")
        for one in keys:
            ends = (end for end in (one.low, one.high) if end != one.value)
            yield from (Check("assumed", f"{one.key}={end:g}", {one.key: end}) for end in ends)

    def _nonsense(self) -> Iterator[Check]:
        scenario = self._inputs.scenario
        read = scenario.stance != "declared"
        by_rule = any(row["instrument"] == "fitted rule" for row in self._reader.estimates(self.metric))
        arms = {name: arm.model_dump(mode="json", exclude_unset=True) for name, arm in scenario.arms.items()}
        treatments = [
            (step, arms[name]["interventions"][place][step.kind])
            for name, arm in scenario.arms.items()
            for place, step in enumerate(arm.interventions)
            if _has_words(step)
            and (step.lots or any(step not in each.interventions for each in scenario.arms.values()))
        ]
        if not treatments:
            yield Check("nonsense", "the treatment has no text")
        elif not scenario.forum.text or (by_rule and not read):
            yield Check("nonsense", "nothing that leads to this result reads words")
        elif any(key.partition(".")[0] == "arms" for key in scenario.sweep):
            yield Check("nonsense", "the arms are swept")
        else:
            for step, keys in treatments:
                _garble(step, keys, read=read)
            yield Check("nonsense", "nonsense texts", {"arms": arms})

    def _wording(self) -> Iterator[Check]:
        swept = [key for key in self._inputs.scenario.sweep if key.partition(".")[0] == "prompts"]
        used = set() if swept else {template_of(key) for key in self._run.info["templates"]}
        sources = {name: self._inputs.prompts.sources[name] for name in REWORDED if name in used}
        changed = {name: source for name, source in sources.items() if reworded(source, 0) != source}
        if not changed:
            yield Check("wording", "no agent was given a shipped prompt")
        for number in range(WORDINGS if changed else 0):
            folder = self._run.path.resolve() / STRESS.name / "prompts" / str(number + 1)
            folder.mkdir(parents=True, exist_ok=True)
            for name, source in changed.items():
                (folder / f"{name}.j2").write_text(reworded(source, number), encoding="utf-8")
            yield Check("wording", f"wording {number + 1}", {f"prompts.{n}": str(folder / f"{n}.j2") for n in changed})

    def _seeds(self) -> Iterator[Check]:
        seeds = self._inputs.scenario.seeds
        yield Check("seeds", "fresh seeds", {"seeds": list(range(max(seeds) + 1, max(seeds) + 1 + len(seeds)))})

    def _models(self, writer: Any, stance: Any) -> Iterator[Check]:
        scenario = self._inputs.scenario
        used = {"writer": scenario.forum.text, "stance": scenario.stance != "declared"}
        for role, given in (("writer", writer), ("stance", stance)):
            if given is None:
                continue
            if not used[role]:
                raise InputError(f"--{role}: this run had no such model, so there is none to change.")
            keys = given if isinstance(given, dict) else {"name": str(given)}
            changes: dict[str, Any] = {f"roles.{role}": keys}
            if role == "stance":
                changes = {"forum.stance": given} if given == "classifier" else {**changes, "forum.stance": "model"}
            title = "stance model" if role == "stance" else role
            yield Check("model", f"the {title} {keys.get('name', 'that was named')}", changes)


def _estimates(run: Run, metric: str) -> dict[tuple[str, str], Row]:
    """Return a metric's pooled rows, by their variant and arm."""
    rows = run.scan("metrics").filter(pl.col("seed").is_null(), pl.col("group_by").is_null(), metric=metric)
    return {(row["variant"], row["arm"]): row for row in rows.drop_nulls("arm").collect().to_dicts()}


def _has_words(step: Step) -> bool:
    return bool(step.intervention.texts_in_a_prompt or (step.bots and step.bots.kind != "brigade"))


def _garble(step: Step, keys: dict[str, Any], *, read: bool) -> None:
    """Put as many words of nonsense in the place of each text. Where texts are `read`, no side is declared for them."""

    def nonsense(text: str) -> str:
        words = Random(digest(text, "nonsense")).choices(_SALAD.split(), k=len(text.split()))
        return " ".join(words).capitalize() + "."

    keys |= {name: nonsense(keys[name]) for name in ("title", "text") if keys.get(name)}
    if step.bots:
        keys |= {"texts": [*map(nonsense, step.bots.texts or [_SALAD])], "brief": None}
    if read and hasattr(step.intervention, "read"):
        keys |= {"side": None, "read": True}
