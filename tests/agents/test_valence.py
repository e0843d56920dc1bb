from hypothesis import given, settings
from hypothesis import strategies as st
from vaderSentiment.vaderSentiment import SentimentIntensityAnalyzer

from agents.instruments.polarity import valence

VADER = SentimentIntensityAnalyzer()
WORDS = "it it it isn't sort yeah right good GOOD bad! no not never so this least at very"
WORDS += " kind of but the bomb shit without doubt or :) 😁 é ??"


@settings(max_examples=500)
@given(st.lists(st.sampled_from(WORDS.split()), max_size=14).map(" ".join))
def test_the_score_is_vaders_own(text):
    assert valence(text) == VADER.polarity_scores(text)["compound"]
