"""Takes a scenario to a finished run folder."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from sim.engine.interrupts import sigterm_interrupts
from sim.simulation.execution import Execution
from sim.simulation.finishing import reported
from sim.simulation.order import Folder, RunOrder, ScenarioSource
from storage.run import Run, load_run

log = logging.getLogger("threadsim")


def simulate(
    scenario: ScenarioSource,
    *,
    out: Folder | None = None,
    overrides: Mapping[str, Any] | None = None,
    replay: bool = False,
    reuse: Folder | Sequence[Folder] = (),
) -> Run:
    """Run a scenario, or resume it, and return the finished run. It also works inside a notebook.

    Args:
        scenario: A YAML file, its keys as a mapping, or a run folder, which holds its own scenario.
        out: The run folder. By default `runs/` and the file's name.
        overrides: New values by dotted key, such as `{"forum.ticks": 12}`.
        replay: Take every answer from the journal, and fail if one is missing or a table comes out differently.
        reuse: Earlier runs, as with `--from`. Their answers are taken wherever they fit, and they are left untouched.

    Raises:
        InputError: The scenario cannot be run, or `out` holds a run of another.
        RunStoppedError: The run stopped early. The same call resumes it.
    """
    order = RunOrder.of(scenario, out, overrides, replay=replay, reuse=reuse)
    execution = Execution(order)
    if execution.done_already and not replay:
        log.info("This run is finished already.")
        return load_run(order.path) if (order.path / "report.html").exists() else reported(order.path)
    with sigterm_interrupts(), execution.opened():
        return execution.finish()
