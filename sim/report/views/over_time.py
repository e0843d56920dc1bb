"""Each measure over time."""

from collections.abc import Iterator

from sim.report import blocks
from sim.report.blocks import Address, Block
from sim.report.estimates import Estimates, all_metrics
from sim.report.reader import RunReader
from sim.report.views.results import course

_IN_VIEW = 6


def exists(reader: RunReader) -> bool:
    """Say whether the run has a measure over time."""
    return len(all_metrics(reader).filter(group_by="tick").head(1).collect()) > 0


def page(reader: RunReader, _: Address) -> Iterator[Block | None]:
    """Yield the charts, each main measure beside its difference, and the others folded away."""
    estimates = Estimates(reader)
    metrics = estimates.broken_down("tick")
    paired = (name for metric in metrics for name in (metric.removeprefix("diff_"), metric) if name in metrics)
    charts = [course(estimates, metric, "tick") for metric in dict.fromkeys(paired)]
    yield blocks.title("Over time")
    yield blocks.aside(
        "A tick is a step of simulated time. A line is the mean over seeds, and a band its 95% interval."
    )
    yield blocks.columns(charts[:_IN_VIEW], "wide")
    yield blocks.section("More measures", [blocks.columns(charts[_IN_VIEW:], "wide")], "folded")
