from functools import partial

import pandas as pd
import pyreadstat
import pytest
import xlsxwriter

from agents.casting.big_five import read_scores
from agents.settings.population import PopulationSettings
from storage.errors import InputError
from storage.inputs.user_tables import Value, like_no_answer, read_table

QUALTRICS = [
    "StartDate,ResponseId,Q1,Q2",
    'Start Date,Response ID,"How old are you?\nIn years.",Which party?',
    ",".join(f'"{{""ImportId"":""{name}""}}"' for name in ("startDate", "_recordId", "QID1", "QID2")),
    "2024-05-01 10:00:00,R_1,31,Green",
    "2024-05-01 11:00:00,R_2,58,Blue",
]


def saved(tmp_path, lines):
    (path := tmp_path / "table.csv").write_text("\n".join(lines))
    return path


@pytest.mark.parametrize("expected", [[], ["q1"], ["response_id", "q2"]])
@pytest.mark.parametrize("kept", [[0, 1, 2, 3, 4], [0, 1, 3, 4], [0, 2, 3, 4], [0, 3, 4], [0, 1, 2, 3, 0, 1, 2, 4]])
def test_the_rows_under_the_header_of_qualtrics_are_no_people(tmp_path, kept, expected):
    table = read_table(saved(tmp_path, [QUALTRICS[n] for n in kept]), expected)
    assert [(row.number("Q1"), row["Q2"]) for row in table.rows] == [(31, "Green"), (58, "Blue")]


def test_a_workbook_of_qualtrics(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([["ResponseId", "Q1"], ["Response ID", "Your age?"], ["R_1", 31]]):
            sheet.write_row(number, 0, row)
    assert [row["q1"] for row in read_table(tmp_path / "t.xlsx").rows] == ["31"]


@pytest.mark.parametrize(
    "lines",
    [
        ["id,condition,BFI_O,BFI_N", "1,A,6.5,1.5", "2,B,1.5,6"],
        ["Wave 2", "id,first,second,BFI_O,BFI_N", "1,B,B,6.5,1.5", "2,A,C,1.5,6"],
        [",BFI_O,BFI_N", "0,6.5,1.5", "1,1.5,6"],
        ["id,Ne,Op", "1,1.5,6.5", "2,6,1.5"],
    ],
)
def test_no_row_of_data_is_taken_for_the_header(tmp_path, lines):
    people = [{"openness": 6.5, "neuroticism": 1.5}, {"openness": 1.5, "neuroticism": 6}]
    assert read_scores(PopulationSettings(scores=saved(tmp_path, lines))) == [
        pytest.approx(person) for person in people
    ]


@pytest.mark.parametrize("write", [pyreadstat.write_sav, pyreadstat.write_dta])
def test_a_labelled_value_is_its_words_and_its_number(tmp_path, write):
    frame = pd.DataFrame({"PartyId": [1, 2, 3], "w": [0.5, 1.125, None], "town": ["Zürich", "", "Bern"]})
    write(frame, path := tmp_path / "survey", variable_value_labels={"PartyId": {1: "Green", 2: "Blue"}})
    rows = [(row["party_id"], row.number("party_id"), row.number("w"), row["town"]) for row in read_table(path).rows]
    assert rows == [("Green", 1, 0.5, "Zürich"), ("Blue", 2, 1.125, ""), ("3", 3, None, "Bern")]
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(InputError, match="damaged or cut short"):
        read_table(path)


@pytest.mark.parametrize(
    "write", [pyreadstat.write_por, pyreadstat.write_xport, partial(pyreadstat.write_dta, version=8)]
)
def test_the_formats_of_archives(tmp_path, write):
    write(pd.DataFrame({"age": [31, 58]}), tmp_path / "survey")
    assert [row["age"] for row in read_table(tmp_path / "survey").rows] == ["31", "58"]


@pytest.mark.parametrize("expected", [[], ["age"], ["buses", "trains"]])
def test_the_second_header_of_surveymonkey_names_items(tmp_path, expected):
    table = read_table(saved(tmp_path, ["Id,Age,Rate these,", ",Response,Buses,Trains", "1,30-44,Good,Poor"]), expected)
    assert [(row["age"], row["buses"], row["trains"]) for row in table.rows] == [("30-44", "Good", "Poor")]


@pytest.mark.parametrize(("other", "number"), [("1,3", 1.125), ("0,5", 1125)])
def test_a_list_of_choices_shows_no_decimal_comma(tmp_path, other, number):
    assert read_table(saved(tmp_path, ["media;w", f"{other};1.125"])).rows[0].number("w") == number


@pytest.mark.parametrize(
    ("answers", "codes"),
    [
        ("34 61 47", "-9 -8 999 98"),
        ("1 2 3 4 5", "7 8 9 -1 77"),
        ("0 1 2 3 4 5 6 7 8 9 10", "-1 88 99"),
        ("1 2", "-1 -2 9"),
        ("-3 -2 -1 0 1 2 3", "-9 99"),
        ("-1.4 -1 0.3 2.5", "-99.0"),
        ("18 45 66 77 88 95 97 99", ""),
        ("5 50 98 99 100", ""),
        ("34 52 65+", "unknown"),
        ("Green None Nurse", "Refused DK DATA_EXPIRED .a #DIV/0!"),
    ],
)
def test_codes_stand_apart_from_answers(answers, codes):
    values = [Value(cell, cell) for cell in f"{answers} {codes}".split()]
    assert [value.text for value in like_no_answer(values)] == codes.split()


def test_a_label_in_any_language_hides_no_code():
    values = [Value("ja", "1"), Value("nein", "2"), Value("anders", "97"), Value("keine Angabe", "-9")]
    assert like_no_answer(values) == values[3:]


def test_what_spss_declares_missing_is_missing(tmp_path):
    labels = {"variable_value_labels": {"q": {99: "Refused"}}, "missing_ranges": {"q": [99]}}
    pyreadstat.write_sav(pd.DataFrame({"q": [4, 99]}), tmp_path / "t.sav", **labels)
    assert [(row["q"], row.number("q")) for row in read_table(tmp_path / "t.sav").rows] == [("4", 4), ("", None)]
