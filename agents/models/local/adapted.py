"""Generates with LoRA adapters, on PEFT.

CTranslate2 has no LoRA, and merging would cost a conversion and a whole model's memory for each user. Here one
base model serves all adapters, and a batch may mix them.
"""

from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any

import peft
import torch
import transformers

from agents.draws import digest
from agents.models import Adapter, Request
from agents.models.local.weights import REPETITION_PENALTY, TOP_K, ChatTemplate, fetch_weights, threads

_MOST_LOADED = 32


def load_base(folder: Path, sharers: int = 1) -> Any:
    """Load a model for torch: on a GPU where there is one, and there in bfloat16 if it can."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.set_num_threads(threads(sharers))
    on_gpu = torch.cuda.is_available()
    dtype = torch.bfloat16 if on_gpu and torch.cuda.is_bf16_supported() else torch.float32
    return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=dtype).to("cuda" if on_gpu else "cpu")


class AdaptedModel:
    """A base model, and the adapters that were asked for most recently."""

    def __init__(self, name: str, template: ChatTemplate) -> None:
        self._model = load_base(fetch_weights(name))
        self._template = template
        self._loaded: list[str] = []

    def generate(self, requests: Sequence[Request]) -> list[list[int]]:
        """Return the tokens that answer each request, without the end. All must have an adapter, and sample alike."""
        adapters = [request.adapter for request in requests if request.adapter]
        self._load(adapters)
        prompts = [self._template.ids(self._template.render(request.messages)) for request in requests]
        width, ends = max(map(len, prompts)), self._template.end_ids
        ids = [[ends[0]] * (width - len(prompt)) + prompt for prompt in prompts]
        mask = [[0] * (width - len(prompt)) + [1] * len(prompt) for prompt in prompts]
        torch.manual_seed(digest(*(request.seed for request in requests)))
        with torch.inference_mode():
            written = self._model.generate(
                input_ids=torch.tensor(ids, device=self._model.device),
                attention_mask=torch.tensor(mask, device=self._model.device),
                adapter_names=[adapter.name for adapter in adapters],
                logits_processor=[transformers.RepetitionPenaltyLogitsProcessor(REPETITION_PENALTY, width)],
                do_sample=True,
                top_k=1 if requests[0].temperature == 0 else TOP_K,
                top_p=requests[0].top_p or 1.0,
                temperature=float(requests[0].temperature or 1),
                repetition_penalty=1.0,  # A model's own would also count the prompt's tokens.
                max_new_tokens=requests[0].max_tokens,
                eos_token_id=ends,
                pad_token_id=ends[0],
            )
        return [list(takewhile(lambda token: token not in ends, row)) for row in written[:, width:].tolist()]

    def _load(self, adapters: Sequence[Adapter]) -> None:
        for adapter in adapters:
            if adapter.name in self._loaded:
                self._loaded.remove(adapter.name)
            elif self._loaded:
                self._model.load_adapter(adapter.folder, adapter.name)
            else:
                self._model = peft.PeftModel.from_pretrained(self._model, adapter.folder, adapter.name)
            self._loaded.append(adapter.name)
        self._model.set_adapter(self._loaded[-1])
        while len(self._loaded) > max(_MOST_LOADED, len(adapters)):
            self._model.delete_adapter(self._loaded.pop(0))
        self._model.eval()
