"""A stand-in model server that costs next to nothing, so that a benchmark measures its client.

It speaks just enough HTTP for two clients, and runs in a process of its own. Nothing that it writes is
evidence of quality.
"""

import asyncio
import multiprocessing
import socket
import time
import urllib.request
import zlib
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from random import Random
from typing import Any, NamedTuple

import orjson
import psutil

from agents.instruments.stance import CHECKS
from benchmarks.texts import prose

MODEL = "stand-in"


class Served(NamedTuple):
    """One request: when it got a slot, when it was answered, and the characters of its prompt."""

    start: float
    end: float
    characters: int


@dataclass(frozen=True)
class StandIn:
    """A server that is running."""

    url: str
    pid: int

    def cpu_seconds(self) -> float:
        """Return the CPU time that it has taken so far."""
        return float(sum(psutil.Process(self.pid).cpu_times()[:2]))

    def served(self) -> list[Served]:
        """Return the requests since the last call, in the order of their answers."""
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{self.url}/served") as response:
            return [Served(*entry) for entry in orjson.loads(response.read())]


@contextmanager
def stand_in(
    *, median: float = 0, sigma: float = 0, slots: int = 2**20, vocabulary: str | None = None, port: int = 0
) -> Iterator[StandIn]:
    """Run a server that works on `slots` requests at a time, each for a lognormal time in seconds.

    It counts a token for four characters; or with the vocabulary of a Hugging Face model, in ChatML.
    """
    with socket.create_server(("127.0.0.1", port), backlog=1024) as listener:
        arguments = (listener, median, sigma, slots, vocabulary)
        process = multiprocessing.get_context("spawn").Process(target=_serve, args=arguments)
        process.start()
        try:
            (server := StandIn(f"http://127.0.0.1:{listener.getsockname()[1]}/v1", process.pid or 0)).served()
            yield server
        finally:
            process.kill()
            process.join()


def _serve(listener: socket.socket, *settings: Any) -> None:
    async def forever() -> None:
        model = _Model(*settings)
        server = await asyncio.get_running_loop().create_server(lambda: _Connection(model), sock=listener, backlog=1024)
        await server.serve_forever()

    asyncio.run(forever())


class _Connection(asyncio.Protocol):
    def __init__(self, model: "_Model") -> None:
        self._model, self._received = model, b""

    def connection_made(self, transport: Any) -> None:
        self._transport = transport

    def data_received(self, data: bytes) -> None:
        self._received += data
        head, ended, body = self._received.partition(b"\r\n\r\n")
        length = head.lower().partition(b"content-length:")[2].partition(b"\r")[0]
        if not ended or len(body) < int(length or 0):
            return
        self._received = b""
        if b"/chat/completions" in head:
            self._model.take(self, body)
        elif b"/served" in head:
            self.send([tuple(entry) for entry in self._model.served])
            self._model.served.clear()
        else:
            self.send({"data": [{"id": MODEL}]})

    def send(self, body: Any) -> None:
        content = orjson.dumps(body)
        head = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n" % len(content)
        self._transport.write(head + content)


class _Model:
    def __init__(self, median: float, sigma: float, slots: int, vocabulary: str | None) -> None:
        self.served: list[Served] = []
        self._tokenizer = _tokenizer(vocabulary) if vocabulary else None
        self._median, self._sigma, self._free = median, sigma, slots
        self._waiting: deque[tuple[_Connection, bytes]] = deque()
        self._draw = Random(0)
        self._texts = [prose(self._draw) for _ in range(1000)]

    def take(self, connection: _Connection, body: bytes) -> None:
        if not self._median:
            self._answer(connection, body, time.time())
        elif self._free:
            self._free -= 1
            delay = self._median * self._draw.lognormvariate(0, self._sigma)
            asyncio.get_running_loop().call_later(delay, self._finish, connection, body, time.time())
        else:
            self._waiting.append((connection, body))

    def _finish(self, connection: _Connection, body: bytes, start: float) -> None:
        self._answer(connection, body, start)
        self._free += 1
        if self._waiting:
            self.take(*self._waiting.popleft())

    def _answer(self, connection: _Connection, body: bytes, start: float) -> None:
        request, lot = orjson.loads(body), zlib.crc32(body)
        characters = sum(len(message.get("content") or "") for message in request["messages"])
        # The number makes each text new, so that no cache of the client's can know it.
        message = _message(request, f"{self._texts[lot % len(self._texts)]} No. {lot}.", lot)
        usage = {"prompt_tokens": characters // 4, "completion_tokens": len(message["content"] or "") // 4}
        if self._tokenizer:
            chat = "".join(f"<|im_start|>{m['role']}\n{m['content']}<|im_end|>\n" for m in request["messages"])
            counted = (f"{chat}<|im_start|>assistant\n", f"{message['content']}<|im_end|>")
            usage = {name: len(self._tokenizer.encode(text)) for name, text in zip(usage, counted, strict=True)}
        usage["total_tokens"] = sum(usage.values())
        choice = {"index": 0, "message": message, "finish_reason": "stop" if message["content"] else "tool_calls"}
        about = {"id": f"r{lot}", "object": "chat.completion", "created": 0, "model": MODEL}
        connection.send({**about, "choices": [choice], "usage": usage})
        self.served.append(Served(start, time.time(), characters))


def _tokenizer(name: str) -> Any:
    from tokenizers import Tokenizer

    from agents.models.hub import fetch

    return Tokenizer.from_file(str(fetch(name, "tokenizer.json") / "tokenizer.json"))


def _message(request: dict[str, Any], text: str, lot: int) -> dict[str, Any]:
    if request.get("tools"):
        call = {
            "name": "create_comment",
            "arguments": orjson.dumps({"post_id": 1 + lot % 100, "content": text}).decode(),
        }
        calls = [{"id": f"c{lot}", "type": "function", "function": call}]
        return {"role": "assistant", "content": None, "tool_calls": calls}
    if schema := request.get("response_format", {}).get("json_schema", {}).get("schema"):
        draw = Random(lot)
        fields = {name: draw.choice(field.get("enum", [text[:80]])) for name, field in schema["properties"].items()}
        known = (check.side for check in CHECKS if check.text in request["messages"][0]["content"])
        text = orjson.dumps({name: next(known, drawn) for name, drawn in fields.items()}).decode()
    return {"role": "assistant", "content": text}
