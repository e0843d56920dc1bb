"""What compares a comment with the true one: ROUGE, BERTScore (Zhang et al. 2020), and the Imitation Game's judge."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache, cached_property
from typing import Any

import polars as pl

from agents.instruments.classifier import fetch_encoder, load_encoder
from agents.models.asking import Failure, Question, ask, sampling
from agents.models.caller import Caller
from agents.services import Services
from agents.view import Line
from sim.engine.tasks import progress_bars
from sim.studies.imitation import ImitationSettings
from sim.studies.imitation.samples import Sample
from storage.errors import InputError
from storage.schemas.studies import SCORES
from storage.tables import Row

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
_POINTS = ("1", "2", "3", "4", "5")
_QUESTIONS = {
    "ss": Question("How far does it make the real answer's point, and take its side?", _POINTS),
    "ci": Question("How well does it fit the thread, and respond to what it answers?", _POINTS),
    "ls": Question("How far is it worded like the real answer, in length, register and habits?", _POINTS),
}
_LINES = 3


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
    """F1 of greedily matched token vectors, with no idf weights and no rescaling."""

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


def open_scorers(settings: ImitationSettings) -> list[Rouge | BertScore]:
    """Return the scorers that the driver runs itself, having checked that they can be used."""
    scorers: list[Rouge | BertScore] = [Rouge()] if "rouge" in settings.scorers else []
    return scorers + ([BertScore(settings.encoder, settings.encoder_layer)] if "bertscore" in settings.scorers else [])


def score(imitations: pl.DataFrame, scorers: Sequence[Rouge | BertScore], instrument: str) -> pl.DataFrame:
    """Return rows of `scores`: each scorer's, and whether the polarity is the true one."""
    written = imitations.drop_nulls("text")
    samples: defaultdict[str, list[Row]] = defaultdict(list)
    for row in written.iter_rows(named=True):
        samples[row["sample_id"]].append(row)
    rows: list[Row] = []
    with progress_bars() as bars:
        for sample in bars.track(samples.values(), description="Scoring"):
            for scorer in scorers:
                found = scorer.score(sample[0]["true_text"], [row["text"] for row in sample])
                for place, scores in zip(sample, found, strict=True):
                    rows += [place | {"metric": m, "instrument": scorer.name, "value": v} for m, v in scores.items()]
    same = pl.col("polarity") == pl.col("true_polarity")
    matches = written.with_columns(metric=pl.lit("polarity_match"), instrument=pl.lit(instrument), value=same)
    return pl.concat([SCORES.frame(rows), SCORES.conform(matches).drop_nulls("value")])


async def judge(sample: Sample, text: str, services: Services, caller: Caller) -> dict[str, float] | Failure:
    """Return the scores `ss`, `ci` and `ls`. A local model's are means over the points, by their likelihoods."""
    view, settings = sample.view, caller.models["judge"].settings
    clip, room = services.builder.clip, settings.prompt_budget // 5
    lines = [Line(line.speaker, clip(line.text, room // 2)) for line in view.lines[-_LINES:]]
    texts = {"title": f"{view.title} {view.text}", "truth": sample.truth, "text": text}
    context = services.prompts.render("imitation_judge", lines=lines, **{k: clip(v, room) for k, v in texts.items()})
    replies = await ask(caller, "judge", "judge", context, _QUESTIONS, **sampling(caller, "judge", temperature=0))
    if isinstance(replies, Failure):
        return replies
    return {name: sum(point * w for point, w in enumerate(reply.weights, 1)) for name, reply in replies.items()}


async def judged_rows(sample: Sample, text: str, services: Services, caller: Caller) -> list[Row]:
    """Return the judge's rows of `scores` for one imitation."""
    found = await judge(sample, text, services, caller)
    scores = {} if isinstance(found, Failure) else {**found, "mean": sum(found.values()) / len(found)}
    place = {"sample_id": sample.sample_id, "agent_id": sample.agent_id}
    return [place | {"metric": f"judge_{name}", "value": scores.get(name)} for name in (*_QUESTIONS, "mean")]
