"""Chat models, served and local. This is their interface, and `Caller` is the one way to call them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Protocol, TypedDict

from storage.journal import Answer


@dataclass(frozen=True)
class Adapter:
    """One trained adapter."""

    name: str
    """Its name in the journal and on a server. It ends in a hash of the weights, so no two adapters share one."""
    folder: Path
    """Its PEFT folder on the driver's machine, which only a local model reads."""


class Message(TypedDict):
    """One turn of a chat."""

    role: Literal["system", "user", "assistant"]
    content: str


@dataclass(frozen=True)
class Request:
    """All that shapes an answer, apart from the model."""

    messages: list[Message]
    max_tokens: int
    temperature: float | None
    top_p: float | None
    seed: int
    schema: dict[str, Any] | None = None
    """The JSON schema that the answer must follow. For servers."""
    options: tuple[str, ...] = ()
    """The only answers allowed, of which the likeliest is wanted. For local models."""
    adapter: Adapter | None = None
    """The LoRA adapter that answers in place of the base model."""
    session: str | None = None
    """Names a conversation to a server that remembers, so that it can keep it apart from others."""


class Chat(Protocol):
    """A model that answers requests, many at a time."""

    async def complete(self, request: Request) -> Answer:
        """Return the answer, whose outcome tells of a failure. Raise `RunStoppedError` if the model is down."""
