"""Runs a finding again under each doubt that a reviewer would raise. Each check is a run in the folder `stress/`."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from typing import Any

import polars as pl

from agents.draws import digest
from agents.prompts import REWORDED, WORDINGS, reworded
from sim.analysis.reader import RunReader
from sim.analysis.stress import OWN, holds
from sim.codes.folder import HEADING
from sim.forum.assumptions import assumed_keys
from sim.forum.interventions import Step
from sim.scenario.metrics import define
from sim.simulation.dry_run import estimate, totals
from sim.simulation.execution import simulate
from sim.simulation.request import inputs_as_run, template_of
from storage.errors import InputError
from storage.files import replacing
from storage.run import Run, load_run
from storage.run_folder import JOURNAL, RunFolder, held
from storage.schemas.run import STRESS
from storage.tables import Row, codebook

CHECKS = ("assumed", "nonsense", "wording", "seeds", "model")
_SALAD = "velvet although spoon orbit nine whistles beneath purple hinge slowly ladder of marmalade if gravel"


@dataclass(frozen=True)
class Check:
    """One change to the scenario. Without any, the check does not apply, and `setting` says why."""

    name: str
    setting: str
    changes: Mapping[str, Any] = field(default_factory=dict)


class Stress:
    """The checks of one finished run. `overrides` hold for all of them, and may shape no result."""

    def __init__(self, folder: Path, overrides: Mapping[str, Any]) -> None:
        self._run = run = load_run(folder)
        if not run.finished:
            raise InputError(f"{folder} is not finished. Finish it with `threadsim run {folder}`.")
        self._overrides = overrides
        self._inputs = next(iter(inputs_as_run(run, overrides).values()))
        self._reader = reader = RunReader(run, define)
        measured = set(run.scan("metrics").select("metric").collect()["metric"])
        self.metric = next((metric for metric in reader.headline if metric in measured), "")
        if reader.study != "forum" or define(self.metric, "forum").kind == "level" or not _estimates(run, self.metric):
            raise InputError(
                f"{folder} has no effect to stress. That needs a forum with two arms or with `lots`, whose first "
                "result is a difference between them."
            )

    def checks(self, names: Sequence[str], writer: Any = None, stance: Any = None) -> list[Check]:
        """Return the checks of some kinds. `writer` and `stance` are a model's name or its keys."""
        kinds = (self._assumed(), self._nonsense(), self._wording(), self._seeds(), self._models(writer, stance))
        return [check for name, found in zip(CHECKS, kinds, strict=True) if name in names for check in found]

    def cost(self, checks: Sequence[Check]) -> pl.DataFrame | None:
        """Rehearse the checks, with answers as long as the run's own; None for a run that calls no model."""
        if not self._reader.has("calls"):
            return None
        tokens = self._run.scan("calls").select(pl.mean("completion_tokens").fill_null(1).ceil()).collect().item()
        costs = []
        for check in (check for check in checks if check.changes):
            begun = [self._folder(check)] if (self._folder(check) / JOURNAL).exists() else []
            found = estimate(self._run.path, self._keys(check), max(1, int(tokens)), [self._run.path, *begun])
            costs.append(found.usage.with_columns(purpose=pl.lit(check.name)))
        return pl.concat(costs).group_by("model", "purpose", maintain_order=True).agg(totals()) if costs else None

    def perform(self, check: Check) -> None:
        """Run a check, or resume it, and put its estimates in the table."""
        own, labels = _estimates(self._run, self.metric), {"check": check.name, "setting": check.setting}
        rows: list[Row] = [labels]
        if check.changes:
            again = simulate(self._run.path, out=self._folder(check), overrides=self._keys(check), reuse=self._run.path)
            found = _estimates(again, self.metric)
            rows = [found.get(key, row | dict.fromkeys(("value", "low", "high"))) for key, row in own.items()]
            rows = [
                row | labels | {"holds": holds(check.name, row, first)}
                for row, first in zip(rows, own.values(), strict=True)
            ]
        self._record([row | {"check": OWN, "setting": "as run"} for row in own.values()] + rows)

    def _keys(self, check: Check) -> dict[str, Any]:
        return {**self._overrides, **check.changes}

    def _folder(self, check: Check) -> Path:
        return self._run.path / STRESS.name / re.sub(r"[^\w.=]+", "-", f"{check.name} {check.setting}")[:200]

    def _record(self, rows: list[Row]) -> None:
        with held(self._run.path):
            folder, page = RunFolder(self._run.path), self._run.path / "codebook.md"
            tables = folder.manifest["tables"]
            earlier = load_run(folder.path)[STRESS.name] if STRESS.name in tables else STRESS.frame()
            table = pl.concat([earlier, STRESS.frame(rows)])
            table = table.unique(["check", "setting", "variant", "arm"], keep="last", maintain_order=True)
            order = pl.col("check").cast(pl.Enum([OWN, *CHECKS]))
            folder.write_tables({STRESS: table.sort(order, maintain_order=True).lazy()})
            if STRESS.name not in tables:
                before, *added = (page.read_text("utf-8") if page.is_file() else "").partition(HEADING)
                with replacing(page) as scratch:
                    scratch.write_text("".join([before, codebook([STRESS]).partition("\n")[2], *added]), "utf-8")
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
        for role, given, used in (
            ("writer", writer, scenario.forum.text),
            ("stance", stance, scenario.stance != "declared"),
        ):
            if given is None:
                continue
            if not used:
                raise InputError(f"--{role}: this run had no such model, so there is none to change.")
            keys = given if isinstance(given, dict) else {"name": str(given)}
            changes: dict[str, Any] = {f"roles.{role}": keys}
            if role == "stance":
                changes = {"forum.stance": given} if given == "classifier" else {**changes, "forum.stance": "model"}
            yield Check(
                "model", f"the {role} {'model ' * (role == 'stance')}{keys.get('name', 'that was named')}", changes
            )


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
