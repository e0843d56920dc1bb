"""Takes a scenario to a finished run folder."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from sim.engine.interrupts import sigterm_interrupts
from sim.runtime.inputs import inputs_of
from sim.scenario.keys import calling_no_model
from sim.scenario.trust import trusting
from sim.simulation.execution import Execution
from sim.simulation.finishing import check_same_tables, reported
from sim.simulation.order import Folder, RunOrder, ScenarioSource, changes, describe, same_experiment
from sim.simulation.reuse import earlier_runs
from storage.errors import InputError
from storage.run import Run, load_run

log = logging.getLogger("threadsim")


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
    order = RunOrder.of(scenario, out, overrides, replay=replay, reuse=reuse)
    with trusting(trust), calling_no_model(replay):
        execution = Execution(order)
        if execution.done_already and not replay:
            log.info("This run is finished already.")
            return load_run(order.path) if (order.path / "report.html").exists() else reported(order.path)
        original = _original_of(order) if replay else None
        with sigterm_interrupts(), execution.opened():
            replayed_before = execution.folder.finished
            run = execution.finish()
    if original and original.path != order.path and replayed_before:  # So far it has been compared with itself.
        check_same_tables({table: run.scan(table) for table in run.tables}, original.path)
    return run


def _original_of(order: RunOrder) -> Run:
    """Return the finished run that a replay must equal, and refuse a replay that would have none."""
    runs = earlier_runs(order.reuse) or [load_run(order.path)]
    if not (finished := [run for run in runs if run.finished]):
        raise InputError(f"Cannot replay: {runs[0].path} is not finished, so it has no tables to compare. Resume it.")
    now = describe(inputs_of(order.keys.variants()))
    if same := [run for run in finished if same_experiment(run.info, now)]:
        return same[0]
    raise InputError(
        f"Cannot replay: {finished[0].path} was made from other inputs: {'; '.join(changes(finished[0].info, now))}. "
        "Restore them. For a new run from its answers, leave out --replay."
    )
