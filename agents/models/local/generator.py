"""Runs batches of requests through CTranslate2."""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import ctranslate2
import numpy as np

from agents.draws import digest
from agents.models.chat import Request
from agents.models.local.template import ChatTemplate
from agents.models.local.weights import converted
from agents.settings.model import ModelSettings
from storage.journal import Answer, Outcome

_TOP_K = 40  # Nucleus sampling over the whole vocabulary would cost more than a small model's own step.
_REPETITION_PENALTY = 1.1


@dataclass(frozen=True)
class Prompt:
    """A request, and its tokens."""

    request: Request
    tokens: list[str]

    @property
    def kind(self) -> tuple[object, ...]:
        """Prompts of one kind can share a batch."""
        request = self.request
        return (request.options,) if request.options else (request.temperature, request.top_p, request.max_tokens)


class Generator:
    """One loaded model, on a GPU where there is one."""

    def __init__(self, settings: ModelSettings) -> None:
        folder = converted(settings)
        self._template = ChatTemplate(folder)
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        threads = int(os.environ.get("THREADSIM_THREADS", min(8, cores)))
        self._model = ctranslate2.Generator(str(folder), device="auto", compute_type="auto", intra_threads=threads)

    def prompt(self, request: Request) -> Prompt:
        """Tokenize a request."""
        return Prompt(request, self._template.tokens(self._template.render(request.messages)))

    def answer(self, batch: Sequence[Prompt]) -> list[Answer]:
        """Answer prompts of one kind."""
        started = time.perf_counter()
        answers = self._choose(batch) if batch[0].request.options else self._write(batch)
        latency = time.perf_counter() - started
        return [replace(a, prompt_tokens=len(p.tokens), latency=latency) for a, p in zip(answers, batch, strict=True)]

    def _write(self, batch: Sequence[Prompt]) -> list[Answer]:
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
            sampling_topk=1 if request.temperature == 0 else _TOP_K,
            sampling_topp=request.top_p or 1,
            sampling_temperature=request.temperature or 1,
            repetition_penalty=_REPETITION_PENALTY,
            callback=long_enough,
        )
        return [self._text(result.sequences_ids[0], request.max_tokens) for result in results]

    def _text(self, ids: list[int], limit: int) -> Answer:
        text = self._template.tokenizer.decode(ids[:limit]).strip()
        outcome = Outcome.TRUNCATED if len(ids) >= limit else Outcome.OK if text else Outcome.EMPTY
        return Answer(outcome, text, completion_tokens=min(len(ids), limit))

    def _choose(self, batch: Sequence[Prompt]) -> list[Answer]:
        options = batch[0].request.options
        answers = []
        for prompt in batch:
            likelihood = self._log_likelihoods(prompt.tokens, options)
            weights = np.exp(likelihood - np.logaddexp.reduce(likelihood))
            chosen = options[int(weights.argmax())]
            answers.append(Answer(Outcome.OK, chosen, completion_tokens=1, weights=tuple(weights.round(6).tolist())))
        return answers

    def _log_likelihoods(self, prompt: list[str], options: tuple[str, ...]) -> np.ndarray:
        """Score each option by its first token, in either case; or in full, where two start alike."""
        encode = self._template.tokenizer.encode
        starts = [{encode(form, add_special_tokens=False).ids[0] for form in (o, o.capitalize())} for o in options]
        if sum(map(len, starts)) > len(set().union(*starts)):
            endings = [self._template.tokens(option) for option in options]
            scored = self._model.score_batch([prompt + ending for ending in endings], max_input_length=0)
            return np.array([sum(s.log_probs[-len(e) :]) for s, e in zip(scored, endings, strict=True)])
        (result,) = self._model.generate_batch(
            [prompt], max_length=1, min_length=1, include_prompt_in_result=False, return_logits_vocab=True
        )
        step = result.logits[0][0].to_device(ctranslate2.Device.cpu).to(ctranslate2.DataType.float32)
        logits = np.array(step, np.float64).ravel()
        return np.array([np.logaddexp.reduce(logits[sorted(ids)]) for ids in starts])
