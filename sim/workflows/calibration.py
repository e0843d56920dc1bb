"""Runs a scenario's polarity instrument over a user's labelled rows."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from agents.draws import digest
from agents.instruments import Measurement
from agents.instruments.polarity import SCALES, open_instrument
from agents.models.asking import Failure
from agents.models.caller import Caller
from agents.services import Services
from sim.engine.progress import progress_bars
from sim.engine.tasks import run_to_end
from sim.metrics.calibration import Calibration, calibration
from sim.scenario.schema import Scenario
from sim.workflows.calls import OneOffJobs, run_one_off
from storage.errors import InputError
from storage.files import cache_dir
from storage.inputs.user_tables import UserRow, read_table

_TEXT, _PARENT = ("text", "reply", "comment", "body"), ("parent", "parent_text")
_LABEL = {"tone": ("label", "polarity", "sentiment"), "stance": ("label", "stance", "agreement")}

log = logging.getLogger("threadsim")


@dataclass(frozen=True)
class Labelled:
    """One of the user's rows, and the job of reading it."""

    text: str
    parent: str
    label: str

    @property
    def agent_id(self) -> str:
        """A name that stays the same when other rows change, so that the journal still serves."""
        return f"r{digest(self.text, self.parent):x}"

    async def run(self, services: Services, caller: Caller) -> Measurement | Failure:
        """Label the text."""
        return await services.polarity.measure(caller, self.text, self.parent)


def calibrate(scenario: Scenario, path: Path, most: int | None = None) -> Calibration:
    """Score the scenario's instrument on a table, or on a seeded choice of `most` of its rows."""
    settings = scenario.polarity
    rows = read_labelled(path, settings.measure)
    rows = sorted(rows, key=lambda row: digest(scenario.seeds[0], row.agent_id))[:most]
    measurements = _judged(scenario, rows) if settings.instrument == "judge" else run_to_end(_read(scenario, rows))
    given = [measured.label if isinstance(measured, Measurement) else None for measured in measurements]
    return calibration(scenario.instrument, SCALES[settings.measure], [row.label for row in rows], given)


def read_labelled(path: Path, measure: str) -> list[Labelled]:
    """Read the rows that have a text and a label, and say how many do not."""
    table = read_table(path, (*_TEXT, *_PARENT, *_LABEL[measure]))
    text, label = table.column(*_TEXT), table.column(*_LABEL[measure])
    filled = [row for row in table.rows if row[text] and row[label]]
    labels = [_label(row, label, measure) for row in filled]
    parent = table.column(*_PARENT) if measure == "stance" else None
    rows = [Labelled(row[text], row[parent], own) for row, own in zip(filled, labels, strict=True)]
    rows = [row for row in rows if row.parent or not parent]
    if not rows:
        raise InputError(f"{path} has no row in which {', '.join(filter(None, (text, parent, label)))} are filled in.")
    if lacking := len(table.rows) - len(rows):
        log.warning("Rows left out for an empty cell: %s.", f"{lacking:,}")
    return rows


def _label(row: UserRow, column: str, measure: str) -> str:
    label = row[column].lower()
    if label in SCALES[measure]:
        return label
    mends = [f" To score {other}, add --set polarity.measure={other}." for other in SCALES if label in SCALES[other]]
    raise row.error(f"{column} is {row[column]!r:.60}. Use {', '.join(SCALES[measure])}.{''.join(mends)}")


async def _read(scenario: Scenario, rows: Sequence[Labelled]) -> list[Measurement | Failure]:
    """Read with an instrument that calls no chat model, and so needs no engine."""
    instrument, nobody = open_instrument(scenario.polarity), Caller(0, "", 0, {})
    instrument.check()
    with progress_bars() as bars:
        return [await instrument.measure(nobody, row.text, row.parent) for row in bars.track(rows, description="Rows")]


def _judged(scenario: Scenario, rows: Sequence[Labelled]) -> list[Measurement | Failure]:
    async def work(one_off: OneOffJobs) -> list[Measurement | Failure]:
        return await one_off.perform(rows)

    alone = scenario.model_copy(update={"model": scenario.models["polarity"], "roles": {}})
    return run_one_off(alone, cache_dir() / "calibrate.journal", work)
