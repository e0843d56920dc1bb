"""Gathers the requests that wait for a local model, and runs them through CTranslate2, or PEFT for adapters."""

import asyncio
import ctypes
import logging
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import groupby
from typing import TYPE_CHECKING

import ctranslate2
import numpy as np

from agents.draws import digest
from agents.models import Message, Request
from agents.models.local.weights import REPETITION_PENALTY, TOP_K, ChatTemplate, converted, fetch_weights, threads
from agents.settings.model import ModelSettings
from storage.journal import Answer, Outcome

if TYPE_CHECKING:
    from agents.models.local.adapted import AdaptedModel

_LEAST_LOG_LIKELIHOOD = -4

_OWN_TOKENS = 22

_GATHER_SECONDS = 0.02
_MOST_GAP, _GAP_BUDGET = 40, 120

log = logging.getLogger("threadsim")


@dataclass(frozen=True)
class Prompt:
    """A request, and its tokens."""

    request: Request
    tokens: list[str]

    @property
    def kind(self) -> tuple[object, ...]:
        """Prompts of one kind can share a batch."""
        request = self.request
        if request.options:
            return (request.options,)
        return (request.temperature, request.top_p, request.max_tokens, request.adapter is None)


class LocalChat:
    """A local model that answers the oldest request first, together with others of like length."""

    def __init__(self, settings: ModelSettings) -> None:
        self._generator = Generator(settings)
        self._batch_size = settings.batch_size
        self._waiting: dict[asyncio.Future[Answer], Prompt] = {}
        self._thread = ThreadPoolExecutor(1)
        self._worker: asyncio.Task[None] | None = None

    async def complete(self, request: Request) -> Answer:
        """Wait for the request's turn in a batch."""
        future: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        self._waiting[future] = self._generator.prompt(request)
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        try:
            return await future
        finally:
            self._waiting.pop(future, None)

    async def _work(self) -> None:
        while self._waiting:
            await asyncio.sleep(_GATHER_SECONDS)
            if not (batch := self._next_batch()):
                continue
            running = asyncio.wrap_future(self._thread.submit(self._generator.answer, list(batch.values())))
            await asyncio.wait([running])
            for position, future in enumerate(batch):
                if future.done():
                    continue
                if error := running.exception():
                    future.set_exception(error)
                else:
                    future.set_result(running.result()[position])

    def _next_batch(self) -> dict[asyncio.Future[Answer], Prompt]:
        if not self._waiting:
            return {}
        oldest = next(iter(self._waiting.values()))
        gaps = {f: abs(len(p.tokens) - len(oldest.tokens)) for f, p in self._waiting.items() if p.kind == oldest.kind}
        nearest = sorted(gaps, key=gaps.__getitem__)[: self._batch_size]
        return {f: self._waiting.pop(f) for members, f in enumerate(nearest) if _worth_joining(gaps[f], members)}


def _worth_joining(gap: int, members: int) -> bool:
    """Tell whether a prompt should join a batch, from whose first it differs by `gap` tokens in length.

    Tokens beyond a batch's shortest prompt are read one step at a time, at ten times the cost on a CPU. What a batch
    saves there shrinks with each member, so a larger one is choosier. A GPU gains from any member.
    """
    return gap <= _MOST_GAP and (gap * members <= _GAP_BUDGET or device() == "cuda")


@cache
def device() -> str:
    """Return where a model runs. CTranslate2 would take any GPU, and only then miss the library that it needs."""
    if not ctranslate2.get_cuda_device_count():
        return "cpu"
    try:
        ctypes.CDLL("libcublas.so.12")
    except OSError:
        log.warning("The local model runs on the CPU. For the GPU, put CUDA 12's libcublas.so.12 on LD_LIBRARY_PATH.")
        return "cpu"
    return "cuda"


class Generator:
    """One model, on a GPU where there is one. Each of its two forms is loaded when it is first needed."""

    def __init__(self, settings: ModelSettings) -> None:
        self._settings = settings
        self._template = ChatTemplate(fetch_weights(settings.name))

    @cached_property
    def _model(self) -> ctranslate2.Generator:
        """Compute in 8 bits, unless that ruins the model, as it does some whose activations have large outliers."""
        load = partial(ctranslate2.Generator, str(converted(self._settings)), device=device(), intra_threads=threads())
        if self._counts(model := load(compute_type="auto")):
            return model
        del model
        log.info("%s writes nonsense in 8 bits, so it runs in 32, with four times the memory.", self._settings.name)
        return load(compute_type="float32")

    def _counts(self, model: ctranslate2.Generator) -> bool:
        """Tell whether a model expects a row of numbers to go on."""
        asked = self._template.tokens(self._template.render([Message(role="user", content="Count to nine.")]))
        answer = self._template.tokens("1, 2, 3, 4, 5, 6, 7, 8, 9")
        (scored,) = model.score_batch([asked + answer])
        return bool(np.mean(scored.log_probs[-len(answer) :]) > _LEAST_LOG_LIKELIHOOD)

    @cached_property
    def _adapted(self) -> "AdaptedModel":
        from agents.models.local.adapted import AdaptedModel

        return AdaptedModel(self._settings.name, self._template)

    def prompt(self, request: Request) -> Prompt:
        return Prompt(request, self._template.tokens(self._template.render(request.messages)))

    def answer(self, batch: Sequence[Prompt]) -> list[Answer]:
        """Answer prompts of one kind."""
        started = time.perf_counter()
        answers = self._choose(batch) if batch[0].request.options else self._write(batch)
        latency = time.perf_counter() - started
        return [replace(a, prompt_tokens=len(p.tokens), latency=latency) for a, p in zip(answers, batch, strict=True)]

    def _write(self, batch: Sequence[Prompt]) -> list[Answer]:
        requests = [prompt.request for prompt in batch]
        written = self._adapted.generate(requests) if requests[0].adapter else self._generate(batch)
        return [self._text(ids, requests[0].max_tokens) for ids in written]

    def _generate(self, batch: Sequence[Prompt]) -> list[list[int]]:
        request = batch[0].request
        ctranslate2.set_random_seed(digest(*(prompt.request.seed for prompt in batch)) >> 32)
        # The rest of each prompt beyond the batch's shortest counts toward `max_length`.
        lengths = [len(prompt.tokens) for prompt in batch]
        written = [0] * len(batch)

        def long_enough(step: ctranslate2.GenerationStepResult) -> bool:
            written[step.batch_id] += 1
            return bool(written[step.batch_id] >= request.max_tokens)

        results = self._model.generate_batch(
            [prompt.tokens for prompt in batch],
            max_length=request.max_tokens + max(lengths) - min(lengths),
            include_prompt_in_result=False,
            end_token=self._template.end_ids,
            sampling_topk=1 if request.temperature == 0 else TOP_K,
            sampling_topp=request.top_p or 1,
            sampling_temperature=request.temperature or 1,
            repetition_penalty=REPETITION_PENALTY,
            callback=long_enough,
        )
        return [result.sequences_ids[0] for result in results]

    def _text(self, ids: list[int], limit: int) -> Answer:
        text = self._template.tokenizer.decode(ids[:limit]).strip()
        outcome = Outcome.TRUNCATED if len(ids) >= limit else Outcome.OK if text else Outcome.EMPTY
        return Answer(outcome, text, completion_tokens=min(len(ids), limit))

    def _choose(self, batch: Sequence[Prompt]) -> list[Answer]:
        options, answers = batch[0].request.options, {}
        for _, alike in groupby(sorted({tuple(prompt.tokens) for prompt in batch}), key=_opening):
            prompts = [list(tokens) for tokens in alike]
            for tokens, likelihood in zip(prompts, self._log_likelihoods(prompts, options), strict=True):
                weights = np.exp(likelihood - np.logaddexp.reduce(likelihood))
                chosen, rounded = options[int(weights.argmax())], tuple(weights.round(6).tolist())
                answers[tuple(tokens)] = Answer(Outcome.OK, chosen, completion_tokens=1, weights=rounded)
        return [answers[tuple(prompt.tokens)] for prompt in batch]

    def _log_likelihoods(self, prompts: list[list[str]], options: tuple[str, ...]) -> list[np.ndarray]:
        """Score each option by its first token, in either case; or in full, where two start alike."""
        encode = self._template.tokenizer.encode
        starts = [{encode(form, add_special_tokens=False).ids[0] for form in (o, o.capitalize())} for o in options]
        if sum(map(len, starts)) > len(set().union(*starts)):
            return [self._in_full(prompt, options) for prompt in prompts]
        shared = list(_opening(prompts[0])) if len(prompts) > 1 else []
        results = self._model.generate_batch(
            [prompt[len(shared) :] for prompt in prompts],
            static_prompt=shared,
            cache_static_prompt=False,
            max_length=1,
            min_length=1,
            include_prompt_in_result=False,
            return_logits_vocab=True,
        )
        steps = (r.logits[0][0].to_device(ctranslate2.Device.cpu).to(ctranslate2.DataType.float32) for r in results)
        logits = (np.array(step, np.float64).ravel() for step in steps)
        return [np.array([np.logaddexp.reduce(each[sorted(ids)]) for ids in starts]) for each in logits]

    def _in_full(self, prompt: list[str], options: tuple[str, ...]) -> np.ndarray:
        endings = [self._template.tokens(option) for option in options]
        scored = self._model.score_batch([prompt + ending for ending in endings], max_input_length=0)
        return np.array([sum(s.log_probs[-len(e) :]) for s, e in zip(scored, endings, strict=True)])


def _opening(tokens: Sequence[str]) -> tuple[str, ...]:
    """Return all but a prompt's end. Questions of one length about one context share it, so it is read once."""
    return tuple(tokens[:-_OWN_TOKENS] if len(tokens) > _OWN_TOKENS else tokens)
