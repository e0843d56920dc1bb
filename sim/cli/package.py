"""`threadsim package` packs a finished run as one zip archive, from which anyone can make its tables again."""

import json
import re
import shutil
import sys
import zipfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import typer

from crawlers.forget import files_quoting
from sim.analysis.reader import finished_run
from sim.cli.flags import Trust, interruptible
from sim.engine.inputs import StudyInputs, inputs_of
from sim.engine.plugins import Plugins
from sim.report.prose import appendix, methods
from sim.report.reader import PageReader
from sim.scenario.loading import ScenarioKeys, as_yaml, read_keys, texts_in, with_paths
from sim.scenario.schema import Scenario
from sim.simulation.plan import borrow, describe, inputs_as_run, template_of
from storage.corpus import Corpus, is_corpus, write_corpus
from storage.errors import InputError
from storage.files import content_hash, files_under, register_run, replacing, scratch_folder, write_manifest
from storage.run import Run
from storage.run_folder import JOURNAL, MANIFEST, SCENARIO, held

_NOT_THE_USERS = {"sim", "agents", "crawlers", "storage", "__main__", "__mp_main__", *sys.stdlib_module_names}
_LIBRARY_FOLDERS = {"site-packages", "dist-packages", f"python3.{sys.version_info.minor}"}
_OF_THE_RUN = ("codebook.md", "report.html")
COMMAND = "threadsim run scenario.yaml --from run --replay --out again"

_PAGE = """# {name}

This is a simulation that was run with Threadsim {version}, with all that is needed to make its tables again.
Open `run/report.html` for the results, and `run/codebook.md` for the meaning of each column.

## Make the tables again

Install Threadsim {version}{extra}, and run this in the folder of this page{first}:

```sh
{command}
```

No language model is called, and no server or key is needed: every answer is in `run/journal.sqlite`. The new tables
are written to `again/`, and compared with those in `run/`. Vocabularies and small local models that the scenario
uses for embeddings or labels are downloaded on first use.
{plugins}
## What is here

| Place | What it holds |
|---|---|
| `scenario.yaml` | The experiment |
| `methods.md` | The methods, and an appendix by the ODD protocol and the GUIDE-LLM checklist |
| `inputs/` | The files that it names, each under its key |
| `templates/` | The prompt templates that the run used |
| `run/` | The tables, the report, the model's answers, and `run.json` |

It was run with {versions}.
"""
_PLUGINS = "\nThe command runs the Python files in `inputs/plugins*`. Read them first, and then add `--trust`.\n"


def command(
    run: Annotated[Path, typer.Argument(help="A finished run's folder.")],
    out: Annotated[Path | None, typer.Option(help="The zip archive to write. Default: beside the run.")] = None,
    with_corpus: Annotated[
        bool, typer.Option("--with-corpus", help="Include the corpus, which is other people's text.")
    ] = False,
    _trust: Trust = False,
) -> None:
    """Pack a run for a journal: its scenario, inputs, answers and tables, and a command that replays it.

    Example: threadsim package runs/demo --out replication.zip
    """
    archive = out or Path(f"{run if run.name not in ('', '..') else run.resolve()}.zip")
    with interruptible("No package was written."):
        note = write_package(run, archive, with_corpus=with_corpus)
    print(f"Wrote {archive} ({archive.stat().st_size / 1e6:,.1f} MB). Unpacked, it makes its tables again with:")
    print(f"  {COMMAND}\n{note}")


def write_package(folder: Path, archive: Path, *, with_corpus: bool) -> str:
    """Pack a finished run, and return a note on which of the package's files quote people."""
    run = finished_run(folder)
    inputs = inputs_as_run(run)
    if archive.suffix != ".zip" or (archive.exists() and not zipfile.is_zipfile(archive)):
        raise InputError(f"{archive} is no zip archive. Name a file that ends in .zip with --out.")
    archive.parent.mkdir(parents=True, exist_ok=True)
    with held(folder), scratch_folder(archive.parent, ".packing-") as scratch:
        (packed := PackedInputs(scratch / archive.stem, with_corpus)).folder.mkdir()
        packed.write(read_keys(folder), inputs, {template_of(key) for key in run.info["templates"]})
        _copy_run(run, packed)
        (packed.folder / "methods.md").write_text(methods_markdown(run), encoding="utf-8")
        files = files_under(packed.folder)
        found = {file for _, corpus in packed.corpora.values() for file in files_quoting(corpus, files)}
        quoting = [file.relative_to(packed.folder).as_posix() for file in sorted(found)]
        (packed.folder / "README.md").write_text(_readme(run, packed, quoting), encoding="utf-8")
        with replacing(archive) as partial, zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED) as zipped:
            for file in files_under(packed.folder):
                zipped.write(file, file.relative_to(scratch))
        register_run(archive)
        return _privacy_note(packed, quoting)


def methods_markdown(run: Run) -> str:
    """Return a run's methods and their appendix as one page."""
    reader = PageReader(run)
    parts = ["# Methods", *methods(reader), "# Appendix"]
    for section, items in appendix(reader).items():
        parts += [f"## {section}", *(f"**{heading}.** {text}" for heading, text in items.items())]
    return "\n\n".join(parts) + "\n"


@dataclass
class PackedInputs:
    """The inputs of one package, as far as they have been copied into its folder."""

    folder: Path
    with_corpus: bool
    corpora: dict[str, tuple[tuple[Path, ...], Corpus]] = field(default_factory=dict)
    """By its place in the package, each corpus with the files that it came from."""
    places: dict[Path, str] = field(default_factory=dict)

    def write(
        self, keys: ScenarioKeys, inputs: Mapping[str, StudyInputs[Scenario]], templates: Collection[str]
    ) -> None:
        """Copy the inputs and the templates that were used, and write the scenario."""
        for own in (own for own in inputs.values() if own.scenario.corpus):
            self._add_corpus(own)
        data = with_paths(keys, self._place_of)
        if "corpus" in data:
            data["corpus"] = _as_one(data["corpus"])
        if "corpus" in data.get("sweep", {}):
            data["sweep"]["corpus"] = [*map(_as_one, data["sweep"]["corpus"])]
        first = next(iter(inputs.values()))
        shipped = {name: f"templates/{name}.j2" for name in sorted(set(templates) - first.scenario.prompts.keys())}
        for name, place in shipped.items():
            (self.folder / place).parent.mkdir(exist_ok=True)
            (self.folder / place).write_text(first.prompts.sources[name], encoding="utf-8")
        data["prompts"] = shipped | (data.get("prompts") or {})
        data.pop("engine", None)
        (self.folder / SCENARIO).write_text(as_yaml(data), encoding="utf-8")

    def _add_corpus(self, inputs: StudyInputs[Scenario]) -> None:
        paths = inputs.scenario.corpus
        if paths[0] in self.places:
            return
        place = f"corpus-{len(self.corpora) + 1}" if self.corpora else "corpus"
        self.corpora[place] = (paths, inputs.corpus)
        self.places |= dict.fromkeys(paths, place)
        if self.with_corpus and len(paths) == 1 and is_corpus(paths[0]):
            _copy(paths[0], self.folder / place)
        elif self.with_corpus:  # A dump holds account names, and its pseudonyms depend on this machine's key.
            write_corpus(inputs.corpus, self.folder / place)

    def _place_of(self, key: str, file: Path) -> str:
        if file not in self.places:
            folder = Path("inputs", re.sub(r"[^\w.-]", "_", key))
            self.places[file] = (folder / file.name).as_posix()
            for source in [file, *_imported_by(file)] if "plugins" in key.split(".") else [file]:
                _copy(source, self.folder / folder / source.relative_to(file.parent))
        return self.places[file]


def _copy(source: Path, target: Path) -> None:
    """Copy a file, or a folder's visible files."""
    for file in files_under(source):
        (place := target / file.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, place)


def _as_one(corpus: Any) -> Any:
    """A corpus of several raw files is one folder in a package."""
    return corpus[0] if corpus and isinstance(corpus, list) else corpus


def _imported_by(plugin: Path) -> Iterator[Path]:
    """Yield the user's own modules, in a plugin's folder or below it, that are loaded together with it."""
    Plugins.load([plugin])
    for name, module in list(sys.modules.items()):
        file = Path(getattr(module, "__dict__", {}).get("__file__") or "").resolve()
        installed = name.split(".")[0] in _NOT_THE_USERS or not _LIBRARY_FOLDERS.isdisjoint(file.parts)
        if file.is_file() and file.is_relative_to(plugin.parent) and not installed:
            yield file


def _readme(run: Run, packed: PackedInputs, quoting: Sequence[str]) -> str:
    """Return a package's README. `quoting` names the files that hold text of a corpus."""
    versions, scenario = run.info["versions"], run.info["scenario"]
    page = _PAGE.format(
        name=run.path.resolve().name,
        version=versions["threadsim"],
        extra=" with its extra `local`" if '"provider": "local"' in json.dumps(scenario["model"]) else "",
        first=", once you have rebuilt the corpus as described below"
        if packed.corpora and not packed.with_corpus
        else "",
        command=COMMAND,
        plugins=_PLUGINS if scenario["plugins"] else "",
        versions=", ".join(f"{name} {version}" for name, version in versions.items()),
    )
    corpora = [_about_corpus(place, *own, included=packed.with_corpus) for place, own in packed.corpora.items()]
    return "\n".join([page, *corpora, "## Other people's words", "", _privacy_note(packed, quoting), ""])


def _privacy_note(packed: PackedInputs, quoting: Sequence[str]) -> str:
    """Say which of a package's files quote real people."""
    own = "Look through inputs/ yourself: surveys, cards and books may hold people's data too."
    own = own if (packed.folder / "inputs").exists() else ""
    if not packed.corpora:
        return f"The run used no corpus. {own}".strip()
    found = f"These files quote people of the corpus: {', '.join(quoting)}." if quoting else "No quotation was found."
    return f"{found} The model read the corpus, so any of its answers may echo someone. {own}".strip()


def _about_corpus(place: str, files: Sequence[Path], corpus: Corpus, *, included: bool) -> str:
    heading = f"## The corpus in `{place}/`\n\n"
    size = f"{len(corpus.posts):,} posts and {len(corpus.comments):,} comments"
    if included:
        return f"{heading}It is included, and has {size}.\n"
    hashes = ", ".join(f"{file.name} `{content_hash(file)}`" for file in files)
    recipe = {key: value for key, value in corpus.manifest.items() if key not in ("left_out", "first_at", "no_sample")}
    return (
        f"{heading}It is other people's text, and is left out. It had {size}, and these hashes in Threadsim: {hashes}."
        f"\nAsk the authors for it, or rebuild it from the same sources with `threadsim import SOURCES --out {place}`"
        "\n(`threadsim crawl` for a crawl) and the filters below. Your copy then has pseudonyms of its own, and"
        f"\nthe replay differs in those alone.\n\n```json\n{json.dumps(recipe, indent=2, ensure_ascii=False)}\n```\n"
    )


def _copy_run(run: Run, packed: PackedInputs) -> None:
    """Copy the run's own files, with a description that names the package's inputs and no folder of this machine."""
    (target := packed.folder / "run").mkdir()
    for table in run.tables:
        run.scan(table)  # A damaged one is named.
    for file in run.path.glob("[!.]*"):
        if file.suffix in (".parquet", ".jsonl") or file.name in _OF_THE_RUN:
            _copy(file, target / file.name)
    borrow([run], target / JOURNAL)
    info = deepcopy(dict(run.info))
    if packed.with_corpus:
        info["identity"] = describe(inputs_of(read_keys(packed.folder / SCENARIO).variants()))["identity"]
    for section, slot, _ in texts_in(info):
        section[slot] = packed.places.get(Path(section[slot]), section[slot])
    write_manifest(target / MANIFEST, info)
