import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agents.casting import big_five
from agents.casting.big_five import (
    CORRELATIONS,
    DEVIATIONS,
    MEANS,
    MOST_SAMPLED,
    big_five_cards,
    cast_big_five,
    sample_scores,
)
from agents.casting.cards import read_cards
from agents.persona.traits import MARKERS, TRAITS, assigned, level_of, steps
from agents.settings.population import PopulationSettings
from storage.errors import InputError
from tests.support.runs import SHARED_DATA, needs_real_data, threadsim

HEADER = ",".join(TRAITS)
HALVES = {
    (1, 1.5): "extremely low",
    (2, 2.5): "very low",
    (3, 3.5): "a bit low",
    (4, 4): None,
    (4.5, 5): "a bit high",
    (5.5, 6): "very high",
    (6.5, 7): "extremely high",
}


def read_scores(path, scale=None, **keys):
    return big_five.read_scores(PopulationSettings(scores=path, scale=scale, **keys))


@pytest.fixture
def table(tmp_path):
    def write(*lines):
        (tmp_path / "scores.csv").write_text("\n".join(lines))
        return tmp_path / "scores.csv"

    return write


@pytest.mark.parametrize(("ends", "level"), HALVES.items())
def test_every_boundary_of_the_levels(ends, level):
    low, high = ends
    assert {level_of(score) for score in (max(1, low - 0.24), low, high, min(7, high + 0.24))} == {level}


def test_a_tie_rounds_away_from_the_middle():
    ties = (1.75, 2.75, 3.75, 4.25, 5.25, 6.25)
    assert [steps(level_of(score)) for score in ties] == [-3, -2, -1, 1, 2, 3]


@given(st.integers(100, 700))
def test_a_reversed_score_has_the_mirrored_level(hundredths):
    assert steps(level_of(8 - hundredths / 100)) == -steps(level_of(hundredths / 100))


def test_there_are_52_marker_pairs():
    assert sum(map(len, MARKERS.values())) == 104


def test_stability_is_neuroticism_reversed(table):
    (card,) = big_five_cards(PopulationSettings(scores=table("Emotional Stability", "6")))
    assert card.big_five == {"neuroticism": "very low"}
    assert set(card.descriptors["neuroticism"]) < set(MARKERS["neuroticism", "low"])
    assert "calm" in MARKERS["neuroticism", "low"]


@pytest.mark.parametrize(
    "header",
    [
        "O,C,E,A,N",
        "OPN,CSN,EXT,AGR,NEU",
        "Openness to Experience,Conscientiousness,Extroversion,Agreeableness,Neuroticism",
        "personality_openess,personality_conscientious,ExtraversionScore,agreableness,emotional instability",
        "bfi_o,big5_con,E_score,TIPI_agr,Negative Emotionality",
    ],
)
def test_common_spellings_of_the_columns(table, header):
    assert read_scores(table(f"id,age,{header}", "1,30,1,2.5,4,5.5,7")) == [
        dict(zip(TRAITS, (1, 2.5, 4, 5.5, 7), strict=True))
    ]


def test_columns_and_missing_codes_can_be_stated(table):
    path, columns = table("sEXT,calm,O", "7,2,-9"), {"extraversion": "sEXT", "stability": "Calm"}
    assert read_scores(path, columns=columns, missing=[-9]) == [{"extraversion": 7, "neuroticism": 6}]


def test_a_stated_scale_is_stretched_to_one_to_seven(table):
    path = table("openness,extraversion,stability", "0,50,25")
    assert read_scores(path, (0, 100)) == [{"openness": 1, "extraversion": 4, "neuroticism": 5.5}]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ((HEADER, "4,4,4,4,4", "4,4,7.5,4,4"), "line 3: extraversion is 7.5, off the scale from 1 to 7"),
        ((HEADER, "4,4,high,4,4"), "line 2: extraversion should be a number"),
        ((HEADER, *["1,2,3,4,5"] * 5), "no score above 5"),
        (("openness_1,openness_2", "4,4"), "several columns for openness"),
        (("height,weight", "4,4"), "no column of Big Five scores"),
        ((HEADER, "NA,NA,NA,NA,NA"), "holds no score"),
    ],
)
def test_a_bad_table_is_refused_by_its_cause(table, lines, message):
    with pytest.raises(InputError, match=message):
        read_scores(table(*lines))


def test_missing_scores_are_counted_and_not_played(table, tmp_path):
    path = table("O,sCON,E,A,N", "7,,7,7,NA", "NA,NA,NA,NA,NA", "7,7,7,7,7")
    done = threadsim("cast", path, "--column", "conscientiousness=sCON", cwd=tmp_path)
    assert "1 in s_con (empty), 1 in s_con (NA)" in done.stderr
    assert "cast no one: 1" in done.stderr
    assert [len(card.big_five) for card in read_cards(tmp_path / "cards.yaml")] == [3, 5]


def test_samples_follow_the_norms():
    scores = np.array([list(person.values()) for person in sample_scores(20_000, 0)])
    assert scores.mean(axis=0) == pytest.approx(MEANS, abs=0.1)
    assert scores.std(axis=0) == pytest.approx(DEVIATIONS, abs=0.15)
    assert np.corrcoef(scores.T) == pytest.approx(np.array(CORRELATIONS), abs=0.03)


def test_a_dialogue_plays_two_traits_and_a_forum_all():
    settings = PopulationSettings(source="big_five", size=50)
    few, every = cast_big_five(settings, dialogue=True).originals, cast_big_five(settings).originals
    assert max(len(assigned(p.traits)) for p in few) == 2
    assert max(len(assigned(p.traits)) for p in every) == 5
    assert all(set(one.traits) <= set(other.traits) for one, other in zip(few, every, strict=True))


def test_a_large_population_starts_with_the_small_one_and_keeps_its_traits():
    small, large = (cast_big_five(PopulationSettings(source="big_five", size=size)) for size in (5, 100_000))
    assert len(large) == 100_000
    assert large.originals[:5] == small.originals
    assert large[f"a{MOST_SAMPLED}"].innate == large["a0"].innate


@needs_real_data
def test_the_real_table_casts_the_same_372_with_semicolons_and_decimal_commas(tmp_path):
    european = tmp_path / "european.csv"
    european.write_text((SHARED_DATA / "big_five.csv").read_text().replace(",", ";").replace(".", ","))
    assert threadsim("cast", SHARED_DATA / "big_five.csv", cwd=tmp_path).returncode == 0
    cards = read_cards(tmp_path / "cards.yaml")
    assert len(cards) == 372
    assert big_five_cards(PopulationSettings(scores=european)) == cards
