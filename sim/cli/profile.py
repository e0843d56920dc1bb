"""`threadsim profile` makes a table of what each real author has said of themselves."""

import logging
from collections import Counter
from pathlib import Path
from typing import Annotated

import polars as pl
import typer

from agents.casting.corpus import Statement, write_profile
from agents.models.asking import Failure
from sim.cli.flags import Set, Trust, refuse_to_overwrite, scenario_of, tally
from sim.engine.inputs import StudyInputs
from sim.engine.jobs import Work
from sim.engine.start import journal_of, run_one_off
from sim.simulation.plan import prepare
from storage.errors import InputError
from storage.files import register_run, replacing

log = logging.getLogger("threadsim")


def command(
    scenario: Annotated[Path, typer.Argument(help="A scenario whose agents come from a corpus.")],
    out: Annotated[Path, typer.Option(help="The CSV file to write.")] = Path("profiles.csv"),
    set_: Set = None,
    _trust: Trust = False,
) -> None:
    """Have a model sum up each real author's interests, expertise and stated opinions, for `population.profiles`.

    It makes one call for each author. The same command again resumes.

    Example: threadsim profile forum.yaml --out profiles.csv
    """
    settings = scenario_of(scenario, [*(set_ or ()), "population.profiles=null"])
    refuse_to_overwrite(out)
    inputs = StudyInputs(settings)
    prepare(inputs)
    cast = inputs.specs[0].cast if inputs.specs else None
    authors = [p.agent_id for p in cast.originals if p.source == "corpus" and p.history] if cast else []
    if not authors:
        raise InputError("Profiles are of a corpus's authors. Name a scenario with a `corpus`, whose agents write.")
    register_run(out, journal_of(out))
    jobs = [Work(agent, write_profile) for agent in authors]
    results = run_one_off(settings, journal_of(out), lambda one_off: one_off.perform(jobs), cast=cast)
    failed = Counter(result.outcome.value for result in results if isinstance(result, Failure))
    written = [result for result in results if not isinstance(result, Failure)]
    statements = [statement for kept, _ in written for statement in kept]
    if not statements:
        raise InputError(f"{settings.model.name} wrote no statement with a real quotation. Try a larger model.")
    with replacing(out) as draft:
        pl.DataFrame(statements, schema=Statement._fields, orient="row").write_csv(draft, include_bom=True)
    log.info(
        f"Wrote {len(statements):,} statements on {sum(bool(kept) for kept, _ in written):,} of {len(authors):,} "
        f"authors to {out}, of {sum(lines for _, lines in written):,} lines that the model gave. "
        "Read them, and then name the file under population.profiles."
    )
    if failed:
        log.warning("Authors without an answer: %s.", tally(failed))
