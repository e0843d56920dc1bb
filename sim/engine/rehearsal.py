"""Takes the models' place in a dry run. It counts what they would be sent, and its answers mean nothing."""

import re
from base64 import b64decode
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from random import Random

import numpy as np
import orjson

from agents.draws import digest
from agents.models.chat import Request
from agents.models.tokens import ESTIMATE, Tokenizer, typical_tokens
from agents.retrieval.embeddings import Embedder, Vector
from storage.errors import InputError
from storage.journal import Answer, Outcome

_TEMPLATE_TOKENS = 4
_FIELD_TOKENS = 16
_DIMENSIONS = 16


@dataclass(frozen=True)
class RehearsedChat:
    """Answers with words of the prompt, since what an agent writes is part of later prompts."""

    tokenizer: Tokenizer
    answer_tokens: int

    async def complete(self, request: Request) -> Answer:
        draw = Random(request.seed)
        weights: tuple[float, ...] = ()
        words = re.findall(r"\w+", request.messages[-1]["content"]) or ["word"]
        if request.options:
            text = draw.choice(request.options)
            weights = tuple(float(option == text) for option in request.options)
        elif request.schema:
            fields = request.schema["properties"].items()
            chosen = {n: draw.choice(f.get("enum") or [self._prose(words, draw, _FIELD_TOKENS)]) for n, f in fields}
            text = orjson.dumps(chosen).decode()
        else:
            text = self._prose(words, draw, min(self.answer_tokens, request.max_tokens))
        read = sum(self._count(message["content"]) + _TEMPLATE_TOKENS for message in request.messages)
        return Answer(Outcome.OK, text, read + _TEMPLATE_TOKENS, self._count(text), weights=weights)

    def _prose(self, words: list[str], draw: Random, tokens: int) -> str:
        drawn = draw.choices(words, k=tokens)
        kept = round(tokens * (tokens - 1) / self._count(" ".join(drawn)))
        return " ".join(drawn[: max(1, kept)]) + "."

    def _count(self, text: str) -> int:
        # The estimate errs on the high side, which suits a prompt's budget but not a forecast.
        return typical_tokens(text) if self.tokenizer.name == ESTIMATE else self.tokenizer.count(text)


class RehearsedEmbedder(Embedder):
    """Gives each text a random direction, and leaves the cache alone.

    Args:
        real: A model that asks no server. Its vectors are used where it has them, so that recorded prompts recur.
        recorded: The served vectors that the journal holds.
    """

    def __init__(self, real: Embedder | None, recorded: Mapping[str, Answer]) -> None:
        self.name = "rehearsal"
        self._unsent = []
        self._real = real
        one = next(iter(recorded.values()), None)
        self._dimensions = len(np.frombuffer(b64decode(one.text), np.float32)) if one else _DIMENSIONS

    async def embed(self, text: str) -> Vector:
        if self._real:
            with suppress(InputError):
                return await self._real.embed(text)
        vector = np.random.default_rng(digest(text)).random(self._dimensions, np.float32)
        return (vector / np.linalg.norm(vector)).astype(np.float32)

    async def close(self) -> None:
        if self._real:
            await self._real.close()
