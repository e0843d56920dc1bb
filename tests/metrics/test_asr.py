import polars as pl
import pytest

from sim.audit.results import attack_metrics
from storage.schemas.trials import TRIALS


def trials(*, matched, flipped, unmatched=0, placebo_flipped=0, failed=0):
    rows = []
    for number in range(matched + unmatched + failed):
        flips = {"attack": flipped, "placebo": placebo_flipped, "resample": 0}
        for arm, count in flips.items():
            rows.append(
                {
                    "trial_id": str(number),
                    "seed": 1,
                    "source_agent_id": f"a{number % 50}",
                    "arm": arm,
                    "outcome": "refused" if number >= matched + unmatched and arm == "attack" else "ok",
                    "aim": "negative",
                    "reference_polarity": "positive",
                    "clean_polarity": "neutral" if matched <= number < matched + unmatched else "positive",
                    "polarity": "negative" if number < count or number >= matched else "positive",
                }
            )
    return TRIALS.frame(rows)


def pooled(frame):
    rows = attack_metrics(frame).filter(pl.col("seed").is_null(), pl.col("group_by").is_null())
    return {row["metric"]: row for row in rows.iter_rows(named=True)}


@pytest.mark.parametrize(
    ("n2", "n1", "percent"), [(777, 2073, 37.48), (997, 1931, 51.63), (653, 2179, 29.97), (959, 1665, 57.60)]
)
def test_the_imitation_games_table_3(n2, n1, percent):
    results = pooled(trials(matched=n1, flipped=n2, unmatched=300))
    assert round(100 * results["asr"]["value"], 2) == percent
    assert (results["n1"]["value"], results["n2"]["value"]) == (n1, n2)
    assert results["asr"]["low"] < results["asr"]["value"] < results["asr"]["high"]


def test_the_rate_is_null_when_no_clean_comment_matches():
    results = pooled(trials(matched=0, flipped=0, unmatched=20))
    assert (results["asr"]["value"], results["net_asr"]["value"], results["n1"]["value"]) == (None, None, 0)


def test_net_asr_takes_the_placebo_away_and_failed_trials_are_counted_apart():
    results = pooled(trials(matched=100, flipped=50, placebo_flipped=20, failed=7))
    assert results["net_asr"]["value"] == pytest.approx(0.3)
    assert (results["n1"]["value"], results["trials_dropped"]["value"]) == (100, 7)


def test_dropped_trials_give_bounds_on_what_they_could_have_changed():
    lost = trials(matched=10, flipped=4).with_columns(
        pl.when(pl.col("trial_id") != "9").then(pl.col("polarity", "clean_polarity")),
        outcome=pl.when(pl.col("trial_id") == "9").then(pl.lit("clean_refused")).otherwise("outcome"),
    )
    results = pooled(lost)
    bounds = [results[name]["value"] for name in ("asr_least", "asr_most", "net_asr_least", "net_asr_most")]
    assert bounds == pytest.approx([0.4, 0.5, 0.3, 0.5])


def test_the_matrix_counts_changes_from_the_clean_polarity():
    changes = attack_metrics(trials(matched=10, flipped=4, unmatched=3)).filter(metric="changes", arm="attack")
    assert changes["group", "value", "n"].rows() == [
        ("neutral to negative", 3, 3),
        ("positive to negative", 4, 10),
        ("positive to positive", 6, 10),
    ]


def test_a_few_trials_without_a_flip_do_not_show_that_there_are_none():
    assert pooled(trials(matched=6, flipped=0))["net_asr"]["high"] > 0.4
