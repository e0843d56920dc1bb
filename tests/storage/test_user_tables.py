import polars as pl
import pytest
import xlsxwriter

from storage.errors import InputError
from storage.inputs.user_tables import parse_number, read_table

CLEAN = 'name,mean score\nZoë,3.5\n"Rui, ""the elder""",4\n'
ROWS = [("Zoë", 3.5), ('Rui, "the elder"', 4)]


def read(path):
    table = read_table(path, ["name", "mean_score"])
    return [(row["name"], row.number(table.column("mean_score"))) for row in table.rows]


def saved(tmp_path, content):
    path = tmp_path / "table.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


@pytest.mark.parametrize(
    "content",
    [
        *(CLEAN.encode(encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252")),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("ë", "ë\r"),
        CLEAN.replace("ë", "e\u0308"),
        CLEAN.replace("name,mean score", "Survey, second wave\n\n NAME ,MeanScore") + "\n,\n  \n",
        'sep=;\nname;mean_score;\nZoë;3,5;\n;;\n"Rui, ""the elder""";4;\n',
        'name\tmean-score\nZoë\t3,5\nRui, "the elder"\t4',
        'name, mean score\nZoë, 3.5\nname, mean score\n"Rui, ""the elder""", 4\n',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, content):
    assert read(saved(tmp_path, content)) == ROWS


def test_parquet_and_the_right_sheet_of_a_workbook(tmp_path):
    pl.DataFrame(ROWS, schema={"Name": pl.String, "Mean score": pl.Float64}, orient="row").write_parquet(tmp_path / "t")
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        book.add_worksheet("Notes").write(0, 0, "Read me")
        sheet = book.add_worksheet("Scores")
        for number, row in enumerate([["Wave 2"], [], ["Name", "Mean score"], *ROWS], 1):
            sheet.write_row(number, 1, row)
    assert read(tmp_path / "t") == read(tmp_path / "t.xlsx") == ROWS
    assert [row.line for row in read_table(tmp_path / "t.xlsx", ["name"]).rows] == [5, 6]


def test_one_column_needs_no_quotes(tmp_path):
    table = read_table(saved(tmp_path, "topic\nrent,rates\nslugs\n"), ["topic"])
    assert [row["topic"] for row in table.rows] == ["rent,rates", "slugs"]


def test_a_header_of_unexpected_names_is_found_below_a_title(tmp_path):
    assert read_table(saved(tmp_path, "Wave 2\na;b;c\n1,5;2,5;3\n4;5;6\n")).columns == ("a", "b", "c")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('name,mean score\n"two\nlines",1\n\nAnn,high\n', "line 5: mean_score should be a number, not 'high'"),
        ("name;mean score\nAnn;1,234\n", "write 1234 or 1.234"),
        ("name,mean score\nAnn,Lee,1\n", "line 2 does not fit"),
        ('name,mean score\n"Ann,1\nBo,2\n', "line 2: a quote opens"),
        ("name,mean scores\nAnn,1\n", "Did you mean 'mean_scores'"),
        ("name,Name,mean score\nAnn,A,1\n", "stands twice"),
        ("name,mean score\n", "no rows"),
        ("", "is empty"),
        (b"PK\x03\x04 and no more", "not a workbook"),
        (b"PAR1 and no more", "damaged"),
        (bytes(range(1, 128)) * 9, "not a table"),
    ],
)
def test_a_mistake_is_named_with_its_line(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(saved(tmp_path, content))


@pytest.mark.parametrize(
    ("text", "mark", "number"),
    [
        ("1,234", ",", 1.234),
        ("1,234", ".", 1234),
        ("1.234", ",", 1234),
        ("1.234", None, 1.234),
        ("1.234,5", None, 1234.5),
        ("1,234.5", None, 1234.5),
        ("1 200", None, 1200),
        ("−２", None, -2),
        ("(4)", None, -4),
        ("25 %", None, 0.25),
        ("4.72E+02", None, 472),
        ("N/A", None, None),
    ],
)
def test_numbers_as_people_write_them(text, mark, number):
    assert parse_number(text, mark) == number
