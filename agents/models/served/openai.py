"""What an OpenAI-compatible server is asked: chat completions, embeddings, and before a run whether it has a model.

Such servers differ, and none is asked what it is. A request starts in the form that most accept, and gives way on each
point that a server complains of. What it ends as depends on the server alone, and not on the requests before it.
"""

import asyncio
import logging
import re
import zlib
from contextlib import suppress
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

import numpy as np
import orjson
from numpy.typing import NDArray

from agents.models import Message, Request
from agents.models.answers import opened_by_template, without_reasoning
from agents.models.limits import Limits
from agents.models.served.http import Response, Server, UnreachableError
from agents.models.served.pool import Pool
from agents.models.tokens import typical_tokens
from agents.settings.instruments import EmbeddingSettings
from agents.settings.model import ModelSettings
from storage.errors import InputError, suggest
from storage.journal import Answer, Outcome

_CLEARLY_MORE = 1.1
_WHOLE = re.compile(r"$|stop|eos|end|complete|finish|normal|tool|function", re.IGNORECASE)
_CUT_OFF = re.compile(r"length|max_\w*tokens|context_window", re.IGNORECASE)
_FILTERED = re.compile(r"filter|safety|refus|prohibited|block|recitation|guardrail|sensitive|spii", re.IGNORECASE)

_OVERFLOW = re.compile(
    r"context[ _-](length|size|window)|maximum (model )?length|prompt is too long|request too large", re.IGNORECASE
)
_POLICY_ERROR = re.compile(r"content_filter|content_policy|invalid_prompt|content management policy", re.IGNORECASE)
_SPENT_ON_THINKING = "max_tokens or model output limit was reached"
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

_PROBE = [Message(role="user", content="Answer in one word: are you there?")]
_NOT_THE_PROMPT = (401, 402, 404, 429)
_AGAIN_IF_BROKEN_OFF = 2
_TOKENS_TO_THINK = 1024

_LONGEST_TEXT, _SHORTEST_CUT = 8000, 64
_TOO_LONG = re.compile(
    r"too (large|long|many tokens)|context[ _-](length|size|window)|batch size|maximum .{0,20}(length|tokens)"
    r"|less than \d+ tokens",
    re.IGNORECASE,
)

Listing = dict[str, dict[str, Any]]

log = logging.getLogger("threadsim")


class OpenAIChat:
    """Turns each request into a typed outcome, unless the fault is the server's: that stops the run."""

    def __init__(self, settings: ModelSettings, pool: Pool) -> None:
        self.dialect = Dialect(settings)
        self._settings = settings
        self._pool = pool
        self._probe: asyncio.Task[Answer] | None = None

    async def complete(self, request: Request) -> Answer:
        limits = self._pool.limits
        async with limits.slots:
            read = sum(typical_tokens(message["content"]) for message in request.messages)
            await limits.tokens.take(read + request.max_tokens)
            answer = await self._answer(request, read)
            if answer.outcome is Outcome.TRUNCATED and not request.schema and await self._ends_in_thought(answer):
                answer = replace(answer, outcome=Outcome.THINKING, text="")
            read_now, written = answer.prompt_tokens or 0, answer.completion_tokens or 0
            limits.tokens.correct(read_now + written - read - request.max_tokens)
            limits.allowance.spend(read_now, written, self._settings.price)
        return answer

    async def try_out(self) -> Response:
        """Send the smallest request that shows whether the server will answer for this model."""
        return await self._post(Request(_PROBE, 16, temperature=None, top_p=None, seed=0), retries=0)

    async def _ends_in_thought(self, cut_off: Answer) -> bool:
        """A chat template may open the reasoning, so that no tag shows a cut-off thought. One fixed question tells."""
        if not cut_off.text or without_reasoning(cut_off.text) != cut_off.text:
            return False
        probe = Request(_PROBE, _TOKENS_TO_THINK, temperature=0, top_p=None, seed=0)
        self._probe = self._probe or asyncio.create_task(self._try(probe, 0))
        return opened_by_template((await self._probe).text)

    async def _answer(self, request: Request, read: int) -> Answer:
        """Ask again where the server broke an answer off, and count what each try took."""
        answer = await self._try(request, read)
        for _ in range(min(_AGAIN_IF_BROKEN_OFF, self._settings.retries)):
            if answer.outcome is Outcome.ERROR and answer.prompt_tokens:
                new = await self._try(request, read)
                written = (answer.completion_tokens or 0) + (new.completion_tokens or 0)
                read_in_all = answer.prompt_tokens + (new.prompt_tokens or 0)
                answer = replace(new, prompt_tokens=read_in_all, completion_tokens=written)
        return answer

    async def _try(self, request: Request, read: int) -> Answer:
        sent = self.dialect.body(request)
        response = await self._post(request, self._settings.retries)
        if response.status != 200 and not _prompt_fault(response):
            await self._stop_if_outage(request, response)
            if response.passing or self.dialect.body(request) != sent:
                response = await self._post(request, 0)
        if response.status == 200:
            answer = _read_completion(response, read, request.schema)
            if await self._was_cut(request, response, read):
                said = f"Ollama has cut the prompt to {answer.prompt_tokens:,} tokens"
                return replace(answer, outcome=Outcome.OVERFLOW, text=said)
            return answer
        if response.status in _NOT_THE_PROMPT and not _prompt_fault(response):
            raise response.stopped()
        return Answer(_prompt_fault(response) or Outcome.ERROR, response.said[:300])

    async def _was_cut(self, request: Request, response: Response, estimate: int) -> bool:
        """Ollama cuts a prompt that its context does not hold, and answers. A longer one then counts no more tokens."""
        read = tokens_used(response.body.get("usage"))[0]
        if response.body.get("system_fingerprint") != "fp_ollama" or not 0 < _CLEARLY_MORE * read < estimate:
            return False
        *earlier, last = request.messages
        longer = [*earlier, Message(role=last["role"], content=f"{last['content']} And so on.")]
        again = await self._post(replace(request, messages=longer, max_tokens=1), self._settings.retries)
        return tokens_used(again.body.get("usage"))[0] == read

    async def _stop_if_outage(self, request: Request, response: Response) -> None:
        """A fault is the prompt's own only if the server now answers the same request with a trivial prompt.

        If it refuses that too, and does not say why, the request's form is the likeliest cause.
        """
        if response.out_of_credit or response.mend or response.status in _NOT_THE_PROMPT:
            raise response.stopped()
        trivial = replace(request, messages=_PROBE)
        while True:
            sent = self.dialect.body(trivial)
            if (probe := await self._post(trivial, self._settings.retries)).status == 200:
                return
            self.dialect.give_up_form(trivial, sent, probe)
            if self.dialect.body(trivial) == sent:
                raise probe.stopped()

    async def _post(self, request: Request, retries: int) -> Response:
        affinity = zlib.crc32(request.messages[0]["content"].encode())
        while True:
            body = self.dialect.body(request)
            response = await self._pool.post(
                "/chat/completions",
                orjson.dumps(body),
                timeout=self._settings.timeout,
                retries=retries,
                affinity=affinity,
                final=_prompt_fault,
            )
            if response.status == 200 or _prompt_fault(response):
                return response
            self.dialect.give_way(body, response)
            if self.dialect.body(request) == body:
                return response


class Dialect:
    """What a model's server has turned out to refuse."""

    def __init__(self, settings: ModelSettings) -> None:
        self.settings = settings
        self.refused: set[str] = set()
        self.refused_forms: set[tuple[str, str]] = set()
        """A `response_format` with a schema. A server may take one schema and refuse another, so each is tried."""
        if any(urlsplit(url).hostname == "api.anthropic.com" for url in self.settings.base_url):
            self.refused |= {"seed", "json_schema"}  # It ignores both, and never complains.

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


def _read_completion(response: Response, estimate: int, schema: dict[str, Any] | None) -> Answer:
    """Return the answer in a response. `estimate` stands in for the tokens read, if the server counts none."""
    try:
        choice = response.body["choices"][0]
        reason = str(choice.get("finish_reason") or "")
        message = choice.get("message") or {} if reason else choice["message"]
        thought = message.get("reasoning") or message.get("reasoning_content")
        text = response.masked(_text(message.get("content") or "").strip() or _answer_in(thought, schema))
    except (LookupError, TypeError, AttributeError):
        return Answer(Outcome.MALFORMED, latency=response.seconds)
    usage = response.body.get("usage")
    read, written = tokens_used(usage)
    read, written = read or estimate, written or typical_tokens(text)
    if message.get("refusal") or _FILTERED.search(reason):
        outcome = Outcome.REFUSED
    elif choice.get("error") or not (_WHOLE.match(reason) or _CUT_OFF.search(reason)):
        outcome, text = Outcome.ERROR, response.masked(f"The answer broke off with finish_reason {reason!r:.60}")
    elif not text and (thought or _reasoned(usage)):
        outcome = Outcome.THINKING
    elif _CUT_OFF.search(reason):
        outcome = Outcome.TRUNCATED
    else:
        outcome = Outcome.OK if text else Outcome.EMPTY
    return Answer(outcome, text, read, written, response.seconds)


def tokens_used(usage: Any) -> tuple[int, int]:
    """Return the tokens read and written; 0 where unknown. Some servers show thinking only in the total."""
    read = _count(usage, "prompt_tokens")
    return read, max(_count(usage, "completion_tokens"), _count(usage, "total_tokens") - read if read else 0)


def _answer_in(thought: Any, schema: dict[str, Any] | None) -> str:
    """A server that holds a thinking model to a schema from its first token takes the answer for its reasoning."""
    with suppress(ValueError):
        if schema and isinstance(orjson.loads(thought), dict):
            return str(thought).strip()
    return ""


def _text(content: Any) -> str:
    if isinstance(content, str):
        return content
    return "".join(part.get("text") or "" for part in content if part.get("type") in (None, "text", "output_text"))


def _reasoned(usage: Any) -> bool:
    details = usage.get("completion_tokens_details") if isinstance(usage, dict) else None
    return _count(details, "reasoning_tokens") > 0 or tokens_used(usage)[1] > _count(usage, "completion_tokens")


def _count(usage: Any, name: str) -> int:
    count = usage.get(name) if isinstance(usage, dict) else None
    return count if isinstance(count, int) and 0 < count < 2**31 else 0


def _prompt_fault(response: Response) -> Outcome | None:
    """Return the outcome of an error that is about the prompt itself, and that no further try would change."""
    if response.status >= 500:  # llama.cpp speaks of its context here too, when other requests have filled it.
        return None
    if response.status == 413 or _OVERFLOW.search(response.said):
        return Outcome.OVERFLOW
    if _SPENT_ON_THINKING in response.said:
        return Outcome.THINKING
    return Outcome.REFUSED if _POLICY_ERROR.search(response.said) else None


def _without_system(messages: list[Message]) -> list[Message]:
    if len(messages) < 2 or messages[0]["role"] != "system":
        return messages
    system, first, *rest = messages
    return [Message(role="user", content=f"{system['content']}\n\n{first['content']}"), *rest]


async def check_access(section: str, settings: ModelSettings | EmbeddingSettings, base_url: str) -> Listing:
    """Return what a server says of its models, by name.

    Its list costs nothing, but many providers refuse it to a valid key, or leave valid names out. So where
    it lacks the model, one tiny request decides. A refusal is an `InputError` that names the scenario's `section`.
    """
    try:
        pool = Pool([base_url], settings.api_key_env, Limits(1), settings.client)
    except InputError as error:
        raise InputError(f"{section}: {error}") from None
    try:
        listing = await _model_list(section, pool.servers[0])
        if listed(settings.name, listing) is None:
            if isinstance(settings, ModelSettings):
                response = await OpenAIChat(settings, pool).try_out()
            else:
                response = await request_embedding(pool, settings.name, "Are you there?", retries=0)
            _explain_refusal(section, settings.name, pool.servers[0], response, listing)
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


async def _model_list(section: str, server: Server) -> Listing:
    response = await server.send("/models", None, timeout=30)
    if response.mend:
        raise InputError(f"{section}: {response.cause} {response.mend}.")
    if response.status == 0:
        raise UnreachableError(
            f"{section}.base_url: no model server answers at {server.base_url}. Start it, or mend the address."
        )
    found = response.body.get("data")
    return {str(e.get("id")): e for e in found if isinstance(e, dict)} if isinstance(found, list) else {}


def _explain_refusal(section: str, name: str, server: Server, response: Response, listing: Listing) -> None:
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
    elif not (response.passing or response.out_of_credit or _SPENT_ON_THINKING in response.said):
        suspects = {
            403: f"the key in {server.key_variable}",
            404: "the address, which usually ends in /v1, and the name",
        }
        raise InputError(f"{section}: {response.cause} Check {suspects.get(response.status, 'the name and the key')}.")
