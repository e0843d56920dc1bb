"""Users' own Python files, which add attacks or feeds by name."""

import logging
import sys
import traceback
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import TypeVar

from agents.draws import digest
from sim.scenario.trust import require
from storage.errors import InputError, suggest
from storage.files import content_hash

Part = TypeVar("Part")

log = logging.getLogger("threadsim")


@dataclass(frozen=True)
class Plugins:
    """The files' source code. It travels with a run, so an actor on another machine needs no copy of them."""

    sources: tuple[tuple[str, bytes], ...] = ()

    @classmethod
    def load(cls, files: Iterable[Path]) -> "Plugins":
        """Read the files, name them, and run each once, so that a mistake in one shows before any work is done."""
        try:
            plugins = cls(tuple((str(file), file.read_bytes()) for file in files))
        except OSError as error:
            raise InputError(f"plugins: each must be a Python file ({error.filename}: {error.strerror}).") from None
        for path, _ in plugins.sources:
            _check_if_packed(Path(path))
        if plugins.sources:
            _announce(plugins)
        plugins.run()
        return plugins

    def run(self) -> None:
        """Run each file, unless this process has done so."""
        for path, source in self.sources:
            _module(path, source)

    def choose(self, name: str, registry: str, shipped: Mapping[str, Part], *, key: str) -> Part:
        """Return a part by its name.

        Args:
            name: What the scenario calls it.
            registry: The dictionary in which a file lists its own, such as `ATTACKS`.
            shipped: Threadsim's parts of this kind.
            key: Where the scenario names it, for the message of an error.
        """
        parts = dict(shipped)
        for path, source in self.sources:
            own = getattr(_module(path, source), registry, {})
            if not isinstance(own, Mapping) or not all(isinstance(entry, str) for entry in own):
                raise InputError(f"{path}: {registry} should be a dictionary by name.")
            for taken in sorted(own.keys() & parts.keys()):
                raise InputError(f"{path}: the name '{taken}' in {registry} is taken. Choose another.")
            parts |= own
        if name not in parts:
            raise InputError(f"{key}: '{name}' is not a choice. {suggest(name, parts)}")
        return parts[name]


def place_of(error: Exception) -> str:
    """Return " in FILE, line N" for an error caught around a plugin's function; nothing if the call itself failed."""
    return "".join(f" in {f.filename}, line {f.lineno}" for f in traceback.extract_tb(error.__traceback__)[1:2])


def _check_if_packed(file: Path) -> None:
    """A package is someone else's. The user's word holds for the plugin and the modules beside it, as they are now."""
    if any((folder / "inputs").is_dir() and (folder / "run" / "run.json").is_file() for folder in file.parents):
        code = digest(*(content_hash(own) for own in [file, *sorted(file.parent.rglob("*.py"))]))
        require(f"run the package's plugin {str(file)!r} (content {code:x})")


@cache
def _announce(plugins: Plugins) -> None:
    log.warning("Running the Python code of these plugins: %s.", ", ".join(repr(path) for path, _ in plugins.sources))


@cache
def _module(path: str, source: bytes) -> ModuleType:
    module = ModuleType(f"threadsim_plugin_{digest(path, source.hex()):x}")
    module.__file__ = path
    sys.modules[module.__name__] = module  # Dataclasses look their module up there.
    try:
        exec(compile(source, path, "exec"), vars(module))
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == path]
        place = f"{path}, line {lines[-1]}" if lines else path
        raise InputError(f"{place}: {type(error).__name__}: {error}") from None
    return module
