"""A user's own agent in a model's place: an async function from messages and a session id to text."""

import asyncio
import inspect
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeAlias

from agents.draws import digest
from agents.models.chat import Message, Request
from agents.models.limits import Slots
from agents.models.tokens import typical_tokens
from agents.settings.model import ModelSettings
from sim.scenario.plugins import Plugins
from storage.errors import InputError, RunStoppedError
from storage.journal import Answer, Outcome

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
