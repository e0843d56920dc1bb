"""The scores that need no chat model: ROUGE, and BERTScore (Zhang et al. 2020)."""

from collections.abc import Sequence
from functools import cache, cached_property
from typing import Any

from agents.models.encoders import fetch_encoder, load_encoder
from storage.errors import InputError

_ROUGES = {"rouge_1": "rouge1", "rouge_2": "rouge2", "rouge_l": "rougeL"}
_LAYERS = {
    "roberta-large": 17,
    "roberta-base": 10,
    "distilroberta-base": 5,
    "bert-base-uncased": 9,
    "bert-large-uncased": 18,
    "bert-base-multilingual-cased": 9,
    "distilbert-base-uncased": 5,
    "xlm-roberta-base": 9,
    "xlm-roberta-large": 17,
    "deberta-xlarge-mnli": 40,
}


class Rouge:
    """The F-measures of `rouge-score`, without stemming."""

    name = "rouge-score"

    def score(self, truth: str, texts: Sequence[str]) -> list[dict[str, float]]:
        """Score each text against the true one."""
        found = [_rouge_scorer().score(truth, text) for text in texts]
        return [{ours: float(scores[theirs].fmeasure) for ours, theirs in _ROUGES.items()} for scores in found]


@cache
def _rouge_scorer() -> Any:
    from rouge_score.rouge_scorer import RougeScorer
    from rouge_score.tokenizers import DefaultTokenizer

    return RougeScorer(list(_ROUGES.values()), tokenizer=DefaultTokenizer())


class BertScore:
    """F1 of greedily matched token vectors, with no idf weights and no rescaling.

    Raises:
        InputError: The extra is missing, or the encoder cannot be had or lacks the layer.
    """

    def __init__(self, encoder: str, layer: int | None = None) -> None:
        self._folder, config = fetch_encoder(encoder, "The scorer `bertscore`")
        layers = config.get("num_hidden_layers") or config.get("n_layers")
        if not layers or config.get("is_encoder_decoder"):
            raise InputError(f"imitation.encoder: '{encoder}' is no plain encoder. Try FacebookAI/roberta-base.")
        self._layer = layer or _LAYERS.get(encoder.rsplit("/", 1)[-1], layers)
        if self._layer > layers:
            raise InputError(f"imitation.encoder_layer: '{encoder}' has only {layers} layers.")
        self.name = f"{encoder} layer {self._layer}"

    def score(self, truth: str, texts: Sequence[str]) -> list[dict[str, float]]:
        """Score each text against the true one."""
        reference = self._vectors(truth)
        return [{"bertscore": _f1(*reference, *self._vectors(text))} for text in texts]

    def _vectors(self, text: str) -> tuple[Any, Any]:
        """Return each token's unit vector, and which tokens count. The opening and closing marks do not."""
        import torch

        tokenizer, model = self._loaded
        ids = torch.tensor(tokenizer.encode(text.strip(), truncation=True))
        with torch.inference_mode():
            hidden = model(ids[None], output_hidden_states=True).hidden_states[self._layer][0]
        marks = [mark for mark in (tokenizer.cls_token_id, tokenizer.sep_token_id) if mark is not None]
        return torch.nn.functional.normalize(hidden, dim=1), ~torch.isin(ids, torch.tensor(marks))

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        return load_encoder(self._folder, "AutoModel")


def _f1(reference: Any, in_reference: Any, candidate: Any, in_candidate: Any) -> float:
    if not (in_reference.any() and in_candidate.any()):
        return 0.0
    cosines = candidate @ reference.T
    precision, recall = cosines.amax(1)[in_candidate].mean(), cosines.amax(0)[in_reference].mean()
    return float(2 * precision * recall / (precision + recall))
