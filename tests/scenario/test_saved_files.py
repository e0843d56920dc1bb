"""What a spreadsheet or an editor adds to a file does not pass for its content."""

from storage.inputs import user_tables
from storage.inputs.encodings import read_text


def test_rows_of_totals_are_nobody_and_are_left_out_aloud(tmp_path, monkeypatch):
    warnings = []
    monkeypatch.setattr(user_tables.log, "warning", warnings.append)
    (tmp_path / "a.csv").write_text("name,area,age\nTotal,,30\nMean,north,41\nTotal,,71\nAverage:,,35.5\n")
    assert [row["age"] for row in user_tables.read_table(tmp_path / "a.csv", ["name", "age"]).rows] == ["30", "41"]
    assert len(warnings) == 2 and "line 5 sums up" in warnings[0]


def test_an_accent_has_one_form(tmp_path):
    (tmp_path / "a.txt").write_text("Is the cafe\u0301 too dear?", encoding="utf-8")
    assert read_text(tmp_path / "a.txt") == "Is the caf\xe9 too dear?"
