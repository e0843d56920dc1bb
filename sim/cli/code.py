"""`threadsim code`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from sim.cli.export import write_spreadsheet
from sim.cli.flags import Set, Trust, interruptible
from sim.cli.run import print_results
from sim.codes.folder import CodingFolder
from sim.codes.steps import Coding
from sim.engine.keys import calling_no_model
from sim.report import write_report
from sim.scenario.loading import load_scenario, parse_assignments
from storage.config.files import read_yaml
from storage.errors import InputError
from storage.files import register_run


def command(
    run: Annotated[Path, typer.Argument(help="A finished run's folder, or a corpus.")],
    codes: Annotated[
        Path | None, typer.Argument(help="A YAML file with a section `codes`. Default: the codes given so far.")
    ] = None,
    sample: Annotated[int | None, typer.Option(min=1, help="Write a sheet of this many comments to label.")] = None,
    sheet: Annotated[Path | None, typer.Option(help="The sheet to write. Default: sample.csv in the folder.")] = None,
    labels: Annotated[Path | None, typer.Option(help="A sheet that is filled in, to correct the results by.")] = None,
    labelled_by: Annotated[Literal["people", "model"], typer.Option(help="Who filled it in.")] = "people",
    rows: Annotated[int | None, typer.Option(min=1, help="Code only a random choice of this many comments.")] = None,
    out: Annotated[Path | None, typer.Option(help="For a corpus, the folder to write. Default: NAME-codes.")] = None,
    set_: Set = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Estimate calls, tokens and cost, and stop.")] = False,
    _trust: Trust = False,
) -> None:
    """Give your own codes to the texts of a run or a corpus, and correct them by labels. The same command resumes.

    Example: threadsim code runs/demo codes.yaml --sample 200
    """
    if sheet and not sample:
        raise InputError("--sheet names the file that --sample writes. To read one that is filled in, use --labels.")
    with interruptible("" if dry_run else "The same command goes on from here."):
        with calling_no_model(dry_run):
            coding = coding_of(CodingFolder(run, out), codes, parse_assignments(set_ or ()), rows)
        if dry_run:
            print(*coding.estimate(), "Dry run: no model was called.", sep="\n")
            return
        sheet = sheet or coding.folder.path / "sample.csv"
        if sample and sheet.exists():
            raise InputError(f"{sheet} exists, and may hold your labels. Delete it, or name another file with --sheet.")
        results = coding.carry_out(labels, labelled_by)
        if len(results.metrics):
            print_results(results.metrics.with_columns(instrument=None), "The table code_metrics")
        print(*results.notes, f"Tables and codebook: {coding.folder.path}", sep="\n")
        if sample:
            write_sample(coding, sample, sheet)


def coding_of(folder: CodingFolder, file: Path | None, overrides: Mapping[str, Any], rows: int | None) -> Coding:
    """Read a file of codes, or a whole scenario. It knows the run's claims, and starts no Ray unless asked."""
    keys = read_yaml(file) if file else {}
    if not isinstance(keys, dict) or (file and "codes" not in keys):
        raise InputError(f"{file} has no section `codes`. Put the codes under it, each on a line with its name.")
    claims = folder.run.info["scenario"].get("claims", {}) if folder.run else {}
    known = {f"claims.{name}": claim["statement"] for name, claim in claims.items() if "claims" not in keys}
    scenario = load_scenario(file or {}, {**known, **({} if "engine" in keys else {"engine.shards": 0}), **overrides})
    if not (scenario.codes or (folder.records and not file)):
        raise InputError(
            f"{file or folder.path} has no codes. Name a file that has a section such as "
            '`codes: {insult: {question: "Does it insult anyone?"}}`.'
        )
    return Coding(folder, scenario, rows, write_report)


def write_sample(coding: Coding, size: int, sheet: Path) -> None:
    """Write a sheet to label, and say how to fill it in."""
    sample = coding.sample(size)
    try:
        write_spreadsheet(sample.lazy(), sheet)
    except OSError as error:
        raise InputError(f"Cannot write {sheet}: {error}. Name another file with --sheet.") from None
    register_run(sheet)
    print(f"\n{sheet} has {len(sample):,} comments to label, in these columns:")
    for name, record in coding.records.items():
        print(f"  {name}: {record.meaning} ({', '.join(record.labels)})")
    print(f"Then run: threadsim code {coding.folder.path} --labels {sheet}")
