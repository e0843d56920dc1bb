"""Scores an instrument against labelled texts, or learns one from them."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import polars as pl
from sklearn.metrics import roc_auc_score

from agents.draws import digest
from agents.instruments import Measurement, fitted
from agents.instruments.codes import is_yes_or_no, label_among, labels_in
from agents.instruments.polarity import SCALES, Polarity
from agents.models.asking import Failure
from agents.models.caller import Caller
from agents.services import Services
from agents.settings.instruments import YES, CodeSettings, EmbeddingSettings
from sim.codes.folder import CodingFolder
from sim.codes.measuring import Measurer
from sim.codes.metrics import ITEM
from sim.engine.settings import SharedKeys
from sim.engine.start import run_one_off
from sim.engine.tasks import progress_bars, run_to_end
from storage.errors import InputError, suggest
from storage.files import cache_dir
from storage.inputs.user_tables import NO_ANSWER, UserRow, read_table

_LABEL = {"tone": ("label", "polarity", "sentiment"), "stance": ("label", "stance", "agreement")}
_ANY_LABEL = ("label", "polarity", "sentiment", "stance", "agreement")
_TEXT, _PARENT = ("text", "reply", "comment", "body"), ("parent", "parent_text", "thread")

log = logging.getLogger("threadsim")


@dataclass(frozen=True)
class Calibration:
    """An instrument's scores. A row that it gave no label counts as a miss."""

    instrument: str
    n: int
    unlabelled: int
    macro_f1: float
    accuracy: float
    f1: dict[str, float]
    """For each label that is true of a row, or was given to one."""
    confusion: dict[str, dict[str, int]]
    """Counts by the true label, and then by the instrument's."""
    kappa: float | None = None
    """Cohen's kappa: agreement beyond chance. None if chance alone would give full agreement."""
    auc: float | None = None
    """For yes or no: how often a row with `yes` has a higher score than one with `no`."""


def calibration(
    instrument: str,
    scale: Sequence[str],
    true: Sequence[str],
    given: Sequence[str | None],
    scores: Sequence[float] | None = None,
) -> Calibration:
    """Compare the labels that an instrument gave with the true ones. `scores` are its chances of `yes`."""
    pairs = Counter(zip(true, given, strict=True))
    either = Counter((*true, *given))
    f1 = {label: 2 * pairs[label, label] / either[label] for label in scale if either[label]}
    accuracy = sum(pairs[label, label] for label in scale) / len(true)
    confusion = {one: {other: pairs[one, other] for other in scale} for one in scale}
    chance = sum(true.count(label) * given.count(label) for label in scale) / len(true) ** 2
    kappa = (accuracy - chance) / (1 - chance) if chance < 1 else None
    auc = float(roc_auc_score([label == YES for label in true], scores)) if scores and len(set(true)) == 2 else None
    return Calibration(instrument, len(true), either[None], fmean(f1.values()), accuracy, f1, confusion, kappa, auc)


@dataclass(frozen=True)
class Labelled:
    """A text, what it answers and its known label, and the job of reading its polarity."""

    text: str
    parent: str
    label: str

    @property
    def agent_id(self) -> str:
        """A name that stays the same when other rows change, so that the journal still serves."""
        return f"r{digest(self.text, self.parent):x}"

    async def run(self, services: Services, caller: Caller) -> Measurement | Failure:
        return await services.polarity.measure(caller, self.text, self.parent)


def calibrate(
    scenario: SharedKeys, path: Path, most: int | None = None, *, code: str | None = None, column: str | None = None
) -> Calibration:
    """Score the polarity instrument, or a code, on a table or on a seeded choice of `most` of its rows."""
    settings = scenario.polarity
    if not code and settings.instrument == "fitted":  # As a code it may have any labels.
        code = "label"
        scenario = scenario.model_copy(update={"codes": {code: CodeSettings(fitted=Path(str(settings.name)))}})
    if code:
        return _calibrate_code(scenario, code, path, most, column)
    scale, names = SCALES[settings.measure], [column] if column else _LABEL[settings.measure]
    rows = _chosen(scenario, _read_labelled(path, names, scale, needs_parent=settings.measure == "stance"), most)
    if settings.instrument == "judge":
        alone = scenario.model_copy(update={"model": scenario.models["polarity"], "roles": {}})
        found = run_one_off(alone, cache_dir() / "calibrate.journal", lambda one_off: one_off.perform(rows))
    else:
        found = run_to_end(_read(scenario, rows))
    given = [measured.label if isinstance(measured, Measurement) else None for measured in found]
    return calibration(scenario.instrument, scale, [row.label for row in rows], given)


def fit(
    scenario: SharedKeys,
    path: Path,
    out: Path,
    most: int | None = None,
    *,
    code: str | None = None,
    column: str | None = None,
) -> Calibration:
    """Learn an instrument from a table or a coded folder, write it, and score it on rows that it did not learn from."""
    if not out.parent.is_dir():
        raise InputError(f"--fit: there is no folder {out.parent} to write {out.name} into.")
    try:
        if out.exists():
            fitted.Regression.read(out)
    except InputError:
        raise InputError(f"--fit names the file to write, and {out} holds something else. Name a new one.") from None
    scale, names = SCALES[scenario.polarity.measure], [column] if column else [code or "label", *_ANY_LABEL]
    coded = path.is_dir()
    rows = _coded_rows(CodingFolder(path), code) if coded else _read_labelled(path, names, scale, any_label=True)
    # A text that stood twice would be tested on what was learned from itself.
    rows = _chosen(scenario, list({(row.text, row.label): row for row in rows}.values()), most)
    true = [row.label for row in rows]
    fitted.check_learnable(true, str(path))
    in_order, own = labels_in(true, scale), scenario.embeddings
    labels = list(in_order) if set(in_order) == set(true) else sorted(set(true))
    embeddings = own.name if own.provider == "local" else EmbeddingSettings().name
    with progress_bars() as bars:
        texts = bars.track([row.text for row in rows], description="Rows")
        regression, unseen = run_to_end(fitted.learn(texts, true, labels, embeddings))
    scores = unseen[:, labels.index(YES)].tolist() if is_yes_or_no(labels) else None
    found = calibration(f"fitted {out.name}", labels, true, [labels[place] for place in unseen.argmax(axis=1)], scores)
    regression.write(out, rows=found.n, macro_f1=round(found.macro_f1, 3))
    return found


def _calibrate_code(scenario: SharedKeys, code: str, path: Path, most: int | None, column: str | None) -> Calibration:
    if code not in scenario.codes:
        hint = suggest(code, scenario.codes) if scenario.codes else "Name the file of your codes with --scenario."
        raise InputError(f"--code: there is no code '{code}'. {hint}")
    measurer = Measurer(scenario, code, cache_dir() / "calibrate")
    labels = measurer.coder.labels
    rows = _chosen(scenario, _read_labelled(path, [column] if column else [code, *_ANY_LABEL], labels), most)
    found = measurer.measure((row.text, row.parent) for row in rows)
    scores = [measured.score if measured else 0.5 for measured in found] if is_yes_or_no(labels) else None
    given = [measured.label if measured else None for measured in found]
    return calibration(measurer.coder.title, labels, [row.label for row in rows], given, scores)


def _chosen(scenario: SharedKeys, rows: Sequence[Labelled], most: int | None) -> list[Labelled]:
    return sorted(rows, key=lambda row: digest(scenario.seeds[0], row.agent_id))[:most]


async def _read(scenario: SharedKeys, rows: Sequence[Labelled]) -> list[Measurement | Failure]:
    """Read with an instrument that calls no chat model, and so needs no engine."""
    instrument, nobody = Polarity(scenario.polarity), Caller(0, "", 0, {})
    instrument.check()
    with progress_bars() as bars:
        return [await instrument.measure(nobody, row.text, row.parent) for row in bars.track(rows, description="Rows")]


def _read_labelled(
    path: Path, names: Sequence[str], scale: Sequence[str], *, any_label: bool = False, needs_parent: bool = False
) -> list[Labelled]:
    """Read the rows that have a text and a label, and say how many do not.

    The column of labels has one of `names`, unless the table has only two. With `any_label`, a row may have one that
    is not on the `scale`, and 1, 0 and -1 stand for those that are.
    """
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a table of labels, or add --fit to learn from a run's codes.")
    table = read_table(path, (*_TEXT, *_PARENT, *names))
    text = table.column(*_TEXT)
    others = [column for column in table.columns if column != text]
    label = others[0] if len(others) == 1 and len(names) > 1 else table.column(*dict.fromkeys(names))
    empty = NO_ANSWER - {own.lower() for own in scale if not any_label}
    filled = [row for row in table.rows if row[text] and row[label].lower() not in empty]
    labels = labels_in([row[label] for row in filled], scale) if any_label else scale
    known = [_label(row, label, labels) for row in filled]
    parent = table.column(*_PARENT) if needs_parent else table.find(*_PARENT)
    rows = [Labelled(row[text], row[parent], own) for row, own in zip(filled, known, strict=True)]
    rows = [row for row in rows if row.parent or not needs_parent]
    if not rows:
        needed = (text, parent or "", label) if needs_parent else (text, label)
        raise InputError(f"{path} has no row in which {', '.join(needed)} are filled in.")
    if lacking := len(table.rows) - len(rows):
        log.warning("Rows left out for an empty cell: %s.", f"{lacking:,}")
    return rows


def _coded_rows(folder: CodingFolder, code: str | None) -> list[Labelled]:
    """Return the texts to which one of a folder's codes gave a label. With only one code, it need not be named."""
    records = folder.records
    if not records:
        raise InputError(f"{folder.path} has no codes to learn from. Give it some with `threadsim code`.")
    if (name := code or (next(iter(records)) if len(records) == 1 else "")) not in records:
        raise InputError(f"--code should name the code to learn. {suggest(name, records)}")
    log.warning("These rows are model-labelled, by %s. The scores say how well it is copied.", records[name].instrument)
    coded = folder.codes().filter(pl.col("label").is_not_null(), code=name)
    rows = coded.join(folder.texts, on=ITEM, nulls_equal=True, maintain_order="left")
    return [Labelled(text, "", label) for text, label in rows.select("text", "label").iter_rows()]


def _label(row: UserRow, column: str, labels: Sequence[str]) -> str:
    if label := label_among(row[column], labels):
        return label
    typed = row[column].lower()
    mends = [f"To score {other}, add --set polarity.measure={other}." for other in SCALES if typed in SCALES[other]]
    mend = mends[0] if mends and labels in SCALES.values() else "For labels of your own, add --code or --fit."
    raise row.error(f"{column} is {row[column]!r:.60}. Use {', '.join(labels)}. {mend}")
