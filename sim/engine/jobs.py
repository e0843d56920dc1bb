"""A job is one agent's work in one tick, and a spec says what it works with."""

from collections.abc import Callable, Coroutine, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

from agents.instruments.codes import Codebook
from agents.models.caller import Caller
from agents.models.tokens import Tokenizer
from agents.persona.cast import Cast
from agents.prompts import Prompts
from agents.services import Services
from agents.settings.instruments import EmbeddingSettings, PolaritySettings
from agents.settings.mind import MindSettings
from agents.settings.model import ModelSettings, Role
from sim.engine.plugins import Plugins
from storage.journal import Call

Result = TypeVar("Result")
Result_co = TypeVar("Result_co", covariant=True)


class Job(Protocol[Result_co]):
    """Work for one agent in one tick. It changes nothing itself, since jobs end in any order."""

    @property
    def agent_id(self) -> str:
        """Whose job it is. That is part of its draws and its journal keys."""

    @property
    def run(self) -> Callable[[Services, Caller], Coroutine[Any, Any, Result_co]]:
        """What does the work."""


@dataclass(frozen=True)
class Work(Generic[Result]):
    """A job that is one function."""

    agent_id: str
    run: Callable[[Services, Caller], Coroutine[Any, Any, Result]]


@dataclass(frozen=True, eq=False)
class ServicesSpec:
    """All that an engine needs to open the `Services` of some jobs."""

    cast: Cast
    mind: MindSettings
    models: Mapping[Role, ModelSettings]
    tokenizer: Tokenizer
    prompts: Prompts
    embeddings: EmbeddingSettings
    polarity: PolaritySettings
    codebook: Codebook
    plugins: Plugins


@dataclass(frozen=True)
class Done(Generic[Result]):
    """A job's result, and the calls that it rests on."""

    value: Result
    calls: Sequence[Call]
