"""What the English lexicon must not score. All texts are synthetic."""

import pytest

from agents.instruments.polarity import Polarity
from agents.models.asking import Failure
from agents.settings.instruments import PolaritySettings


async def label(text):
    found = await Polarity(PolaritySettings()).measure(None, text)
    return None if isinstance(found, Failure) else found.label


@pytest.mark.parametrize(
    "text",
    ["Die Suppe war wirklich lecker.", "No me gusta nada este jardín.", "Dat is een slecht idee voor onze tuin."],
)
async def test_another_language_gets_no_label(text):
    assert await label(text) is None


@pytest.mark.parametrize("text", ["lol nice", "Great beans, great soil.", "gguf wen? awesome model imo"])
async def test_terse_english_does(text):
    assert await label(text) == "positive"


@pytest.mark.parametrize("mark", [">", "&gt;"])
async def test_no_paragraph_of_a_quotation_counts(mark):
    quoted = f"{mark} I hate this awful shed.\n{mark}\n{mark} It is terrible.\n\n{mark} It leaks."
    assert await label(f"{quoted}\n\nThe roof is from May.\n\n{mark} Horrible.") == "neutral"
    assert await label(quoted) == "negative"
