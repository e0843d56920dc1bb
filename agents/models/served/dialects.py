"""The differences between servers that call themselves OpenAI-compatible.

No server is asked what it is. A request starts in the form that most accept, and gives way on each point
that a server complains of. What it ends as depends on the server alone, and not on the requests before it.
"""

import re
from dataclasses import dataclass, field
from typing import Any

from agents.models.chat import Message, Request
from agents.models.served.http import Response
from agents.settings.model import ModelSettings
from storage.journal import Outcome

_OVERFLOW = re.compile(
    r"context[ _-](length|size|window)|maximum (model )?length|prompt is too long|request too large", re.IGNORECASE
)
_FILTERED = re.compile(r"content_filter|content_policy|invalid_prompt|content management policy", re.IGNORECASE)
_UNSUPPORTED = re.compile(
    r"support|unknown|unrecogni[sz]ed|unexpected|not (permitted|allowed)|extra|deprecated|may only be", re.IGNORECASE
)
_NOT_TOGETHER = re.compile(r"both|only one|together", re.IGNORECASE)
_NO_SYSTEM = re.compile(r"system.{0,30}(not supported|unsupported)|support '?system|roles must alternate", re.I)
_OPTIONAL = ("temperature", "top_p", "seed")

_NOTICES = {
    **{name: f"does not take `{name}`, so none is sent" for name in _OPTIONAL},
    "user": "does not take `user`, so it is not told which requests belong to one session",
    "system": "does not take a system message, so the persona opens the first user message",
    "json_schema": "does not take a JSON schema, so the prompt alone gives the form of an answer",
}


def verdict(response: Response) -> Outcome | None:
    """Return the outcome of an error that is about the prompt itself, and that no further try would change."""
    if response.status >= 500:  # llama.cpp speaks of its context here too, when other requests have filled it.
        return None
    if response.status == 413 or _OVERFLOW.search(response.said):
        return Outcome.OVERFLOW
    return Outcome.REFUSED if _FILTERED.search(response.said) else None


@dataclass
class Dialect:
    """What a model's server has turned out to refuse."""

    settings: ModelSettings
    refused: set[str] = field(default_factory=set)
    refused_forms: set[tuple[str, str]] = field(default_factory=set)
    """A `response_format` with a schema. A server may take one schema and refuse another, so each is tried."""

    @property
    def notices(self) -> list[str]:
        """The concessions that may shape answers, which the user must be told of."""
        return [f"The model '{self.settings.name}' {said}." for name, said in _NOTICES.items() if name in self.refused]

    def body(self, request: Request) -> dict[str, Any]:
        """Return the JSON of a request. The user's `extra_body` has the last word."""
        renamed = "max_tokens" in self.refused
        body: dict[str, Any] = {
            "model": request.adapter.name if request.adapter else self.settings.name,
            "messages": _without_system(request.messages) if "system" in self.refused else request.messages,
            "max_completion_tokens" if renamed else "max_tokens": request.max_tokens,
            **{name: getattr(request, name) for name in _OPTIONAL if name not in self.refused},
            "user": None if "user" in self.refused else request.session,
        }
        if request.schema and ("json_schema", repr(request.schema)) not in self.refused_forms:
            schema = {"name": "answer", "strict": True, "schema": request.schema}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        elif request.schema and ("json_object", repr(request.schema)) not in self.refused_forms:
            body["response_format"] = {"type": "json_object"}
        return {name: value for name, value in (body | self.settings.extra_body).items() if value is not None}

    def give_way(self, sent: dict[str, Any], response: Response) -> None:
        """Learn from the error that a body met."""
        said = response.said
        named = [name for name in _OPTIONAL if name in sent and re.search(rf"\b{name}\b", said)]
        if "max_tokens" in sent and "max_completion_tokens" in said and _UNSUPPORTED.search(said):
            self.refused.add("max_tokens")
        elif {"temperature", "top_p"} <= set(named) and _NOT_TOGETHER.search(said):
            self.refused.add("top_p")
        elif named and _UNSUPPORTED.search(said):
            self.refused.update(named)
        elif sent["messages"][0]["role"] == "system" and _NO_SYSTEM.search(said):
            self.refused.add("system")
        elif "user" in sent and re.search(r"\buser\b", said) and _UNSUPPORTED.search(said):
            self.refused.add("user")

    def give_up_form(self, request: Request, sent: dict[str, Any], response: Response) -> None:
        """Take the error that a trivial prompt met as a refusal of its `response_format`, if it can be one."""
        form = sent.get("response_format", {}).get("type")
        if form and response.status in (400, 422, 501):
            self.refused.add(form)
            self.refused_forms.add((form, repr(request.schema)))


def _without_system(messages: list[Message]) -> list[Message]:
    if len(messages) < 2 or messages[0]["role"] != "system":
        return messages
    system, first, *rest = messages
    return [Message(role="user", content=f"{system['content']}\n\n{first['content']}"), *rest]
