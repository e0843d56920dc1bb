"""The finding under each check of `threadsim stress`."""

from collections.abc import Iterator

from sim.analysis import wording
from sim.analysis.metric import Metric
from sim.analysis.stress import comparisons, left_out, verdict
from sim.report import blocks
from sim.report.blocks import Address, Block
from sim.report.reader import PageReader
from sim.report.views import results
from storage.tables import Row

HEADER = ("check", "setting", "value", "95% interval", "holds")
_MOST_COMPARISONS = 6
_CAPTION = "Lines are 95% intervals. A check holds if the effect keeps its sign, or with nonsense if it goes."


def page(reader: PageReader, _: Address) -> Iterator[Block | None]:
    """Yield the verdict, every check's estimate in one chart, and their numbers."""
    found = dict(list(comparisons(reader).items())[:_MOST_COMPARISONS])
    definition = reader.define(next(iter(found.values()))[0]["metric"])
    series = {name: [row | {"label": _short(row["setting"])} for row in rows] for name, rows in found.items()}
    for rows in series.values():  # A long chart is cut off, and the assumed keys are the many.
        rows.sort(key=lambda row: row["check"] == "assumed")
    yield blocks.title("Stress")
    yield blocks.text("Exploratory. " * reader.exploratory + verdict(reader), style="lead")
    yield from (blocks.text(reason, style="note") for reason in left_out(reader))
    yield results.side_by_side(reader, definition.title, series, definition, _CAPTION)
    for name, rows in found.items():
        yield blocks.section(name, [blocks.table(HEADER, (cells(row, definition) for row in rows), HEADER[2:4])])


def cells(row: Row, definition: Metric) -> list[str]:
    """Write one estimate under `HEADER`."""
    value = wording.cell(row["value"], definition.unit, signed=True)
    held = "" if row["holds"] is None else "yes" if row["holds"] else "no"
    return [row["check"], _short(row["setting"]), value, wording.span(row, definition.unit), held]


def _short(setting: str) -> str:
    return setting.removeprefix("forum.").removeprefix("persuasion.").removeprefix("claims.")
