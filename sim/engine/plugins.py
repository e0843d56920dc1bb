"""Users' own Python files, which add attacks or feeds by name.

The user's word on what a scenario may not do unasked. It is kept in her own folder, where no scenario reaches.

A user's own agent in a model's place: an async function from messages and a session id to text.
"""

import asyncio
import inspect
import logging
import sys
import time
import traceback
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import TypeAlias, TypeVar

from agents.draws import digest
from agents.models.chat import Message, Request
from agents.models.limits import Slots
from agents.models.tokens import typical_tokens
from agents.settings.model import ModelSettings
from storage.errors import InputError, RunStoppedError, suggest
from storage.files import config_dir, content_hash
from storage.journal import Answer, Outcome

_LIST = "trusted.txt"
_given: ContextVar[bool] = ContextVar("trust", default=False)

log = logging.getLogger("threadsim")


@contextmanager
def trusting(trust: bool) -> Iterator[None]:
    """With `trust`, answer yes to every question in the block."""
    before = _given.set(trust or _given.get())
    try:
        yield
    finally:
        _given.reset(before)


def trust_given() -> bool:
    """Tell whether the user has answered yes beforehand."""
    return _given.get()


def is_allowed(deed: str) -> bool:
    """Tell whether the user has ever allowed a deed."""
    file = config_dir() / _LIST
    return file.is_file() and deed in file.read_text("utf-8").splitlines()


def allow(deed: str) -> None:
    """Remember that the user allows a deed."""
    if not is_allowed(deed):
        with (config_dir() / _LIST).open("a", encoding="utf-8") as stream:
            print(deed, file=stream)
        log.info("From now on, a scenario may %s. To take that back, edit %s.", deed, config_dir() / _LIST)


def require(deed: str) -> None:
    """Get the user's word for a deed, such as "send X to Y": from memory, from `--trust`, or by a question.

    Raises:
        InputError: She declines, or there is no terminal at which to ask.
    """
    if not (is_allowed(deed) or trust_given() or _agrees(deed)):
        raise InputError(
            f"This scenario would {deed}. If you mean it to, add --trust (in Python, trust=True). That is remembered."
        )
    allow(deed)


def _agrees(deed: str) -> bool:
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        return False
    print(f"This scenario would {deed}. Allow that, now and later? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


Part = TypeVar("Part")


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


OwnAgent: TypeAlias = Callable[[list[Message], str], Awaitable[str | None]]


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
