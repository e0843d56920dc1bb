"""Scores an instrument on labelled rows, or learns one from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from agents.draws import digest
from agents.instruments import Measurement, fitted
from agents.instruments.codes import is_yes_or_no
from agents.instruments.codes.labels import labels_in
from agents.instruments.polarity import SCALES, open_instrument
from agents.models.asking import Failure
from agents.models.caller import Caller
from agents.services import Services
from agents.settings.codes import YES, CodeSettings
from sim.engine.progress import progress_bars
from sim.engine.tasks import run_to_end
from sim.metrics.calibration import Calibration, calibration
from sim.scenario.schema import Scenario
from sim.workflows.calls import OneOffJobs, run_one_off
from sim.workflows.coding.folder import CodingFolder
from sim.workflows.coding.measuring import Measurer
from sim.workflows.labelled import Labelled, coded_rows, read_labelled
from storage.errors import InputError, suggest
from storage.files import cache_dir

_LABEL = {"tone": ("label", "polarity", "sentiment"), "stance": ("label", "stance", "agreement")}
_ANY_LABEL = ("label", "polarity", "sentiment", "stance", "agreement")


@dataclass(frozen=True)
class _ReadPolarity:
    row: Labelled

    @property
    def agent_id(self) -> str:
        return self.row.name

    async def run(self, services: Services, caller: Caller) -> Measurement | Failure:
        return await services.polarity.measure(caller, self.row.text, self.row.parent)


def calibrate(
    scenario: Scenario, path: Path, most: int | None = None, *, code: str | None = None, column: str | None = None
) -> Calibration:
    """Score the polarity instrument, or a code, on a table or on a seeded choice of `most` of its rows."""
    settings = scenario.polarity
    if code:
        return _calibrate_code(scenario, code, path, most, column)
    if settings.instrument == "fitted":  # As a code it may have any labels.
        as_code = scenario.model_copy(update={"codes": {"label": CodeSettings(fitted=Path(str(settings.name)))}})
        return _calibrate_code(as_code, "label", path, most, column)
    scale, names = SCALES[settings.measure], [column] if column else _LABEL[settings.measure]
    rows = _chosen(scenario, read_labelled(path, names, scale, needs_parent=settings.measure == "stance"), most)
    measurements = _judged(scenario, rows) if settings.instrument == "judge" else run_to_end(_read(scenario, rows))
    given = [measured.label if isinstance(measured, Measurement) else None for measured in measurements]
    return calibration(scenario.instrument, scale, [row.label for row in rows], given)


def fit(
    scenario: Scenario,
    path: Path,
    out: Path,
    most: int | None = None,
    *,
    code: str | None = None,
    column: str | None = None,
) -> Calibration:
    """Learn an instrument from a table or a coded folder, write it, and score it on rows that it did not learn from."""
    from agents.instruments.learning import check_learnable, learn

    _check_destination(out)
    scale, names = SCALES[scenario.polarity.measure], [column] if column else [code or "label", *_ANY_LABEL]
    rows = coded_rows(CodingFolder(path), code) if path.is_dir() else read_labelled(path, names, None, scale=scale)
    # A text that stood twice would be tested on what was learned from itself.
    rows = _chosen(scenario, list({(row.text, row.label): row for row in rows}.values()), most)
    true = [row.label for row in rows]
    check_learnable(true, str(path))
    labels, own = _in_order(true, scale), scenario.embeddings
    embeddings = own.name if own.provider == "local" and "name" in own.model_fields_set else fitted.EMBEDDINGS
    with progress_bars() as bars:
        texts = bars.track([row.text for row in rows], description="Rows")
        regression, unseen = run_to_end(learn(texts, true, labels, embeddings))
    scores = unseen[:, labels.index(YES)].tolist() if is_yes_or_no(labels) else None
    found = calibration(f"fitted {out.name}", labels, true, [labels[place] for place in unseen.argmax(axis=1)], scores)
    regression.write(out, rows=found.n, macro_f1=round(found.macro_f1, 3))
    return found


def _in_order(true: Sequence[str], scale: Sequence[str]) -> list[str]:
    known = labels_in(true, scale)
    return list(known) if set(known) == set(true) else sorted(set(true))


def _check_destination(out: Path) -> None:
    if not out.parent.is_dir():
        raise InputError(f"--fit: there is no folder {out.parent} to write {out.name} into.")
    try:
        if out.exists():
            fitted.Regression.read(out)
    except InputError:
        raise InputError(f"--fit names the file to write, and {out} holds something else. Name a new one.") from None


def _calibrate_code(scenario: Scenario, code: str, path: Path, most: int | None, column: str | None) -> Calibration:
    if code not in scenario.codes:
        hint = suggest(code, scenario.codes) if scenario.codes else "Name the file of your codes with --scenario."
        raise InputError(f"--code: there is no code '{code}'. {hint}")
    measurer = Measurer(scenario, code, cache_dir() / "calibrate")
    labels = measurer.coder.labels
    rows = _chosen(scenario, read_labelled(path, [column] if column else [code, *_ANY_LABEL], labels), most)
    found = measurer.measure((row.text, row.parent) for row in rows)
    scores = [measured.score if measured else 0.5 for measured in found] if is_yes_or_no(labels) else None
    given = [measured.label if measured else None for measured in found]
    return calibration(measurer.coder.title, labels, [row.label for row in rows], given, scores)


def _chosen(scenario: Scenario, rows: Sequence[Labelled], most: int | None) -> list[Labelled]:
    return sorted(rows, key=lambda row: digest(scenario.seeds[0], row.name))[:most]


async def _read(scenario: Scenario, rows: Sequence[Labelled]) -> list[Measurement | Failure]:
    """Read with an instrument that calls no chat model, and so needs no engine."""
    instrument, nobody = open_instrument(scenario.polarity), Caller(0, "", 0, {})
    instrument.check()
    with progress_bars() as bars:
        return [await instrument.measure(nobody, row.text, row.parent) for row in bars.track(rows, description="Rows")]


def _judged(scenario: Scenario, rows: Sequence[Labelled]) -> list[Measurement | Failure]:
    async def work(one_off: OneOffJobs) -> list[Measurement | Failure]:
        return await one_off.perform([_ReadPolarity(row) for row in rows])

    alone = scenario.model_copy(update={"model": scenario.models["polarity"], "roles": {}})
    return run_one_off(alone, cache_dir() / "calibrate.journal", work)
