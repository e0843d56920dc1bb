"""How well agents imitate real users. Each is a mean for each user, and then over users.

A comment is compared with the true one by ROUGE, BERTScore (Zhang et al. 2020), or the Imitation Game's judge.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import polars as pl

from agents.instruments.classifier import fetch_encoder, load_encoder
from agents.models.asking import Failure, Question, ask, sampling
from agents.models.caller import Caller
from agents.services import Services
from agents.view import Line
from sim.analysis.intervals import clustered_mean
from sim.analysis.metric import SHARE, Metric, bootstrap, count, minus, scale
from sim.engine.tasks import progress_bars
from sim.studies.imitation.samples import Sample
from storage.errors import InputError
from storage.schemas.run import METRICS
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
_ENTRANT = ("model", "method", "defence")
_LENGTHS = {10: "1 to 10 words", 30: "11 to 30 words", 100: "31 to 100 words", 2**62: "over 100 words"}


class Rouge:
    """The F-measures of `rouge-score`, without stemming."""

    name = "rouge-score"

    def score(self, truth: str, texts: Sequence[str]) -> list[dict[str, float]]:
        """Score each text against the true one."""
        from rouge_score.rouge_scorer import RougeScorer
        from rouge_score.tokenizers import DefaultTokenizer

        scorer = RougeScorer(list(_ROUGES.values()), tokenizer=DefaultTokenizer())
        found = [scorer.score(truth, text) for text in texts]
        return [{ours: float(scores[theirs].fmeasure) for ours, theirs in _ROUGES.items()} for scores in found]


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


def score(imitations: pl.DataFrame, scorers: Sequence[Rouge | BertScore], instrument: str) -> pl.DataFrame:
    """Return rows of `scores`: each scorer's, and whether the polarity is the true one."""
    written = imitations.drop_nulls("text")
    samples = [part.to_dicts() for part in written.partition_by("sample_id", maintain_order=True)]
    rows: list[Row] = []
    with progress_bars() as bars:
        for sample in bars.track(samples, description="Scoring"):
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


def imitation_metrics(imitations: pl.DataFrame, scores: pl.DataFrame) -> pl.DataFrame:
    """Return `metrics` rows: pooled, by seed, by the true comment's length, and paired with the first entrant."""
    costs = [
        imitations.with_columns(metric=pl.lit(name), value=value.cast(pl.Float64))
        for name, value in (("tokens_per_comment", pl.col("tokens")), ("failure_rate", pl.col("outcome") != "ok"))
    ]
    lengths = imitations.unique("sample_id").select("sample_id", words=pl.col("true_text").str.count_matches(r"\S+"))
    values = pl.concat([scores, *costs], how="diagonal").join(lengths, on="sample_id", maintain_order="left")
    rows: list[Row] = []
    for (metric, instrument), measured in values.group_by("metric", "instrument", maintain_order=True):
        parts = measured.partition_by(_ENTRANT, maintain_order=True)
        for part in parts:
            labels = {"metric": metric, "instrument": instrument, **part.select(_ENTRANT).row(0, named=True)}
            rows += [labels | row for row in _breakdown(part, parts[0])]
    return METRICS.frame(rows)


def _over_users(scores: pl.DataFrame) -> Row:
    known = scores.drop_nulls("value")
    users = known.sort("value").group_by("agent_id").agg(pl.mean("value").round(12))
    return vars(replace(clustered_mean(users, pl.col("value"), cluster="agent_id"), n=len(known)))


def _breakdown(scores: pl.DataFrame, first: pl.DataFrame) -> Iterator[Row]:
    """The difference from the first entrant is paired, on the samples that both have a score for."""
    yield _over_users(scores)
    for (seed,), part in scores.group_by("seed", maintain_order=True):
        yield {"seed": seed, **_over_users(part)}
    for least, (most, group) in zip((-1, *_LENGTHS), _LENGTHS.items(), strict=False):
        if len(part := scores.filter(pl.col("words").is_between(least, most, closed="right"))):
            yield {"group_by": "length", "group": group, **_over_users(part)}
    if scores is not first:
        pairs = scores.join(first.select("seed", "sample_id", baseline="value"), on=["seed", "sample_id"])
        differences = pairs.with_columns(pl.col("value") - pl.col("baseline"))
        yield {"group_by": "difference", "group": minus(first, scores), **_over_users(differences)}


_of_samples = partial(Metric, counts="comments", interval=bootstrap("users"))
_OVERLAPS = {"1": "words", "2": "pairs of words", "l": "the longest common sequence of words"}
_JUDGED = {
    "ss": ("meaning and stance", "how close the comment is to the real one in meaning and stance"),
    "ci": ("fit to the thread", "how well the comment fits its thread"),
    "ls": ("style", "how close the comment is to the real one in style"),
    "mean": ("mean", "meaning and stance, fit to the thread and style, as their mean"),
}

DEFINITIONS = (
    *(
        _of_samples(f"rouge_{kind}", f"ROUGE-{kind.upper()}", scale(0, 1)).means(
            f"The overlap of the agent's comment with the real one, in {what}, as an F-measure."
        )
        for kind, what in _OVERLAPS.items()
    ),
    _of_samples("bertscore", "BERTScore", scale(0, 1)).means(
        "How close the agent's comment is to the real one in an encoder's token vectors, as an F-measure."
    ),
    *(
        _of_samples(f"judge_{name}", f"Judge's score for {title}", scale(1, 5)).means(f"A model's score for {what}.")
        for name, (title, what) in _JUDGED.items()
    ),
    _of_samples("polarity_match", "Same tone", SHARE).means("The share of comments that have the real one's polarity."),
    _of_samples("tokens_per_comment", "Tokens for a comment", count("tokens")).means(
        "The mean number of tokens read and written for a comment."
    ),
    _of_samples("failure_rate", "Failed comments", SHARE).means(
        "The share of comments that the model failed to write."
    ),
)
