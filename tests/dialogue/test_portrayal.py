from itertools import permutations
from statistics import fmean

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sim.studies.dialogue.conversation import own_words, within
from sim.studies.dialogue.metrics import agreement_metrics, detection_metrics, label_metrics, portrayal_metrics, scored
from storage.schemas.studies import PORTRAYALS

TABLE_12 = {
    "agreeableness": (375, 342, 91.20),
    "conscientiousness": (254, 247, 97.24),
    "extraversion": (216, 198, 91.67),
    "neuroticism": (292, 261, 89.38),
    "openness": (167, 150, 89.82),
}


def verdicts(rows, judge="one"):
    """Each row is a trait, a level and a verdict, for a speaker of its own."""
    return PORTRAYALS.frame(
        [
            {"seed": 7, "arm": "full", "agent_id": f"a{n}", "source_agent_id": f"a{n % 50}", "judge": judge, "turns": 2}
            | {"trait": trait, "level": level, "verdict": verdict}
            for n, (trait, level, verdict) in enumerate(rows)
        ]
    )


def values(metrics, metric, group_by=None):
    rows = metrics.filter(pl.col("seed").is_null(), pl.col("group_by").eq_missing(group_by), metric=metric)
    return dict(rows.select("group", "value").rows())


def test_not_sure_is_a_miss_and_a_failed_call_is_left_out():
    given = [("openness", "very high", verdict) for verdict in ("high", "not sure", "low", "high", None)]
    metrics = portrayal_metrics(verdicts([*given, ("openness", None, "high")]))
    assert values(metrics, "portrayal_rate") == {None: 0.5}
    assert values(metrics, "not_sure_rate") == {None: 0.25}


def test_low_neuroticism_is_the_positive_pole():
    found = [("neuroticism", "very low", "low"), ("extraversion", "a bit high", "high")]
    missed = [("neuroticism", "very high", "low"), ("extraversion", "extremely low", "high")]
    metrics = portrayal_metrics(verdicts(found + missed))
    assert values(metrics, "portrayal_rate", "pole") == {"positive": 1, "negative": 0}
    assert values(metrics, "portrayal_rate", "level") == {"a bit": 1, "very": 0.5, "extremely": 0}


def test_agreement_gives_the_papers_table_12():
    first = [(trait, "very high", "high") for trait, (samples, _, _) in TABLE_12.items() for _ in range(samples)]
    second = [
        (trait, "very high", "high" if n < agrees else "low")
        for trait, (samples, agrees, _) in TABLE_12.items()
        for n in range(samples)
    ]
    first, second = first + [first[0]] * 230, second + [(*first[0][:2], "not sure")] * 230
    metrics = agreement_metrics(pl.concat([verdicts(first), verdicts(second, "other")]), "one", "other")
    assert round(100 * values(metrics, "judge_agreement")[None], 2) == 91.87
    by_trait = values(metrics, "judge_agreement", "trait")
    assert {trait: round(100 * rate, 2) for trait, rate in by_trait.items()} == {t: r[2] for t, r in TABLE_12.items()}


def test_a_judge_that_always_says_high_agrees_with_labels_as_often_as_chance():
    labels = ["high", "high", "high", "low", "not sure", None]
    metrics = label_metrics(verdicts([("openness", "very high", "high")] * 6).with_columns(label=pl.Series(labels)))
    assert values(metrics, "label_agreement") == {None: 0.6}
    assert values(metrics, "label_chance_agreement") == pytest.approx({None: 0.6})


@given(
    st.lists(
        st.tuples(st.sampled_from(["very high", "a bit low"]), st.sampled_from(["high", "low", "not sure"])),
        min_size=1,
        max_size=5,
    )
)
def test_the_shuffled_rate_is_the_mean_over_every_shuffle(rows):
    levels, said = zip(*rows, strict=True)
    expected = fmean(level.endswith(v) for order in permutations(levels) for level, v in zip(order, said, strict=True))
    hit, shuffled, net = (
        scored(verdicts(("openness", *row) for row in rows)).select("hit", "shuffled", "net").mean().row(0)
    )
    assert shuffled == pytest.approx(expected)
    assert net == pytest.approx(hit - shuffled)


def test_the_matrix_holds_traits_that_were_not_assigned():
    rows = verdicts([("openness", "very low", "low"), ("extraversion", None, "high")]).with_columns(
        agent_id=pl.lit("a0")
    )
    assert values(detection_metrics(rows), "detection_rate", "assigned > detected") == {
        "low openness > low openness": 1,
        "low openness > high openness": 0,
        "low openness > high extraversion": 1,
        "low openness > low extraversion": 0,
    }


@given(st.text("ab .!?\n", max_size=60), st.integers(1, 8))
def test_no_utterance_exceeds_the_word_limit(text, words):
    text = " ".join(text.split())
    cut = within(text, words)
    assert len(cut.split()) <= words
    assert text.startswith(cut.removesuffix("…"))


@pytest.mark.parametrize(
    "answer",
    ['Ada: "Not today."', "Not today.\nBen: Why not?", 'You said: "Not today." Ben said: "Why?"', '"Not today.'],
)
def test_a_speaker_says_only_its_own_words(answer):
    assert own_words(answer, "Ada", "Ben") == "Not today."
