"""Asks a server's `/embeddings` for a text's vector."""

import re
from contextlib import suppress
from dataclasses import replace

import numpy as np
import orjson
from numpy.typing import NDArray

from agents.models.served.http import Response
from agents.models.served.pool import Pool

_LONGEST_TEXT, _SHORTEST_CUT = 8000, 64
_TOO_LONG = re.compile(
    r"too (large|long|many tokens)|context[ _-](length|size|window)|batch size|maximum .{0,20}(length|tokens)"
    r"|less than \d+ tokens",
    re.IGNORECASE,
)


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
