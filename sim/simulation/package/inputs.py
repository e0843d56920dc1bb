"""Copies what a scenario names into a package, and writes the scenario that names the copies."""

import re
import shutil
import sys
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sim.runtime.inputs import StudyInputs
from sim.scenario.loading import ScenarioKeys
from sim.scenario.plugins import Plugins
from sim.scenario.portable import as_yaml, with_paths
from storage.corpus import Corpus, is_corpus, write_corpus
from storage.files import files_under
from storage.run_folder import SCENARIO

_NOT_THE_USERS = {"sim", "agents", "crawlers", "storage", "__main__", "__mp_main__", *sys.stdlib_module_names}
_LIBRARY_FOLDERS = {"site-packages", "dist-packages", f"python3.{sys.version_info.minor}"}


@dataclass
class PackedInputs:
    """The inputs of one package, as far as they have been copied into its folder."""

    folder: Path
    with_corpus: bool
    corpora: dict[str, tuple[tuple[Path, ...], Corpus]] = field(default_factory=dict)
    """By its place in the package, each corpus with the files that it came from."""
    _places: dict[Path, str] = field(default_factory=dict)

    def write(self, keys: ScenarioKeys, inputs: Mapping[str, StudyInputs], templates: Collection[str]) -> None:
        """Copy the inputs and the templates that were used, and write the scenario."""
        for own in (own for own in inputs.values() if own.scenario.corpus):
            self._add_corpus(own)
        data = with_paths(keys, self._place_of)
        if "corpus" in data:
            data["corpus"] = _as_one(data["corpus"])
        if "corpus" in data.get("sweep", {}):
            data["sweep"]["corpus"] = [*map(_as_one, data["sweep"]["corpus"])]
        first = next(iter(inputs.values()))
        shipped = sorted(set(templates) - first.scenario.prompts.keys())
        data["prompts"] = {name: self._template(name, first) for name in shipped} | (data.get("prompts") or {})
        data.pop("engine", None)
        (self.folder / SCENARIO).write_text(as_yaml(data), encoding="utf-8")

    def renamed(self, value: Any) -> Any:
        """Return plain values with each input's place in the package, where they had its path."""
        if isinstance(value, dict):
            return {key: self.renamed(own) for key, own in value.items()}
        if isinstance(value, list):
            return [*map(self.renamed, value)]
        return self._places.get(Path(value), value) if isinstance(value, str) else value

    def _add_corpus(self, inputs: StudyInputs) -> None:
        paths = inputs.scenario.corpus
        if paths[0] in self._places:
            return
        place = f"corpus-{len(self.corpora) + 1}" if self.corpora else "corpus"
        self.corpora[place] = (paths, inputs.corpus)
        self._places |= dict.fromkeys(paths, place)
        if self.with_corpus and len(paths) == 1 and is_corpus(paths[0]):
            copy(paths[0], self.folder / place)
        elif self.with_corpus:  # A dump holds account names, and its pseudonyms depend on this machine's key.
            write_corpus(inputs.corpus, self.folder / place)

    def _place_of(self, key: str, file: Path) -> str:
        if file not in self._places:
            folder = Path("inputs", re.sub(r"[^\w.-]", "_", key))
            self._places[file] = (folder / file.name).as_posix()
            for source in [file, *_imported_by(file)] if "plugins" in key.split(".") else [file]:
                copy(source, self.folder / folder / source.relative_to(file.parent))
        return self._places[file]

    def _template(self, name: str, inputs: StudyInputs) -> str:
        (file := self.folder / "templates" / f"{name}.j2").parent.mkdir(exist_ok=True)
        file.write_text(inputs.prompts.sources[name], encoding="utf-8")
        return f"templates/{file.name}"


def copy(source: Path, target: Path) -> None:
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
