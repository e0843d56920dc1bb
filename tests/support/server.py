"""A stand-in for an OpenAI-compatible server, on loopback. Nothing that it writes is evidence of quality."""

import asyncio
import json
import random
import re
import threading
import zlib

from aiohttp import web

from agents.instruments.stance import CHECKS

MODEL = "stand-in"
TONES = {
    "positive": "I love this, it is wonderful",
    "neutral": "The table stands in the room",
    "negative": "I hate this, it is terrible",
}
_TOPICS = ("seeds", "water", "tools", "soil", "fence", "shed", "rain", "beans", "paths", "frames", "gate", "leaves")


def dice(body):
    """Random draws that depend on the request alone."""
    return random.Random(json.dumps([body["messages"], body.get("seed")]))


def prompt_of(body):
    return "\n".join(message["content"] for message in body["messages"])


def stance_of(body):
    """Read a stance question by built-in rules. A text is for if it has a good word, and against if it has a bad."""
    found = re.search(r"The claim: .*The comment to code: (\".*?\")\n", prompt_of(body), re.DOTALL)
    if not found:
        return None
    text = json.loads(found[1])
    if text.endswith("?"):
        return "none"
    known = {check.text: check.side for check in CHECKS}
    marks = {"against": (TONES["negative"], "false", "not ", "no such"), "for": (TONES["positive"], "true", "should")}
    return known.get(text) or next((side for side, words in marks.items() if any(w in text for w in words)), "none")


def by_chance(body):
    """Any of the three tones, or for a JSON schema any allowed value, whatever the prompt says."""
    if reading := stance_of(body):
        return json.dumps({"label": reading})
    draw = dice(body)
    words = " ".join(draw.sample(_TOPICS, 4))
    if schema := body.get("response_format", {}).get("json_schema", {}).get("schema"):
        return json.dumps({name: draw.choice(p.get("enum", [words])) for name, p in schema["properties"].items()})
    return f"{draw.choice(list(TONES.values()))}: {words}."


class StandIn:
    """Serves from a thread. Set `answer` to a function of the request's body, giving a text or a `web.Response`."""

    def __init__(self, answer=by_chance, *, latency=0.0, models=(MODEL,)):
        self.answer, self.latency, self.models = answer, latency, list(models)
        self.requests = []
        self.embedded = []
        self.key = None
        self.most_at_once = self._open = 0

    @property
    def model(self):
        return {"provider": "openai", "name": self.models[0], "base_url": self.url, "tokenizer": "estimate"}

    @property
    def embeddings(self):
        return {"provider": "openai", "name": self.models[0], "base_url": self.url}

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _start(self):
        app = web.Application(client_max_size=2**24)
        app.router.add_get("/v1/models", self._models)
        app.router.add_post("/v1/chat/completions", self._chat)
        app.router.add_post("/v1/embeddings", self._embed)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=1024).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}/v1"

    async def _models(self, request):
        if self.key and request.headers.get("Authorization") != f"Bearer {self.key}":
            return web.json_response({"error": {"message": "Bad key"}}, status=401)
        return web.json_response({"data": [{"id": name} for name in self.models]})

    async def _chat(self, request):
        body = await request.json()
        if self.key and (refusal := await self._models(request)).status != 200:
            return refusal
        if body["model"] not in self.models:
            return web.json_response({"error": {"message": "No such model"}}, status=404)
        self.requests.append(body)
        if self.latency:
            self._open += 1
            self.most_at_once = max(self.most_at_once, self._open)
            await asyncio.sleep(random.uniform(0, 2 * self.latency))
            self._open -= 1
        answer = self.answer(body)
        if isinstance(answer, web.Response) and answer.prepared:  # One can be sent only once.
            return web.Response(body=answer.body, status=answer.status, headers=answer.headers)
        if isinstance(answer, web.StreamResponse):
            return answer
        usage = {"prompt_tokens": len(prompt_of(body)) // 4, "completion_tokens": len(answer) // 4}
        choice = {"message": {"role": "assistant", "content": answer}, "finish_reason": "stop"}
        return web.json_response({"choices": [choice], "usage": usage})

    async def _embed(self, request):
        texts = (await request.json())["input"]
        self.embedded += texts
        return web.json_response({"data": [{"index": i, "embedding": bag_of_words(t)} for i, t in enumerate(texts)]})


def bag_of_words(text, dimensions=64):
    vector = [0.0] * dimensions
    for word in re.findall(r"\w+", text.lower()):
        vector[zlib.crc32(word.encode()) % dimensions] += 1
    return vector
