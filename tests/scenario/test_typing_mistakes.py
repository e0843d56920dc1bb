"""A mistake in typing a scenario gets a message that says what to write."""

import pytest

from sim.scenario.loading import load_scenario
from storage.errors import InputError


@pytest.mark.parametrize(
    ("text", "mend"),
    [
        ("forum: {start: 14/03/2024}", "forum.start: should be a date as year-month-day, such as 2024-03-14"),
        ("forum:\n  ticks:\xa012", "forum: has a no-break space"),
        ("forum:\n\xa0\xa0ticks: 12", "ticks: has a no-break space"),
        ("seeds: [1]\nforum:\n  ticks:\xa012\n  feed: new", "Line 3 has a no-break space"),
        ("forum:\n  ticks: \xa012", "no-break space"),
        ('forum: {ticks: "12"}', "write 12 without them"),
        ("forum:\n  activity: 0,5", "written like 0.25"),
        ("study: “forum”", "quotation marks are curly"),
        (r'corpus: "C:\Users\ann\posts.csv"', "Write a path with /"),
        (r'corpus: "data\new.csv"', "backslash is special"),
        (r"corpus: C:\Users\ann\posts.csv", "Windows path"),
        (r"corpus: data\posts.csv", "Write / between folders: data/posts.csv"),
    ],
)
def test_the_message_says_what_to_write(tmp_path, text, mend):
    (tmp_path / "study.yaml").write_text(text, encoding="utf-8")
    with pytest.raises(InputError) as refusal:
        load_scenario(tmp_path / "study.yaml")
    assert mend in str(refusal.value)
