"""What passes between the driver and the shards."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, Protocol, TypeVar

from agents.instruments.codes import Codebook
from agents.models.caller import Caller
from agents.models.chat import Chat
from agents.models.tokens import Tokenizer
from agents.persona.cast import Cast
from agents.prompts import Prompts
from agents.services import Services
from agents.settings.instruments import EmbeddingSettings, PolaritySettings
from agents.settings.mind import MindSettings
from agents.settings.model import ModelSettings, Role
from sim.scenario.plugins import Plugins
from storage.journal import Answer, Call

Result = TypeVar("Result")
Result_co = TypeVar("Result_co", covariant=True)


class Job(Protocol[Result_co]):
    """Work for one agent in one tick. It must be picklable and change nothing, since it may run twice."""

    @property
    def agent_id(self) -> str:
        """Whose job it is. That picks its shard, and is part of its draws and its journal keys."""

    async def run(self, services: Services, caller: Caller) -> Result_co:
        """Do the work."""


@dataclass(frozen=True, eq=False)
class ServicesSpec:
    """All that a shard needs to open its `Services`. Each shard is sent it once."""

    cast: Cast
    mind: MindSettings
    models: Mapping[Role, ModelSettings]
    tokenizer: Tokenizer
    prompts: Prompts
    embeddings: EmbeddingSettings
    polarity: PolaritySettings
    codebook: Codebook = field(default_factory=Codebook)
    plugins: Plugins = field(default_factory=Plugins)


@dataclass(frozen=True)
class Mounted:
    """A spec, with the running local models that it needs, by their fingerprints."""

    spec: ServicesSpec
    local_chats: Mapping[str, Chat]
    embeddings: Mapping[str, Answer] = field(default_factory=dict)
    """The served embeddings that the journal held at the start."""


@dataclass(frozen=True)
class Batch:
    """Jobs of one seed's tick for one shard, with what the journal holds for them."""

    spec_id: int
    round_id: int
    """The same for batches of this seed and tick that are under way together. They share their calls."""
    seed: int
    tick: int
    jobs: Sequence[Job[Any]]
    recorded: Mapping[str, Mapping[str, Answer]]


@dataclass(frozen=True)
class Done(Generic[Result]):
    """A job's result, and the calls that it rests on."""

    value: Result
    calls: Sequence[Call]
    embeddings: Sequence[Call] = ()
    """The shard's new served embeddings, which the journal must hold before a result that may rest on them is used."""


@dataclass(frozen=True)
class Report:
    """What a shard has to tell between batches."""

    calls: Sequence[Call]
    """Those answered since the last report."""
    in_flight: int
    held: int
    """How many requests wait for a grant."""
    notices: Sequence[str]
    waits: Sequence[str] = ()
    """Long waits that servers have asked for, in words."""
    templates: frozenset[str] = frozenset()
    """The names of the prompt templates that it has used so far."""
