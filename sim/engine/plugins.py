"""Users' own Python files, which add attacks, feeds, bots, codes, or an agent in a model's place."""

import asyncio
import inspect
import logging
import sys
import time
import traceback
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import TypeAlias, TypeVar

from agents.draws import digest
from agents.models import Message, Request
from agents.models.limits import Slots
from agents.models.tokens import typical_tokens
from agents.settings.model import ModelSettings
from sim.engine.keys import require
from storage.errors import InputError, RunStoppedError, suggest
from storage.files import content_hash
from storage.journal import Answer, Outcome

log = logging.getLogger("threadsim")

Part = TypeVar("Part")
OwnAgent: TypeAlias = Callable[[list[Message], str], Awaitable[str | None]]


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
        """Return the part that a scenario names under `key`: a shipped one, or one in a `registry` such as `FEEDS`."""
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


def own_agent(plugins: Plugins, name: str) -> OwnAgent:
    """Return the function that a plugin lists under a name."""
    shipped: dict[str, OwnAgent] = {}
    agent = plugins.choose(name, "AGENTS", shipped, key="model.name (from AGENTS in a file of `plugins`)")
    if not inspect.iscoroutinefunction(agent):
        raise InputError(f"plugins: AGENTS['{name}'] should be an `async def` that takes messages and a session id.")
    return agent


def tied_to_source(model: ModelSettings, plugins: Plugins) -> ModelSettings:
    """Check a plugin's function, and label it by its code, so that no later version of it is given these answers."""
    if model.provider != "plugin":
        return model
    own_agent(plugins, model.name)
    version = digest(*(source.hex() for _, source in plugins.sources))
    return model.model_copy(update={"label": f"{model.label or ''}{version:x}"})


@dataclass(frozen=True)
class OwnAgentChat:
    """Calls the function. An exception stops the run, as a server's outage does, so that no trial is lost to it."""

    agent: OwnAgent
    settings: ModelSettings
    slots: Slots

    async def complete(self, request: Request) -> Answer:
        """Ask the agent. A request that belongs to no fork has a session of its own."""
        messages, name = [message.copy() for message in request.messages], self.settings.name
        async with self.slots:
            started = time.perf_counter()
            try:
                async with asyncio.timeout(self.settings.timeout):
                    text = await self.agent(messages, request.session or f"threadsim-{request.seed:x}")
            except TimeoutError:
                raise RunStoppedError(f"AGENTS['{name}'] gave no answer in time. Raise model.timeout.") from None
            except Exception as error:
                raise RunStoppedError(f"AGENTS['{name}'] raised {type(error).__name__}: {error}") from None
        if not isinstance(text, str | None):
            raise InputError(f"plugins: AGENTS['{name}'] should return text, not {type(text).__name__}.")
        text, read = (text or "").strip(), sum(typical_tokens(message["content"]) for message in request.messages)
        outcome = Outcome.OK if text else Outcome.EMPTY
        return Answer(outcome, text, read, typical_tokens(text), time.perf_counter() - started)
