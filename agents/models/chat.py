"""The interface of a chat model."""

from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypedDict

from agents.models.adapter import Adapter
from storage.journal import Answer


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


class Chat(Protocol):
    """A model that answers requests, many at a time."""

    async def complete(self, request: Request) -> Answer:
        """Return the answer, whose outcome tells of a failure.

        Raises:
            RunStoppedError: The model cannot answer anything for now.
        """
