"""The mind's arithmetic."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agents.instruments.polarity import readable
from agents.mind.appraisal import WordScale, unbiased
from agents.mind.critic import Critique, Verdict, alignment, diagnosis, l_score, pcc
from agents.models.asking import Reply
from agents.persona import Deltas, State
from agents.settings.mind import MindSettings, ScoringSettings

shares, levels, moves = st.floats(0, 1), st.floats(0, 10), st.floats(-100, 100)
states = st.builds(State, levels, levels, levels)
findings = st.lists(st.sampled_from(["entailed", "unevidenced", "neutral", "contradicted"]), min_size=1)


def scored(found, **scoring):
    return l_score([Verdict("You are shy.", finding) for finding in found], ScoringSettings(**scoring))


def test_the_defaults_are_the_papers():
    mind = MindSettings()
    assert (mind.max_delta, mind.correct_below, mind.scoring.temperature, State()) == (2, 0.6, 0.3, State(5, 5, 5))
    assert (mind.cases.admit, mind.cases.take, mind.cases.similarity_weight) == (0.85, 3, 0.6)


@pytest.mark.parametrize(
    ("found", "expected"),
    [
        (["entailed"], 1),
        (["unevidenced"], 0.25),
        (["neutral"], 0.25),
        (["contradicted"], 0),
        (["entailed", "contradicted"], 0.3),
        (["entailed", "entailed", "neutral"], 0.55),
        ([], None),
    ],
)
def test_l_is_two_fifths_of_the_worst_and_three_fifths_of_the_mean(found, expected):
    assert scored(found) == expected


def test_the_weights_of_l_are_settings():
    assert scored(["entailed", "neutral"], worst_weight=0, neutral=0.5) == 0.75
    assert scored(["entailed", "unevidenced"], worst_weight=1, unevidenced=0.1) == 0.1


@pytest.mark.parametrize(
    ("scores", "expected"),
    [((1, 0.88, 0.95), 0.915), ((0.2, 1, 1), 0.2), ((None, 0.5, 0.7), 0.6), ((0.9, None, 0.7), 0.7)],
)
def test_pcc_is_the_lesser_of_l_and_the_mean_of_what_else_was_measured(scores, expected):
    assert pcc(*scores, affect_weight=0.5) == expected


def test_alignment_falls_with_the_distance_on_the_scale():
    assert [alignment(heard, 2.5) for heard in (2.5, 0, 5, 10)] == [1, 0.75, 0.75, 0.25]
    assert pcc(None, 0, 1, affect_weight=0.8) == 0.8


@given(findings, st.none() | shares, shares, shares, shares)
def test_pcc_never_exceeds_l(found, mid_term, short_term, worst_weight, affect_weight):
    long_term = scored(found, worst_weight=worst_weight)
    assert 0 <= pcc(long_term, mid_term, short_term, affect_weight) <= long_term <= 1


def test_deltas_are_limited_and_then_states_are():
    assert State(5, 9.5, 0.5).moved(Deltas(3, 1, -1), 2) == State(7, 10, 0)


@given(states, st.lists(st.tuples(st.builds(Deltas, moves, moves, moves), shares)), states)
def test_states_stay_in_range_and_move_no_further_than_the_limit(state, steps, baseline):
    for deltas, kept in steps:
        moved = state.moved(deltas, 2)
        assert all(abs(vars(moved)[name] - level) <= 2 + 1e-9 for name, level in vars(state).items())
        state = moved.relaxed(baseline, affect_kept=kept, mid_term_kept=kept)
        assert all(-1e-9 <= level <= 10 + 1e-9 for level in (*vars(moved).values(), *vars(state).values()))


def test_proximity_is_one_less_the_distance_over_the_cubes_diagonal():
    assert State().proximity(State()) == 1
    assert State(0, 0, 0).proximity(State(10, 10, 10)) == pytest.approx(0)
    assert State(0, 0, 0).proximity(State(3, 4, 0)) == pytest.approx(1 - 5 / 300**0.5)


def test_a_local_models_leaning_counts_for_nothing():
    scale, leaning = WordScale("?", {"sad": -1, "calm": 0, "glad": 1}), Reply("sad", (0.8, 0.1, 0.1))
    same = unbiased(leaning, leaning, scale.question.options)
    assert (same.text, scale.value(same)) == ("calm", 0)
    brighter = unbiased(Reply("sad", (0.5, 0.1, 0.4)), leaning, scale.question.options)
    assert (brighter.text, scale.value(brighter)) == ("glad", pytest.approx(0.6))
    assert scale.value(unbiased(Reply("glad", (0, 0, 1)), leaning, scale.question.options)) == 1


def test_a_diagnosis_names_only_what_failed():
    verdicts = (Verdict("You are shy.", "contradicted"), Verdict("You are kind.", "entailed", "dear"))
    assert diagnosis(Critique(0.3, 0.9, 0.9, 0.3, (), verdicts), 0.6) == "It goes against this: You are shy."
    assert diagnosis(Critique(0.9, None, 0.2, 0.2), 0.6) == "Its mood is not yours."


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("A café, naïvely ✨", True),
        ("👍", True),
        ("He said 好 and left", True),
        ("Qwen 真的很好用", False),
        ("Плохо", False),
    ],
)
def test_the_lexical_forms_know_what_they_cannot_read(text, expected):
    assert readable(text) is expected
