"""Writes a package as one zip archive."""

import zipfile
from pathlib import Path

from crawlers.traces import files_quoting
from sim.runtime.inputs import inputs_of
from sim.scenario.loading import read_keys
from sim.simulation.order import describe, template_of
from sim.simulation.package.inputs import PackedInputs, copy
from sim.simulation.package.readme import privacy_note, readme
from sim.simulation.reuse import borrow, inputs_as_run
from storage.errors import InputError
from storage.files import files_under, register_run, replacing, write_manifest
from storage.run import Run, load_run
from storage.run_folder import JOURNAL, MANIFEST, SCENARIO, held
from storage.scratch import scratch_folder

_OF_THE_RUN = ("codebook.md", "report.html")


def write_package(folder: Path, archive: Path, *, with_corpus: bool) -> str:
    """Pack a finished run, and return a note on which of the package's files quote people.

    Raises:
        InputError: The run is unfinished or damaged, its inputs have changed, or the archive's place is taken.
    """
    run = load_run(folder)
    inputs = inputs_as_run(run)
    if not run.finished:
        raise InputError(f"{folder} is not finished. Finish it with `threadsim run {folder}`.")
    if archive.suffix != ".zip" or (archive.exists() and not zipfile.is_zipfile(archive)):
        raise InputError(f"{archive} is no zip archive. Name a file that ends in .zip with --out.")
    archive.parent.mkdir(parents=True, exist_ok=True)
    with held(folder), scratch_folder(archive.parent, ".packing-") as scratch:
        (packed := PackedInputs(scratch / archive.stem, with_corpus)).folder.mkdir()
        packed.write(read_keys(folder), inputs, {template_of(key) for key in run.info["templates"]})
        _copy_run(run, packed)
        files = files_under(packed.folder)
        found = {file for _, corpus in packed.corpora.values() for file in files_quoting(corpus, files)}
        quoting = [file.relative_to(packed.folder).as_posix() for file in sorted(found)]
        (packed.folder / "README.md").write_text(readme(run, packed, quoting), encoding="utf-8")
        with replacing(archive) as partial, zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED) as zipped:
            for file in files_under(packed.folder):
                zipped.write(file, file.relative_to(scratch))
        register_run(archive)
        return privacy_note(packed, quoting)


def _copy_run(run: Run, packed: PackedInputs) -> None:
    """Copy the run's own files, with a description that names the package's inputs and no folder of this machine."""
    (target := packed.folder / "run").mkdir()
    for table in run.tables:
        run.scan(table)  # A damaged one is named.
    for file in run.path.glob("[!.]*"):
        if file.suffix in (".parquet", ".jsonl") or file.name in _OF_THE_RUN:
            copy(file, target / file.name)
    borrow([run], target / JOURNAL)
    info = dict(run.info)
    if packed.with_corpus:
        info["identity"] = describe(inputs_of(read_keys(packed.folder / SCENARIO).variants()))["identity"]
    write_manifest(target / MANIFEST, packed.renamed(info))
