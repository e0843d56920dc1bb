"""Finds out before a run whether a server will answer for a model, and asks it for embeddings."""

import logging
import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from agents.models.limits import Limits
from agents.models.served.http import Response, Server, UnreachableError
from agents.models.served.openai import OpenAIChat
from agents.models.served.pool import Pool
from agents.settings.instruments import EmbeddingSettings
from agents.settings.model import ModelSettings
from storage.errors import InputError, suggest

_LONGEST_TEXT, _SHORTEST_CUT = 8000, 64
_TOO_LONG = re.compile(
    r"too (large|long|many tokens)|context[ _-](length|size|window)|batch size|maximum .{0,20}(length|tokens)"
    r"|less than \d+ tokens",
    re.IGNORECASE,
)

Listing = dict[str, dict[str, Any]]

log = logging.getLogger("threadsim")


async def check_access(section: str, settings: ModelSettings | EmbeddingSettings, base_url: str) -> Listing:
    """Return what a server says of its models, by name.

    Its list costs nothing, but many providers refuse it to a valid key, or leave valid names out. So where
    it lacks the model, one tiny request decides.

    Raises:
        InputError: It does not answer, or refuses the key or the name. The message names the scenario's section.
    """
    try:
        pool = Pool([base_url], settings.api_key_env, Limits(1), settings.client)
    except InputError as error:
        raise InputError(f"{section}: {error}") from None
    try:
        listing = await _listing(section, pool.servers[0])
        if listed(settings.name, listing) is None:
            if isinstance(settings, ModelSettings):
                response = await OpenAIChat(settings, pool).try_out()
            else:
                response = await request_embedding(pool, settings.name, "Are you there?", retries=0)
            _judge(section, settings.name, pool.servers[0], response, listing)
        return listing
    finally:
        await pool.close()


def listed(name: str, listing: Listing) -> dict[str, Any] | None:
    """Return a server's entry for a model, under any of the forms that servers give a name."""
    forms = (name.lower(), f"{name.lower()}:latest", f"models/{name.lower()}")
    return next((about for own, about in listing.items() if own == name or own.lower() in forms[1:]), None)


async def request_embedding(pool: Pool, name: str, text: str, *, retries: int) -> Response:
    """Return the server's response for a text. One that is too long for it is halved until it fits."""
    text = text[:_LONGEST_TEXT] or " "
    while True:
        data = orjson.dumps({"model": name, "input": [text]})
        response = await pool.post("/embeddings", data, timeout=120, retries=retries, final=_too_long)
        if not _too_long(response) or len(text) <= _SHORTEST_CUT:
            return response
        text = text[: len(text) // 2]


def vector_in(response: Response) -> NDArray[np.float32]:
    """Return the vector in a response, or stop the run."""
    with suppress(LookupError, TypeError, ValueError):
        vector = np.array(response.body["data"][0]["embedding"], np.float32)
        if vector.ndim == 1 and vector.size and np.isfinite(vector).all():
            return vector
    raise (replace(response, status=0, said="sends no vector") if response.status == 200 else response).stopped()


def _too_long(response: Response) -> bool:
    return response.status == 413 or (response.status in (400, 422, 500) and bool(_TOO_LONG.search(response.said)))


async def _listing(section: str, server: Server) -> Listing:
    response = await server.send("/models", None, timeout=30)
    if response.mend:
        raise InputError(f"{section}: {response.cause} {response.mend}.")
    if response.status == 0:
        raise UnreachableError(
            f"{section}.base_url: no model server answers at {server.base_url}. Start it, or mend the address."
        )
    found = response.body.get("data")
    return {str(e.get("id")): e for e in found if isinstance(e, dict)} if isinstance(found, list) else {}


def _judge(section: str, name: str, server: Server, response: Response, listing: Listing) -> None:
    """A fault that may pass, and an empty account, are left to the run, which can wait or be resumed."""
    if response.status == 200:
        answered = response.masked(str(response.body.get("model") or name))
        if len(listing) == 1 and answered.lower() != name.lower():
            log.warning(f"{section}.name: {server.base_url} has no model '{name}', and answers with {answered!r:.100}.")
    elif response.status == 401:
        state = "refuses the key in" if server.key else "needs an API key. Put it in"
        raise InputError(f"{section}: {server.base_url} {state} the environment variable {server.key_variable}.")
    elif response.status in (400, 404) and listing and (response.status == 404 or name in response.said):
        raise InputError(f"{section}.name: {server.base_url} has no model '{name}'. {suggest(name, listing)}")
    elif not (response.passing or response.out_of_credit):
        suspects = {
            403: f"the key in {server.key_variable}",
            404: "the address, which usually ends in /v1, and the name",
        }
        raise InputError(f"{section}: {response.cause} Check {suspects.get(response.status, 'the name and the key')}.")
