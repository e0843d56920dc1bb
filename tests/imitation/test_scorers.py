import polars as pl
import pytest
from rouge_score.rouge_scorer import RougeScorer

from agents.instruments.classifier import fetch_encoder
from sim import simulate
from sim.studies.imitation.metrics import BertScore, imitation_metrics
from storage.errors import InputError
from storage.schemas.studies import IMITATIONS, SCORES

ENCODER = "FacebookAI/roberta-base"
TRUTH = "Copper tape did nothing for my slugs, honestly."
TEXTS = [TRUTH, "  The slugs walked over the tape.\n\nTry beer! ", "ナメクジ 🐌", "no " * 600]


def test_a_runs_rouge_is_that_of_rouge_score(scenario, tmp_path):
    scenario["imitation"]["methods"] = ["same_user"]
    run = simulate(scenario, out=tmp_path / "run")
    scores = run["scores"].pivot("metric", index="sample_id", values="value").join(run["imitations"], on="sample_id")
    scorer = RougeScorer(["rouge1", "rouge2", "rougeL"])
    assert scores["rouge_2"].max() > 0
    for row in scores.iter_rows(named=True):
        expected = [score.fmeasure for score in scorer.score(row["true_text"], row["text"]).values()]
        assert [row["rouge_1"], row["rouge_2"], row["rouge_l"]] == expected


def test_bertscore_is_that_of_bert_score():
    import bert_score

    ours = [scores["bertscore"] for scores in BertScore(ENCODER).score(TRUTH, TEXTS)]
    folder = str(fetch_encoder(ENCODER, "The test")[0])
    _, _, theirs = bert_score.score(TEXTS, [TRUTH] * len(TEXTS), model_type=folder, num_layers=10, batch_size=1)
    assert ours == pytest.approx(theirs.tolist(), abs=1e-3)


def test_bertscore_can_be_added_to_a_finished_run_without_a_call(scenario, server, tmp_path):
    scenario["imitation"] |= {"samples": 3, "encoder": ENCODER}
    simulate(scenario, out=tmp_path / "run")
    server.requests.clear()
    with pytest.raises(InputError, match="has only 12 layers"):
        simulate(
            scenario, out=tmp_path / "run", overrides={"imitation.scorers": "bertscore", "imitation.encoder_layer": 13}
        )
    run = simulate(scenario, out=tmp_path / "run", overrides={"imitation.scorers": "bertscore"})
    assert run["scores"].filter(metric="bertscore")["instrument"].to_list() == [f"{ENCODER} layer 10"] * 3
    assert not server.requests


def test_scores_are_averaged_for_each_user_first_and_by_length():
    rows = [("a", 1.0, 3), ("a", 1.0, 10), ("a", 1.0, 11), ("b", 0.0, 10)]
    rows = [
        {"seed": 1, "method": "m", "sample_id": str(n), "agent_id": agent, "metric": "rouge_l", "value": value}
        | {"true_text": "word " * words}
        for n, (agent, value, words) in enumerate(rows)
    ]
    metrics = imitation_metrics(IMITATIONS.frame(rows), SCORES.frame(rows))
    assert metrics.filter(pl.col("seed").is_null(), metric="rouge_l")["group", "value", "n"].rows() == [
        (None, 0.5, 4),
        ("1 to 10 words", 0.5, 3),
        ("11 to 30 words", 1, 1),
    ]
